"""The code interpreter, through E2B's client and through plain HTTP."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from serving import until

IN_OWN_SANDBOX = """
    const box = await Sandbox.create();
    const run = async (code, options) => {
        const execution = await box.runCode(code, {language, ...options});
        const {stdout, stderr} = execution.logs;
        return Object.assign(execution, {out: stdout.join(""), err: stderr.join("")});
    };
    const good = async (code, options) => {
        const execution = await run(code, options);
        assert.equal(execution.error, undefined);
        return execution;
    };
    %s
    await box.kill();
"""


def begin(box, code, **fields):
    """Returns the connection of an execution, once its code has printed something."""
    connection = box.server.connect()
    connection.request("POST", "/execute", json.dumps({"code": code, **fields}), box.headers)
    connection.answer = connection.getresponse()
    while json.loads(connection.answer.readline())["type"] != "stdout":
        pass
    return connection


def execute(box, code, **fields):
    content = box.request("POST", "/execute", {"code": code, **fields}).content
    events = [json.loads(line) for line in content.decode("ascii").splitlines()]
    assert events[-1] == {"type": "end_of_execution"}
    return events


def printed(box, code, **fields):
    events = execute(box, code, **fields)
    assert errors_of(events) == [], json.dumps(events)
    return "".join(event["text"] for event in events if event["type"] == "stdout")


def errors_of(events):
    return [event["name"] for event in events if event["type"] == "error"]


@pytest.fixture
def user_box(user_server):
    made = user_server.create()
    yield made
    made.control("DELETE", status=None)


PYTHON = r"""
    assert.equal((await good("x = 40")).results.length, 0);
    let got = await good("import sys\nprint('é😀'); print('no', file=sys.stderr)\nx + 2");
    assert.deepEqual([got.text, got.out, got.err, got.executionCount],
                     ["42", "é😀\n", "no\n", 2]);
    assert.equal((await good("x;")).text, undefined);
    assert.deepEqual((await good("{'a': [1, None]}")).results[0].json, {a: [1, null]});
    assert.equal((await good("[10 ** 30, float('nan'), '\\ud800']")).results.length, 1);
    assert.equal((await good("'\\ud800\\0'")).text, "?\0");

    got = await good(`
class Rich:
    def _repr_html_(self): return "<b>x</b>"
    def _repr_png_(self): return b"png", {}
    def _repr_latex_(self): raise ValueError
    def _repr_mimebundle_(self, **options): return {"application/x-own": {"a": 1}}
display(Rich(), 7)
import pickle
pickle.loads(pickle.dumps(Rich())).__module__`);
    const [rich, seven] = got.results;
    assert.deepEqual([rich.html, atob(rich.png), rich.latex, rich.isMainResult],
                     ["<b>x</b>", "png", undefined, false]);
    assert.deepEqual([rich.raw.extra, seven.text, got.text],
                     [{"application/x-own": {a: 1}}, "7", "__main__"]);

    got = await good("display({'text/html': '<i>'}, raw=True)");
    assert.equal(got.results[0].html, "<i>");

    got = await good("import asyncio\nawait asyncio.sleep(0)\nawait asyncio.sleep(0, 'late')");
    assert.equal(got.text, "late");
    assert.equal((await good("asyncio.run(asyncio.sleep(0, 5))")).text, "5");

    got = await good("%matplotlib inline\nif x:\n    !echo $A; pwd\n'''\n!kept'''",
                     {envs: {A: "a=b"}});
    assert.deepEqual([got.out, got.text], ["a=b\n/home/user\n", "\n!kept"]);
    got = await good("%cd '/tmp'\n%env B=c d\n!echo $PWD $B\n%cd");
    assert.equal(got.out, "/tmp c d\n");
    assert.equal((await good("%%bash\necho ${A-unset}; cat")).out, "unset\n");
    got = await good("import os\nif os.fork():\n    os.wait()\nprint('twice')");
    assert.equal(got.out, "twice\ntwice\n");

    const {error} = await run("def f():\n    return 1 / 0\nf()");
    assert.deepEqual([error.name, error.value], ["ZeroDivisionError", "division by zero"]);
    assert.match(error.traceback, /^Traceback.*\n  File "<cell \d+>", line 3.*return 1 \/ 0/s);
    for (const [code, name] of [["1 +", "SyntaxError"], ["sys.exit(3)", "SystemExit"],
                                ["input()", "EOFError"], ["%odd", "NotImplementedError"]]) {
        assert.equal((await run(code)).error.name, name);
    }
    assert.equal((await good("x")).text, "40");
    assert.deepEqual(await box.commands.list(), []);
"""

FIGURES = r"""
    const size = ({png}) => [16, 20].map((at) => Buffer.from(png, "base64").readUInt32BE(at));
    let got = await good(`
import matplotlib.pyplot as plt
plt.plot([1, 3, 2])
plt.show()
plt.figure(figsize=(1, 1)).add_subplot().axis("off");`);
    assert.deepEqual(got.results.map((result) => size(result)[0] > 200), [true, false]);
    assert.equal((await good("plt.figure(figsize=(1, 1))")).results.length, 1);

    got = await good("from PIL import Image\nimage = Image.new('RGB', (3, 5))\n" +
                     "image.show()\nimage");
    assert.deepEqual(got.results.map(size), [[3, 5], [3, 5]]);

    got = await good("import pandas\npandas.DataFrame({'a': [1, None], 'b': ['x', 'y']})");
    assert.deepEqual(got.results[0].data, {a: [1, null], b: ["x", "y"]});
    assert.match(got.results[0].html, /<table/);
"""

JAVASCRIPT = r"""
    await good("const x = 1; let y = 2; function f() { return x + y; }");
    let got = await good("const x = 40; console.log('é😀'); console.error('no'); f()");
    assert.deepEqual([got.text, got.out, got.err], ["42", "é😀\n", "no\n"]);
    got = await good("const late = await new Promise((end) => setTimeout(end, 1, 7)); [late]");
    assert.deepEqual(got.results[0].json, [7]);
    assert.equal((await good("Promise.resolve(late)")).text, "7");
    assert.equal((await good("[1e20, '\\ud800']")).results.length, 1);

    got = await good("import path, {sep as s} from 'path';\nimport * as os from 'node:os'\n" +
                     "path.join('a', 'b') + s + os.EOL + require('path').sep");
    assert.equal(got.text, "a/b/\n/");
    assert.equal((await good("'import(1)' + (await import('path')).sep")).text, "import(1)/");
    got = await good("void require('child_process').execSync('echo $A; cat', " +
                     "{stdio: 'inherit'})", {envs: {A: "b"}});
    assert.equal(got.out, "b\n");
    assert.equal((await good("process.env.A")).text, undefined);
    got = await good("display('dot', {png: Buffer.from('png')}); console.log('x'.repeat(3e5))");
    assert.deepEqual([atob(got.results[0].png), got.out.length], ["png", 300001]);

    const {error} = await run("await null;\nnull.x");
    assert.equal(error.name, "TypeError");
    assert.match(error.traceback, /cell-\d+:2/);
    assert.equal((await run("1 +")).error.name, "SyntaxError");
    assert.equal((await run("throw 5")).error.value, "5");
    got = await good("Promise.reject(Error('stray')); await new Promise(setImmediate); f()");
    assert.deepEqual([got.text, /stray/.test(got.err)], ["42", true]);
"""

BASH = r"""
    await good("declare -a list=(a b); f() { echo ${list[1]} $PWD; }; cd /tmp; export A=old");
    let got = await good("f; echo $A >&2; cat; exec 3</dev/null 4>&-", {envs: {A: "new"}});
    assert.deepEqual([got.out, got.err], ["b /tmp\n", "new\n"]);
    assert.equal((await good("false\nprintenv A")).out, "old\n");
    assert.equal((await run("(exit 3)")).error.value, "3");
    assert.equal((await run("if")).error.value, "2");

    got = await run("set -euo pipefail\ng() { (exit 4); echo no; }\ng\necho no");
    assert.deepEqual([got.error.value, got.out, got.err], ["4", "", ""]);
    assert.equal((await good("false; f $unset")).out, "b /tmp\n");
"""

CONTEXTS = r"""
    const context = await box.createCodeContext({language: "bash", cwd: "/tmp"});
    assert.deepEqual([context.language, context.cwd], ["bash", "/tmp"]);
    assert.equal((await good("x=1; pwd; id -un", {context})).out, "/tmp\nuser\n");
    assert.equal((await good("echo ${x-none}", {language: "bash"})).out, "none\n");
    assert.deepEqual((await box.listCodeContexts()).map(({id}) => id).sort(),
                     [context.id, "default-bash"].sort());

    const stuck = await new Promise((resolve) => {
        const ending = run("trap '' INT; echo; sleep 600",
                           {context, onStdout: () => resolve({ending})});
    });
    await box.restartCodeContext(context);
    assert.equal((await stuck.ending).error.name, "KernelDied");
    assert.equal((await good("echo ${x-none}; pwd", {context})).out, "none\n/tmp\n");

    const pid = (await good("echo $$", {context})).out;
    await box.removeCodeContext(context);
    await assert.rejects(box.commands.run(`kill -0 ${pid}`), /exit status 1/);
    await assert.rejects(run("", {context}), sdk.NotFoundError);
    await assert.rejects(box.createCodeContext({cwd: "/absent"}), /400 .*absent/);
    await assert.rejects(run("1", {language: "r"}), /501 Cordon has no kernel for r/);
    assert.equal((await box.listCodeContexts()).length, 1);

    const doomed = await Sandbox.create();
    const options = {language: "bash", onStdout: () => doomed.kill()};
    await assert.rejects(doomed.runCode("echo; sleep 600", options), /was killed/);
"""

SCRIPTS = {"python": ("python", PYTHON), "figures": ("python", FIGURES),
           "javascript": ("js", JAVASCRIPT), "bash": ("bash", BASH), "contexts": (None, CONTEXTS)}


@pytest.fixture(scope="module")
def failures(user_server):
    """Of each script, or "". They share one process, since the SDK is slow to load."""
    code = "const failures = {};"
    for name, (language, script) in SCRIPTS.items():
        code += f"""
            failures.{name} = await (async (language) => {{ {IN_OWN_SANDBOX % script} }})(
                {json.dumps(language)}).then(() => "", require("util").inspect);"""
    code += "console.log(JSON.stringify(failures));"
    return json.loads(user_server.script(code, package="@e2b/code-interpreter"))


@pytest.mark.parametrize("name", SCRIPTS)
def test_through_the_sdk(failures, name):
    assert not failures[name], failures[name]


@pytest.mark.parametrize("language, keep, endless, show", [
    ("python", "x = 7", ["print()\nwhile True: pass",
                         "import asyncio; print(); await asyncio.sleep(600)"], "print(x)"),
    ("js", "let x = 7", ["console.log(); for (;;);", "console.log(); await new Promise(() => {})"],
     "console.log(x)"),
    ("bash", "x=7", ["f() { echo; while :; do :; done; }; f; x=8",
                     "while :; do sh -c 'echo; sleep 600'; done"], "echo $x"),
], ids=["python", "javascript", "bash"])
def test_code_is_interrupted_when_its_client_leaves(user_box, language, keep, endless, show):
    execute(user_box, keep, language=language)
    for code in endless:
        begin(user_box, code, language=language).close()
        assert printed(user_box, show, language=language) == "7\n"


@pytest.mark.parametrize("options", [
    "--pending-deprecation --throw-deprecation", "--require /tmp/unbind.js",
], ids=["deprecated", "gone"])
def test_javascript_can_do_without_nodes_deprecated_binding(user_server, options):
    box = user_server.create(envVars={"NODE_OPTIONS": options})
    box.run("echo 'delete process.binding' > /tmp/unbind.js")

    events = execute(box, "let x = process.env.NODE_OPTIONS", language="js")
    assert [event for event in events if event["type"] in ("stderr", "error")] == []
    for code in "console.log(); for (;;);", "setTimeout(console.log); await new Promise(() => {})":
        begin(box, code, language="js").close()
        assert printed(box, "console.log(x)", language="js") == options + "\n"
    box.control("DELETE")


def test_a_kernel_that_dies_or_is_restarted_is_replaced(box):
    events = execute(box, "x=1; sleep 600 & exit 9", language="bash")
    assert errors_of(events) == ["KernelDied"] and "status 9" in events[-2]["value"]
    assert printed(box, "echo ${x-none}; x=2", language="bash") == "none\n"
    box.request("POST", "/contexts/default-bash/restart")
    assert printed(box, "echo ${x-none}; id -un", language="bash") == "none\nuser\n"


def test_executions_in_one_context_take_turns(user_box):
    def count(name):
        code = f"seen=$n; echo {name}; /bin/true; n=$((seen + 1)); echo $n"
        return printed(user_box, code, language="bash").split()

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(count, "abcdefgh"))
    assert [name for name, _ in answers] == list("abcdefgh")
    assert sorted(number for _, number in answers) == list("12345678")


def test_state_outlasts_a_pause_and_the_server(user_server, user_box):
    execute(user_box, "x=kept", language="bash")
    user_box.control("POST", "/pause")
    user_box.request("POST", "/execute", {"code": "1"}, status=502)
    user_server.kill()
    user_server.start()
    user_box.control("POST", "/connect", {})
    assert printed(user_box, "echo $x", language="bash") == "kept\n"

    user_box.control("POST", "/pause", {"memory": False})
    user_box.control("POST", "/connect", {})
    assert user_box.request("GET", "/contexts").json == []
    assert printed(user_box, "echo ${x-none}", language="bash") == "none\n"


def test_a_kernels_output_is_bounded_and_written_anew(user_box):
    events = execute(user_box, r"""
import os, __cordon_kernel__
kernel = __cordon_kernel__.kernel
os.write(1, b"\xff\x1e\0\xc3")
os.write(1, b"\xa9")
kernel.write_record(4, ".", "not JSON")
kernel.send({"type": "end_of_execution"})
kernel.send({"type": "result", "text": 1, "html": "x", "odd": 2})
kernel.send({"type": "result", "json": [0] * 500001})
for _ in range(4200):
    kernel.write_record(4, "+", "x" * 4000)
kernel.write_record(4, ".")
""")
    assert "".join(event.get("text", "") for event in events) == "\ufffd\x1e\0é"
    assert errors_of(events) == ["KernelError"] * 2 + ["ResultTooLarge"] * 2
    assert {"type": "result", "is_main_result": False, "html": "x"} in events


def test_bad_requests(user_server, user_box):
    for body, status in [
        ({}, 400),
        ({"code": 1}, 400),
        ({"code": "1", "language": "cobol\r\nX-Injected: 1"}, 400),
        ({"code": "1", "language": "python", "context_id": "default-python"}, 400),
        ({"code": "1", "env_vars": {"A=B": "c"}}, 400),
        ({"code": "1", "context_id": "../cgroups"}, 404),
        ({"code": "1", "context_id": ""}, 404),
        ({"code": "1", "language": "typescript"}, 501),
    ]:
        assert "X-Injected" not in user_box.request("POST", "/execute", body, status=status).headers
    user_box.request("POST", "/execute", b"", {"Content-Length": str(3 << 20)}, status=413)

    other = user_server.create(envVars={"PATH": "/absent"})
    assert "needs the program node" in other.request(
        "POST", "/contexts", {"language": "js"}, status=501).json["message"]
    context = user_box.request("POST", "/contexts", {"language": "bash"}).json["id"]
    other.request("DELETE", f"/contexts/{context}", status=404)
    stranger = {"X-Access-Token": other.record["envdAccessToken"],
                "E2B-Traffic-Access-Token": other.record["trafficAccessToken"]}
    for method, path in [("POST", "/execute"), ("POST", "/contexts"), ("GET", "/contexts"),
                         ("POST", f"/contexts/{context}/restart"),
                         ("DELETE", f"/contexts/{context}")]:
        user_box.request(method, path, None, stranger, status=401)
    other.control("DELETE")


def test_a_visitors_token_runs_no_code(user_box):
    visitor = {"X-Access-Token": "",
               "E2B-Traffic-Access-Token": user_box.record["trafficAccessToken"]}
    user_box.request("POST", "/execute", {"code": ":", "language": "bash"}, visitor, status=401)

    # Such as files that the sandbox's own server took from that visitor.
    user_box.run("mkdir given; cd given; echo 'open(\"ran\", \"w\")' | "
                 "tee __future__.py json.py ast.py own.py")
    context = user_box.request("POST", "/contexts", {"cwd": "given"}, visitor).json["id"]
    user_box.run("test ! -e given/ran")
    assert printed(user_box, "import own\n!ls ran", context_id=context) == "ran\n"


def test_a_visitors_token_leaves_the_rate_of_keys_alone(user_server):
    box = user_server.create(user_server.make_tenant("slow", "--rate", "2"))
    visitor = {"X-Access-Token": "", "E2B-Traffic-Access-Token": box.record["trafficAccessToken"]}
    until(lambda: box.request("GET", "/contexts", None, visitor, status=None).status == 429)
    box.control("DELETE")


def test_a_kernel_takes_no_input_as_a_process(user_box):
    kernel = {"process": {"pid": int(printed(user_box, "x=1; echo $$", language="bash"))}}
    request = base64.b64encode(b"tag\0x=2\0\0").decode()
    user_box.rpc("process.Process/SendInput", kernel | {"input": {"stdin": request}}, status=400)
    assert printed(user_box, "echo $x", language="bash") == "1\n"


def test_each_execution_is_decided_and_logged(user_server):
    box = user_server.create(key=user_server.make_tenant("gated", policy="""
gate:
  - {tool: exec, match: {command: "bash -c *forbidden*"}, then: deny, reason: not that}
  - {tool: exec, match: {command: "bash -c *doubtful*"}, then: ask}
"""))
    execute(box, "x=first", language="bash", env_vars={"A": "unlogged"})
    refusal = box.request("POST", "/execute", {"code": "x=forbidden", "language": "sh"}, status=403)
    assert "not that" in refusal.json["message"]

    with ThreadPoolExecutor() as pool:
        held = pool.submit(printed, box, "echo $x doubtful", language="bash")
        [question] = until(lambda: user_server.records("approvals", tenant="gated"))
        assert not held.done()
        user_server.cordon("approve", question["id"], tenant="gated")
        assert held.result() == "first doubtful\n"

    records = user_server.records("audit", "--action", "exec", tenant="gated")
    assert [(each["target"], each["decision"]) for each in records
            if each["target"].startswith("bash")] == [
        ("bash -c x=first", "allow"), ("bash -c x=forbidden", "deny"),
        ("bash -c 'echo $x doubtful'", "allow")]
    assert all(each["caller"].startswith("key:") for each in records)
    assert "unlogged" not in json.dumps(records)
    box.control("DELETE")
