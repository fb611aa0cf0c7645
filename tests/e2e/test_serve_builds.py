"""Builds of the server's templates: their steps, uploads, logs, quotas and ends."""

import hashlib
import hmac
import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from checkout import BUILD
from driver import rule
from served_builds import HASH, Build, copy, leftovers, run, variables
from serving import serving, until


def read_of_process(pid, name):
    try:
        return Path(f"/proc/{pid}/task/{pid}/{name}").read_text()
    except OSError:
        return ""


def children_of(pid):
    return [int(word) for word in read_of_process(pid, "children").split()]


def is_server(pid):
    return read_of_process(pid, "comm") == "cordon-server\n"


def make_small_debian(path):
    """Without what no step needs, which is most of its files."""
    if not (BUILD / "debian.tar").exists():
        pytest.skip("there is no debian.tar; `make test` makes it, as root")
    unneeded = "./usr/share", "./var", "./usr/*/python3*", "*/gconv", "*/perl*", "*/libapt*"
    with (BUILD / "debian.tar").open("rb") as whole, path.open("wb") as small:
        subprocess.run(["tar", "--delete", "--wildcards", *unneeded], stdin=whole, stdout=small,
                       check=True)
    return path


def test_the_sdk_builds_on_an_image(tmp_path):
    image = make_small_debian(tmp_path / "debian.tar")
    with serving(as_root=True) as server:
        host = server.host
        assert "this image" in host.cordon("tenant", "base", "default", "--import", image).stderr
        for name in "site/index.html", "site/deep/.hidden", "a.txt", "b.txt", "c.md", "lib/ours":
            host.write(host.top / "context" / name, name)
        server.script(SCRIPT_ON_IMAGE)
        [app] = [one for one in server.request("GET", "/templates").json
                 if one["aliases"] == ["app"]]
        assert (app["public"], app["memoryMB"]) == (False, 2048)


SCRIPT_ON_IMAGE = r"""
    const {Template} = sdk, run = async (on, line) => (await on.commands.run(line)).stdout;
    const logs = [], onBuildLogs = entry => logs.push(entry.message);
    const recipe = Template({fileContextPath: "context"}).fromBaseImage()
        .runCmd("echo system >/etc/made; echo said; echo warned >&2", {user: "root"})
        .setUser("web").setWorkdir("/srv/my app")
        .setEnvs({PATH: "/opt/bin:$PATH", TEXT: "$(id) `id` \"$HOME\" \\"})
        .copy("site", "www").copy("*.txt", "/texts/", {user: "root", mode: 0o600, gzip: false})
        .copy("c.md", "/doc/read me").copy("lib", "/lib")
        .runCmd("echo $PATH >path")
        .setStartCmd("test ! -e up && date +%N >up && sleep 100", sdk.waitForFile("up"));
    const built = await Template.build(recipe, "app", {memoryMB: 512, onBuildLogs});
    for (const line of ["said", "warned", "[2] USER web"]) {
        assert.ok(logs.includes(line), logs.join("\n"));
    }

    const box = await Sandbox.create("app"), info = await box.getInfo();
    assert.deepEqual([info.templateId, info.name, info.memoryMB], [built.templateId, "app", 512]);
    assert.equal(await run(box, 'id -nu; pwd; echo "$TEXT"; cat /etc/made; cut -d: -f1 path; ls'),
                 'web\n/srv/my app\n$(id) `id` "/home/web" \\\nsystem\n/opt/bin\npath\nup\nwww\n');
    const files = ". www/deep/.hidden /texts/* '/doc/read me' /usr/lib/ours /lib /usr/lib";
    assert.deepEqual((await run(box, `stat -c '%U %a' ${files}`)).trim().split("\n"),
                     ["web 755", "web 644", "root 600", "root 600", "web 644", "web 644",
                      "root 777", "root 755"]);
    assert.equal(await run(box, "find / -maxdepth 1 -name '.copy*'"), "");
    await box.files.write("/lib/sent/file", "text", {metadata: {by: "me"}});
    await box.files.rename("/lib/sent", "/etc/sent");
    await box.files.rename("/texts", "/moved");
    await box.files.remove("/moved");
    const [sent] = await box.files.list("/etc/sent");
    assert.deepEqual([sent.owner, sent.metadata, await box.files.read(sent.path)],
                     ["web", {by: "me"}, "text"]);

    const child = await Template.build(Template().fromTemplate("app").runCmd("id -nu >second"),
                                       "app", {tags: ["default", "two"]});
    assert.equal(await run(await Sandbox.create("app:two"), "cat second; ls up"), "web\nup\n");
    assert.equal(await run(box, "cat www/index.html; test ! -e second"), "site/index.html");
    assert.deepEqual(await Template.assignTags("app:two", ["stable"]),
                     {buildId: child.buildId, tags: ["stable"]});
    await Template.removeTags("app", "two");
    assert.deepEqual((await Template.getTags(built.templateId)).map(one => [one.tag, one.buildId]),
                     [["default", child.buildId], ["stable", child.buildId]]);
    await assert.rejects(Sandbox.create("app:two"), /no template/);

    await assert.rejects(Template.build(Template().fromImage("base:latest")
        .runCmd("echo broken; exit 3"), "bad"), /RUN echo.*exit status 3: broken/);
    assert.deepEqual(await Promise.all(["app", "base", "bad"].map(name => Template.exists(name))),
                     [true, true, false]);
"""


def test_an_archive_is_unpacked_only_inside(server):
    outside = server.host.top / "outside"
    build = Build(server, "climbing")
    build.upload("given", "../" * 20 + str(outside))
    assert "tar: " in build.finish(copy("given", "/a/"))["reason"]["message"]

    build = Build(server, "absolute")
    build.upload(str(outside))
    steps = copy(str(outside), str(outside)), run(f"test -f {outside}")
    assert build.finish(*steps)["status"] == "ready"
    assert not outside.exists()


def test_a_build_is_under_the_tenants_policy_with_its_rules_for_setup(user_server, api):
    policy = {"network": {"allow": [rule("api.test:80", during="setup")]},
              "secrets": {"FOR_SETUP": {"hosts": ["api.test"], "during": "setup"}},
              "gate": [{"tool": "exec", "match": {"command": "*uname*"}, "then": "deny"}]}
    key = user_server.make_tenant("ruled", policy=json.dumps(policy))
    fetch = "curl -so /dev/null -w '%{http_code}\\n' http://api.test/"
    steps = run('test -z "$FOR_SETUP"'), run(fetch)
    assert "200" in Build(user_server, "fetched", key).finish(*steps)["logs"]
    for name in "fetched", "base":
        assert user_server.create(key, templateID=name).run(fetch) == "403\n"
    assert Build(user_server, "gated", key).finish(run("uname"))["reason"]["step"] == "1"

    records = user_server.records("audit", tenant="ruled")
    assert {"template.build", "template.publish", "template.fail"} <= {
        record["action"] for record in records}
    assert any("curl -so" in str(record["target"]) for record in records)


def test_no_volume_lies_under_setup_that_has_a_secret(user_server):
    policy = {"setup": ["test ! -e /mnt/given/script || sh /mnt/given/script"],
              "network": {"allow": [rule("api.test:80", during="setup")]},
              "secrets": {"FOR_SETUP": {"hosts": ["api.test"], "during": "setup"}}}
    key = user_server.make_tenant("prepared", policy=json.dumps(policy))
    user_server.cordon("secret", "set", "FOR_SETUP", tenant="prepared", input="for the operator")
    volume = user_server.request("POST", "/volumes", {"name": "given"}, key=key).json
    user_server.request("PUT", f"/volumecontent/{volume['volumeID']}/file?path=/script",
                        b'echo "$FOR_SETUP" >/mnt/given/seen',
                        {"Authorization": f"Bearer {volume['token']}"}, key=None)
    mounts = [{"name": "given", "path": "/mnt/given"}]
    refusal = user_server.request("POST", "/v2/sandboxes", key=key, status=403,
                                  body={"templateID": "base", "volumeMounts": mounts})
    assert "setup" in refusal.json["message"]

    assert Build(user_server, "ready", key).finish(run('test -z "$FOR_SETUP"'))["status"] == "ready"
    user_server.create(key, templateID="ready", volumeMounts=mounts).run("ls /mnt/given/script")


def test_a_variables_value_runs_nothing(user_server):
    key = user_server.make_tenant("varied")
    steps = (variables("A", "$(echo ran)", "PASSWORD", "costs$1unlogged"),
             variables("B", "${A@P} ${HOME[A]} ${!A} ${A", "C", "${NONE:-x}${USER:+:${USER}}"))
    assert Build(user_server, "set", key).finish(*steps)["status"] == "ready"
    assert user_server.create(key, templateID="set").run("printenv B C PASSWORD").splitlines() == [
        "${A@P} ${HOME[A]} ${!A} ${A", "x:user", "costs$1unlogged"]
    assert "unlogged" not in json.dumps(user_server.records("audit", tenant="varied"))

    steps = variables("A", "x" * 50000), variables("B", "$A", "C", "$A", "D", "$A", "E", "$A$A$A")
    assert "128K in all" in Build(user_server, "big", key).finish(*steps)["reason"]["message"]


def test_an_execution_is_logged_under_its_templates_user(user_server):
    Build(user_server, "rooted").finish({"type": "USER", "args": ["root"]})
    box = user_server.create(templateID="rooted")
    assert b"root" in box.request("POST", "/execute", {"code": "id -un", "language": "sh"}).content
    record = user_server.records("audit", "--action", "exec")[-2]
    assert (record["target"], record["detail"]) == ("bash -c 'id -un'", {"account": "root"})


def test_a_log_is_bounded_and_stays_text(user_server):
    build = Build(user_server, "loud")
    flood = r"printf 'a\033[2Jb\377\n'; yes $(printf %01000d 0) | head -c 2200000"
    ended = build.finish(run(flood), startCmd="echo no such server; exit 7", readyCmd="false")
    assert ended["reason"] == {"step": "finalize",
                               "message": "the start command: exit status 7: no such server"}
    lines = []
    while page := build.status(f"logsOffset={len(lines)}")["logs"]:
        lines += page
    assert r"a\x1b[2Jb\xff" in lines and 1000 < len(lines) < 2100
    assert any("left out" in line for line in lines)
    [last] = build.get(f"{build.path}/logs?direction=backward&limit=1")["logs"]
    assert (last["level"], last["message"]) == ("error", lines[-1])


def test_bad_orders_are_refused(user_server):
    key = user_server.make_tenant("careless")
    for body in ({}, {"name": "../x"}, {"name": "default/x"}, {"name": "x:"}, {"name": "a" * 20},
                 {"name": "x", "tags": ["a b"]}, {"name": "x", "memoryMB": 1}):
        user_server.request("POST", "/v3/templates", body, key=key, status=400)

    def on(image):
        return {"fromTemplate": None, "fromImage": image}

    for status, steps, fields in [
        (400, [], on("debian:12")), (400, [], on("/")), (400, [], on("host")),
        (400, [], {"fromImage": "x"}), (404, [], {"fromTemplate": "absent"}),
        (501, [], {"fromImageRegistry": {}}), (413, [run(":")] * 257, {}),
        (400, [{"type": "ADD", "args": ["a"]}], {}), (400, [run(1)], {}), (400, [7], {}),
        (400, [{"type": "ENV", "args": ["A=", "b"]}], {}), (400, [copy("a", "b")], {}),
    ]:
        build = Build(user_server, "wrong", key)
        refusal = build.start(*steps, status=status, **fields).json["message"]
        assert build.status()["reason"]["message"] == refusal
    build.start(status=409)
    user_server.request("PATCH", f"/v2{build.template}", {"public": True}, key=key, status=501)
    assert user_server.records("image", "list", tenant="careless") == []


def sign(key, build, expires):
    """An upload's path, as the holder of a key could work it out."""
    words = f"upload {build.template.split('/')[-1]} {HASH} {expires}"
    secret = hashlib.sha256(key.encode()).hexdigest()
    signature = hmac.new(secret.encode(), words.encode(), "sha256").hexdigest()
    return f"{build.template}/files/{HASH}?key={key[4:16]}&expires={expires}&signature={signature}"


def test_an_uploads_url_is_good_for_one_file_of_bounded_size(user_server):
    key = user_server.make_tenant("sender", "--largest-file", "1000")
    build = Build(user_server, "sent", key)
    path = build.upload_path()

    def put(path, size, status):
        user_server.request("PUT", path, b"x" * size, key=None, status=status)

    user_server.request("PUT", path, b"x", {"If-Match": "*"}, key=None, status=412)
    for old, new in (HASH, "cd"), ("expires=", "expires=1"), ("signature=", "signature=0"):
        put(path.replace(old, new), 1, 401)
    put(path.split("?")[0], 1, 401)
    put(sign(key, build, 1), 1, 401)
    put(sign(user_server.make_key("sender", "--role", "audit"), build, 2 ** 40), 1, 401)
    put(sign(key, build, 2 ** 40), 1001, 413)
    assert build.get(f"{build.template}/files/{HASH}")["present"] is False
    for digits in HASH, "1", "2", "3":
        put(build.upload_path(digits), 1000, 200)
    assert build.get(f"{build.template}/files/{HASH}")["present"] is True
    put(build.upload_path("4"), 1, 429)
    build.get(f"{build.template}/files/..%2Fx", status=400)

    user_server.request("DELETE", build.template, key=key, status=204)
    put(path, 1, 409)
    assert leftovers(user_server, "sender") == []
    user_server.host.cordon("key", "revoke", key)
    put(path, 1, 401)


def test_quotas_hold_against_requests_at_once(user_server):
    key = user_server.make_tenant("small", "--templates", "2", "--snapshots", "1")
    box = user_server.create(key)

    def race(path):
        def ask(name):
            return user_server.request("POST", path, {"name": name}, key=key, status=None).status
        names = [path[1] + letter for letter in "abcd"]
        with ThreadPoolExecutor() as pool:
            return dict(zip(names, pool.map(ask, names)))

    assert sorted(race("/v3/templates").values()) == [202, 202, 429, 429]
    statuses = race(f"/sandboxes/{box.id}/snapshots")
    assert sorted(statuses.values()) == [201, 429, 429, 429]
    name = min(statuses, key=statuses.get)
    box.control("POST", "/snapshots", {"name": name}, status=201)
    box.control("POST", "/snapshots", {"name": f"{name}:more"}, status=429)
    user_server.request("POST", "/v3/templates", {"name": name}, key=key, status=409)
    assert len(user_server.records("snapshot", "list", tenant="small")) == 1

    user_server.host.cordon("tenant", "set", "small", "--templates", "20")
    for number in range(6):
        Build(user_server, f"more{number}", key)
    refusal = user_server.request("POST", "/v3/templates", {"name": "ninth"}, key=key, status=429)
    assert "8 builds" in refusal.json["message"]

    user_server.cordon("quarantine", box.id, tenant="small")
    box.control("POST", "/snapshots", {"name": name}, status=403)
    user_server.cordon("quarantine", "--lift", box.id, tenant="small")


def test_a_build_that_replaces_nothing_after_all_needs_room(user_server):
    key = user_server.make_tenant("single", "--templates", "1")
    assert Build(user_server, "one", key).finish()["status"] == "ready"
    build = Build(user_server, "one", key)
    user_server.request("POST", "/templates/tags", {"target": "one", "tags": ["kept"]}, key=key)
    assert "quota of templates is 1" in build.finish().get("reason", {}).get("message", "")
    tags = build.get(f"{build.template}/tags")
    assert sorted(one["tag"] for one in tags) == ["default", "kept"]


def test_a_build_that_is_cut_off_fails_and_leaves_nothing(user_server):
    key = user_server.make_tenant("cut")
    replaced = Build(user_server, "slow", key)
    replaced.hang()
    assert user_server.request("GET", "/v2/sandboxes", key=key).json == []
    build = Build(user_server, "slow", key)
    assert "later build" in replaced.end()["reason"]["message"]

    other_key = user_server.make_key("cut")
    revoked = Build(user_server, "revoked", other_key)
    revoked.hang()
    user_server.host.cordon("key", "revoke", other_key)
    revoked.key = key
    assert "revoked" in revoked.end()["reason"]["message"]
    until(lambda: leftovers(user_server, "cut") == [])

    build.upload("unused")
    build.hang()
    user_server.kill()
    until(lambda: leftovers(user_server, "cut") == [])
    user_server.start()
    assert "server was stopped" in build.end()["reason"]["message"]


def test_a_build_whose_processes_are_all_killed_is_cleared_up(user_server):
    key = user_server.make_tenant("struck")
    build = Build(user_server, "slow", key)

    # While the connection is open, the builder is a descendant of the server.
    connection = user_server.connect()
    body = json.dumps({"fromTemplate": "base", "steps": [run("echo begun; sleep 1000")]})
    connection.request("POST", f"/v2{build.path}", body, {"X-API-Key": key})
    assert connection.getresponse().status == 202
    until(lambda: "begun" in build.status()["logs"])
    [builder] = [pid for child in children_of(user_server.process.pid) for pid in children_of(child)
                 if any(map(is_server, children_of(pid))) and os.getsid(pid) == pid]
    os.kill(builder, signal.SIGKILL)
    connection.close()
    assert build.end()["status"] == "error"
    until(lambda: leftovers(user_server, "struck") == [])
