"""`cordon mcp` speaks JSON-RPC, goes on reading while calls run, and outlives any bad input."""

import json
from pathlib import Path

from rpc import TOOLS, Client, text_of

PARSE_ERROR, INVALID_REQUEST, UNKNOWN_METHOD, INVALID_PARAMETERS = -32700, -32600, -32601, -32602
LARGEST_MESSAGE = 4 * 2**20
IS_SLEEPING = "grep -qsx sleep /proc/[0-9]*/comm"


def ping_with(parameters):
    """Its ID comes last, where the protocol's own client puts it."""
    return b'{"jsonrpc":"2.0","method":"ping","params":' + parameters + b',"id":"x"}'


def test_nothing_is_made_before_the_first_call(user):
    client = Client(user)
    tools = client.answer(client.request("tools/list"))["result"]["tools"]
    discovery = client.answer(client.request("server/discover"))
    newer = client.answer(client.request("initialize", {"protocolVersion": "2099-01-01"}))

    assert [tool["name"] for tool in tools] == TOOLS
    assert tools[0]["inputSchema"]["required"] == ["command"]
    assert discovery["error"]["code"] == UNKNOWN_METHOD
    assert client.greeting["protocolVersion"] == "2025-06-18"
    assert newer["result"]["protocolVersion"] == "2025-11-25"
    assert client.close() == "" and not user.state.exists()


def test_bad_messages_get_an_error_and_the_server_lives_on(user):
    client = Client(user)
    for line, number, code in [
        (b"hello", None, PARSE_ERROR),
        (b'{"jsonrpc":"2.0","id":1', None, PARSE_ERROR),
        (b"\xff\x00\x1b", None, PARSE_ERROR),
        (ping_with(b'{"a":"\xff"}'), "x", PARSE_ERROR),
        (ping_with(b'{"a":"\\ud800"}'), "x", PARSE_ERROR),
        (ping_with(b'{"a":1,"a":2}'), "x", PARSE_ERROR),
        (b"5", None, INVALID_REQUEST),
        (b"[" + ping_with(b"{}") + b"]", None, INVALID_REQUEST),
        (b'{"id":0,"method":"ping"}', 0, INVALID_REQUEST),
        (b'{"jsonrpc":"2.0","id":"x"}', "x", INVALID_REQUEST),
        (b'{"jsonrpc":"2.0","id":"x","method":"ping\\u0000"}', "x", INVALID_REQUEST),
        (b'{"jsonrpc":"2.0","id":{},"method":"ping"}', None, INVALID_REQUEST),
        (b'{"jsonrpc":"2.0","id":"%s","method":"ping"}' % (b"i" * 257), None, INVALID_REQUEST),
        (b'{"id":1,"result":{}}', None, INVALID_REQUEST),
        (b'{"jsonrpc":"2.0","id":1,"result":{"a":1,"a":2}}', None, PARSE_ERROR),
        (ping_with(b"[]"), "x", INVALID_PARAMETERS),
        (ping_with(b'{"cursor":"2"}').replace(b"ping", b"tools/list"), "x", INVALID_PARAMETERS),
        (ping_with(b"[" * 100_000 + b"]" * 100_000), "x", INVALID_REQUEST),
        (ping_with(b'{"a":[' + b"0," * 10_000 + b"0]}"), "x", INVALID_REQUEST),
        (ping_with(b'{"a":"%s"}' % (b'\\"}' * LARGEST_MESSAGE)), "x", INVALID_REQUEST),
    ]:
        client.write(line)
        answer = client.read()
        assert (answer.get("id"), answer["error"]["code"]) == (number, code), line[:80]
        assert None not in answer.values()

    client.write(b" \r")
    client.send(method="notifications/unheard-of")
    client.send(method="notifications/cancelled", params=[1])
    client.send(id="never asked", result={})
    client.write(ping_with(b'{"a":"%s"}' % (b"[" * (LARGEST_MESSAGE - 100))))
    assert client.read() == {"jsonrpc": "2.0", "id": "x", "result": {}}


def test_bad_arguments_are_refused_by_name(user):
    client = Client(user)
    for parameters in {"name": "approve"}, {}, {"name": "run", "arguments": []}:
        answer = client.answer(client.request("tools/call", parameters))
        assert answer["error"]["code"] == INVALID_PARAMETERS

    for tool, arguments, words in [
        ("run", {}, "command: it is required"),
        ("run", {"command": ["ls"]}, "command: expected a string"),
        ("run", {"command": "true\0; more"}, "no NUL"),
        ("run", {"command": ":" * 100_001}, "100000 bytes"),
        ("run", {"command": "true", "timeout": 1e300}, "timeout: expected an integer"),
        ("run", {"command": "true", "background": "yes"}, "true or false"),
        ("run", {"command": "true", "allow": "api.test"}, "no argument 'allow'"),
        ("read_file", {"path": "a", "offset": 0}, "from 1"),
        ("export", {"paths": []}, "1 to 256 paths"),
        ("export", {"paths": [5]}, "expected a string"),
    ]:
        assert words in client.refusal(tool, **arguments)
    assert not user.state.exists()
    assert client.run("echo fine #" + "x" * 99_980, background=None, timeout=50.0) == "fine\n"


def test_calls_run_at_once_and_can_be_cancelled(user):
    client = Client(user)
    parameters = {"name": "run", "arguments": {"command": "sleep 600 & wait"}}
    slow = client.request("tools/call", {**parameters, "_meta": {"progressToken": 0}})
    client.await_shell(IS_SLEEPING)
    client.ping()
    client.send(method="tools/call", params=parameters, id=slow)
    assert client.answer(None)["error"]["code"] == INVALID_REQUEST
    assert client.incoming("notifications/progress")["params"]["progressToken"] == 0

    client.send(method="notifications/cancelled", params={"requestId": slow})

    client.await_shell(f"! {IS_SLEEPING}")
    assert [message for message in client.early if "id" in message] == []


def test_a_batch_gets_one_answer_once_all_of_it_is_done(user):
    client = Client(user, version="2025-03-26")

    def send(*messages):
        client.write(json.dumps([{"jsonrpc": "2.0", **each} if isinstance(each, dict) else each
                                 for each in messages]).encode())

    def run(name, command):
        parameters = {"name": "run", "arguments": {"command": command}}
        return {"id": name, "method": "tools/call", "params": parameters}

    send({"method": "notifications/unheard-of"}, {"id": "never asked", "result": {}})
    for refused in [], [{"id": 1, "method": "ping"}] * 101:
        send(*refused)
        assert client.read()["error"]["code"] == INVALID_REQUEST

    send(run("slow", "sleep 600"), run("quick", "echo one | tee made"), [],
         {"id": "ping", "method": "ping"}, {"id": "again", "method": "initialize"})
    client.await_shell("test -s made")
    assert client.early == []
    send({"method": "notifications/cancelled", "params": {"requestId": "slow"}})

    answers = {answer.get("id"): answer for answer in client.read()}
    assert text_of(answers.pop("quick")["result"]) == "one\n"
    assert answers.pop("ping")["result"] == {}
    assert {name: answer["error"]["code"] for name, answer in answers.items()} == {
        None: INVALID_REQUEST, "again": INVALID_REQUEST}


def test_only_so_many_calls_are_under_way(user):
    client = Client(user)
    waiting = [client.begin("run", command="sleep 600") for _ in range(32)]

    assert "32 calls are under way" in client.refusal("run", command="true")
    client.send(method="notifications/cancelled", params={"requestId": waiting[0]})
    assert client.run("echo room") == "room\n"


def test_a_client_can_write_all_before_it_reads(user):
    client = Client(user)
    listing = {"jsonrpc": "2.0", "id": 0, "method": "tools/list", "params": {"pad": "x" * 1000}}

    client.write(b"\n".join([json.dumps(listing).encode()] * 300))

    assert all(len(client.read()["result"]["tools"]) == len(TOOLS) for _ in range(300))


def test_long_output_keeps_its_start_and_end_in_bounded_memory(user):
    client = Client(user)

    lines = client.run("seq 100000").splitlines()
    wide = client.run("python3 -c \"print('€' * 100_000, end='')\"")
    client.run("head -c 200M /dev/zero")

    [mark] = [line for line in lines if not line.isdigit()]
    kept = sum(len(line) + 1 for line in lines if line != mark)
    assert lines[:2] == ["1", "2"] and lines[-1] == "100000" and kept <= 32 * 1024
    assert mark == f"[cordon: {588_895 - kept} bytes are left out here]"
    assert set(wide.split("\n")[0] + wide.split("\n")[2]) == {"€"}
    status = Path(f"/proc/{client.process.pid}/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) < 100_000


def test_output_stays_text(user):
    client = Client(user)
    forged = '{"jsonrpc":"2.0","id":99,"result":{}}'

    assert client.run(r"printf 'a\0\033[2J\377\té\n'") == "a\\x00\\x1b[2J\\xff\té\n"
    assert client.run(f"cat; echo '{forged}' >/dev/stdout") == forged + "\n"
    assert client.early == []
