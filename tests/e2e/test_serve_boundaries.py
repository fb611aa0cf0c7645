"""What a stranger, a revoked key, a removed tenant or a guest cannot make the server do."""

import base64
import fcntl
import json
import os
import re
import resource
import select
import signal
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from served_files import signed
from serving import Box, until
from test_serve_ports import GUEST, host_guest, name_of, visit

MEBIBYTE = 1 << 20


def dial(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=60)


def children_of(server):
    pid = server.process.pid
    return set(Path(f"/proc/{pid}/task/{pid}/children").read_text().split())


def peak_memory(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


def warden_at(path):
    """The process that listens there, if one does."""
    with socket.socket(socket.AF_UNIX) as peer, ExitStack() as stack:
        directory = os.open(path.parent, os.O_PATH)
        stack.callback(os.close, directory)
        if peer.connect_ex(f"/proc/self/fd/{directory}/{path.name}") == 0:
            return struct.unpack("i", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4))[0]


def has_unread_order():
    """Whether a process of the server's has sent something that its peer has not taken."""
    lines = subprocess.run(["ss", "-xpH"], capture_output=True, text=True).stdout.splitlines()
    return any("cordon-server" in line and line.split()[3] != "0" for line in lines)


def record_of(box):
    return next(one for one in box.server.records("ls") if one["name"] == box.id)


def await_lock_waiter(server, earlier):
    """Until a new process of the server's sleeps between two tries at a lock."""
    def waits():
        near = children_of(server)
        far = [Path(f"/proc/{pid}/task/{pid}/children") for pid in near]
        pids = (near | set(" ".join(map(read_if_there, far)).split())) - earlier
        return any("sleep" in read_if_there(Path(f"/proc/{pid}/wchan")) for pid in pids)
    until(waits)


def read_if_there(path):
    try:
        return path.read_text()
    except OSError:
        return ""


@contextmanager
def locked(box):
    """As while another command works on the sandbox."""
    with open(box.server.host.state / "tenants/default/locks", "r+") as locks:
        fcntl.lockf(locks, fcntl.LOCK_EX, 1, int(record_of(box)["id"], 16))
        yield


def begin_post(server, path, key, body):
    """Returns once the key is accepted, with a function that sends the body."""
    content = json.dumps(body).encode()
    peer = dial(server)
    peer.sendall(f"POST {path} HTTP/1.1\r\nHost: x\r\nX-API-Key: {key}\r\nConnection: close\r\n"
                 f"Expect: 100-continue\r\nContent-Length: {len(content)}\r\n\r\n".encode())
    assert peer.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"

    def finish():
        with peer:
            peer.sendall(content)
            return int(peer.makefile("rb").read().split()[1])
    return finish


def test_requests_that_are_sent_ahead_fill_no_memory(user_server):
    count = 500
    request = b"POST /x HTTP/1.1\r\nHost: x\r\nContent-Length: 1\r\n\r\nx"
    last = b"GET /health HTTP/1.1\r\nHost: x\r\n\r\n"
    earlier = until(lambda: children_of(user_server))
    with dial(user_server) as peer, ThreadPoolExecutor() as pool:
        pool.submit(peer.sendall, request * count + b"\r\n" * 16 * MEBIBYTE + last)
        answers = b""
        while b" 204 " not in answers and (more := peer.recv(MEBIBYTE)):
            answers += more
        assert answers.count(b"HTTP/1.1 501") == count
        [pid] = children_of(user_server) - earlier
        assert peak_memory(pid) < 10 * MEBIBYTE + peak_memory(user_server.process.pid)


def test_strangers_who_hold_every_place_give_way(user_server):
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    known = user_server.connect()

    def ask():
        known.request("GET", "/v2/sandboxes", headers={"X-API-Key": user_server.key})
        response = known.getresponse()
        response.read()
        return response.status

    assert ask() == 200
    with ExitStack() as stack:
        for _ in range(1030):
            stack.enter_context(dial(user_server))
        user_server.request("GET", "/v2/sandboxes")
        assert ask() == 200
    assert "signal" not in user_server.log.read_text()


def test_json_that_could_not_be_kept_is_refused(user_server):
    for value, status in ("[" * 2047 + "]" * 2047, 400), ("[" + "{}," * 200_000 + "0]", 413):
        body = '{"templateID": "base", "other": %s}' % value
        user_server.request("POST", "/v2/sandboxes", body, status=status)
        user_server.request("POST", "/secrets", body, status=status)
    box = user_server.create(metadata={"text": '\\"' + "[," * 100})
    assert box.id in {one["sandboxID"] for one in user_server.request("GET", "/v2/sandboxes").json}


def test_one_connection_keeps_two_tenants_apart(user_server):
    keys = {name: user_server.make_tenant(name, policy=f"env: {{set: {{OWNER: {name}}}}}")
            for name in ("first", "second")}
    connection = user_server.connect()

    def ask(key, method, path, body=None):
        connection.request(method, path, body, {"X-API-Key": key} if key else {})
        response = connection.getresponse()
        assert not response.will_close
        return response.status, json.load(response)

    made = {name: ask(key, "POST", "/sandboxes", '{"templateID": "base", "timeout": 60}')[1]
            for name, key in keys.items()}
    assert ask(None, "GET", "/v2/sandboxes")[0] == 401
    for name, other in ("first", "second"), ("second", "first"):
        box = Box(user_server, made[name], keys[name])
        assert [one["sandboxID"] for one in ask(keys[name], "GET", "/sandboxes")[1]] == [box.id]
        assert ask(keys[other], "GET", f"/sandboxes/{box.id}")[0] == 404
        assert [record["name"] for record in user_server.records("ls", tenant=name)] == [box.id]
        assert box.run("echo $OWNER") == f"{name}\n"


def test_each_key_gets_tokens_of_its_own(user_server):
    policy = "gate: [{tool: exec, agent: intern, match: {command: '*guarded*'}, then: deny}]"
    maker = user_server.make_tenant("shared", policy=policy)
    intern = user_server.make_key("shared", "--agent", "intern")
    box = host_guest(user_server.create(maker, network={"allowPublicTraffic": False}))
    record = user_server.request("POST", f"/sandboxes/{box.id}/connect", {}, key=intern).json
    joined = Box(user_server, record, intern)
    traffic = {"E2B-Traffic-Access-Token": record["trafficAccessToken"]}
    assert joined.control("GET").json["envdAccessToken"] == record["envdAccessToken"]
    assert joined.run("echo open") == "open\n"
    visit(box, "/close", headers=traffic)
    link = signed(joined, "/etc/passwd")
    user_server.request("GET", link, key=None)
    assert list(joined.start("echo guarded")) == []

    [forked] = box.control("POST", "/fork").json
    headers = {"E2b-Sandbox-Id": forked["sandbox"]["sandboxID"]}
    joined.rpc("process.Process/List", {}, headers=headers, status=401)

    user_server.host.cordon("key", "revoke", intern)
    joined.rpc("process.Process/List", {}, status=401)
    visit(box, "/close", headers=traffic, status=403)
    user_server.request("GET", link, key=None, status=401)
    assert box.run("echo guarded") == "guarded\n"


def test_a_revoked_key_keeps_nothing_that_it_had_begun(user_server):
    key = user_server.make_key("default")
    box = user_server.create(key)
    finish = begin_post(user_server, "/secrets", key, {"name": "late", "value": "value"})
    silent = box.start("cat", {"Keepalive-Ping-Interval": "1"})
    next(silent)
    user_server.host.cordon("key", "revoke", key)
    for _ in zip(range(5), silent):
        pass
    assert silent.last["error"]["code"] == "unauthenticated"
    assert finish() == 401


def test_a_tenant_that_is_removed_starts_nothing_more(user_server):
    key = user_server.make_tenant("gone", "--pool", "8")
    finish = begin_post(user_server, "/v2/sandboxes", key, {"templateID": "base"})
    tenants = user_server.host.state / "tenants"
    until(lambda: list(tenants.glob("gone/sockets/*")))
    user_server.host.cordon("tenant", "rm", "gone")
    assert finish() == 401
    until(lambda: not any(map(warden_at, tenants.glob("gone*/sockets/*"))))
    again = user_server.make_tenant("gone")
    assert user_server.request("GET", "/v2/sandboxes", key=again).json == []


def test_a_timeout_does_not_pause_what_was_given_more_time(user_server):
    box, witness = [user_server.create(autoPause=True) for _ in range(2)]
    with locked(box):
        earlier = children_of(user_server)
        box.control("POST", "/timeout", {"timeout": 0})
        await_lock_waiter(user_server, earlier)
        box.control("POST", "/timeout", {"timeout": 300})
    witness.control("POST", "/timeout", {"timeout": 0})
    until(lambda: witness.control("GET").json["state"] == "paused")
    assert box.control("GET").json["state"] == "running"


def test_a_resume_that_is_cut_off_leaves_nothing_running_without_a_timeout(user_server):
    box = user_server.create()
    box.control("POST", "/pause")
    warden = warden_at(user_server.host.state / "tenants/default/sockets" / box.id)
    os.kill(warden, signal.SIGSTOP)
    try:
        with dial(user_server) as peer:
            peer.sendall(f"POST /sandboxes/{box.id}/connect HTTP/1.1\r\nHost: x\r\n"
                         f"X-API-Key: {user_server.key}\r\n\r\n".encode())
            until(has_unread_order)
            user_server.kill()
    finally:
        os.kill(warden, signal.SIGCONT)
    until(lambda: record_of(box)["state"] == "running")
    user_server.start()
    until(lambda: record_of(box)["state"] == "paused")


def test_input_that_nobody_takes_is_bounded_and_keeps_no_process(user_server):
    box = user_server.create()
    stream = box.start("sleep 600")
    process = {"process": next(stream)["event"]["start"]}
    body = json.dumps(process | {"input": {"stdin": base64.b64encode(bytes(3 << 20)).decode()}})
    earlier = children_of(user_server)
    senders = [user_server.connect() for _ in range(4)]
    for sender in senders:
        sender.request("POST", "/process.Process/SendInput", body,
                       box.headers | {"Content-Type": "application/json"})
    ready, _, _ = select.select([sender.sock for sender in senders], [], [], 30)
    assert ready[0].recv(100).startswith(b"HTTP/1.1 429 ")
    for sender in senders:
        sender.close()
    until(lambda: children_of(user_server) <= earlier)


def test_a_guest_leaves_no_doubt_where_its_answer_ends(user_server):
    answers = r'''
            "/empty": b"HTTP/1.1 103 Soon\r\nContent-Length: 9\r\n\r\n"
                      b"HTTP/1.1 204 None\r\nContent-Length: 9\r\n\r\n",
            "/junk":'''
    box = host_guest(user_server.create(), GUEST.replace('"/junk":', answers))
    for version, statuses in ("1.1", [b"103", b"204"]), ("1.0", [b"204"]):
        with dial(user_server) as peer:
            peer.sendall(f"GET /empty HTTP/{version}\r\nHost: {name_of(box)}\r\n"
                         "Connection: close\r\n\r\n".encode())
            got = peer.makefile("rb").read()
        assert re.findall(rb"HTTP/1.1 (\d+)", got) == statuses and b"Content-Length" not in got


def test_a_visitor_learns_nothing_of_the_tenant(user_server):
    policy = "gate: [{tool: port.publish, match: {port: 8000}, then: deny, reason: private}]"
    box = host_guest(user_server.create(user_server.make_tenant("private", policy=policy)))
    assert b"private" not in visit(box, "/", status=403).content
    user_server.host.cordon("tenant", "set", "private", "--rate", "1")
    said = until(lambda: (answer := visit(box, "/", status=None)).status == 429 and answer.content)
    assert b"private" not in said


def test_a_visitor_does_not_reach_the_broker(user_server):
    key = user_server.make_tenant("brokered", policy="network: {mode: restricted}")
    box = user_server.create(key)
    listeners = re.findall(r":(\w{4}) \w+:0000 0A", box.run("cat /proc/net/tcp*"))
    assert listeners
    for port in listeners:
        visit(box, "/", port=int(port, 16), status=502)
