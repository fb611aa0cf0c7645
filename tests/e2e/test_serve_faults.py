"""The server under bad requests, slow clients and its own death."""

import http.client
import socket
import ssl
import struct
import threading
import time
from email.utils import parsedate_to_datetime

import pytest

from serving import output_of, serving, until


def exchange(server, sent):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as peer:
        peer.sendall(sent)
        return peer.makefile("rb").read()


def post(server, fields, body=b""):
    head = f"POST /v2/sandboxes HTTP/1.1\r\nHost: x\r\nX-API-Key: {server.key}\r\n"
    return f"{head}{fields}\r\n\r\n".encode() + body


def test_malformed_and_oversized_requests_get_their_status(user_server):
    def sized(body):
        return post(user_server, f"Connection: close\r\nContent-Length: {len(body)}", body)

    chunked = "Transfer-Encoding: chunked"
    for sent, status in [
        (b"junk\r\n\r\n", 400),
        (b"GET /health HTTP/1.1\nHost: x\n\n", 400),
        (b"GET /health HTTP/1.1\r\n\r\n", 400),
        (b"GET /health HTTP/1.1\r\nHost: a\r\nHost: b\r\n\r\n", 400),
        (b"GET HTTP://x:1/health?a HTTP/1.0\r\nHost: X:1\r\n\r\n", 204),
        (b"GET https://x?a HTTP/1.0\r\nHost: x\r\n\r\n", 302),
        (b"GET http://y/health HTTP/1.1\r\nHost: x\r\n\r\n", 400),
        (b"GET http://y@x/health HTTP/1.1\r\nHost: x\r\n\r\n", 400),
        (b"GET http://y@x/health HTTP/1.1\r\nHost: y@x\r\n\r\n", 400),
        (b"GET http://x/health HTTP/1.0\r\n\r\n", 204),
        (b"GET /health HTTP/1.0\r\nHost: [::1]:80\r\n\r\n", 204),
        (b"GET /health HTTP/1.0\r\nHost: x:80/y\r\n\r\n", 400),
        (b"GET /" + b"x" * 70000 + b" HTTP/1.0\r\n\r\n", 414),
        (b"GET ftp://x/health HTTP/1.1\r\nHost: x\r\n\r\n", 400),
        (b"GET /health HTTP/1.0\r\n\r\n", 204),
        (b"GET /nothing/\x7e%ff HTTP/1.0\r\n\r\n", 501),
        (b"PUT /v2/sandboxes HTTP/1.0\r\n\r\n", 405),
        (b"GET /v2/sandboxes HTTP/1.0\r\n\r\n", 401),
        (post(user_server, "Long: " + "x" * 70000), 431),
        (post(user_server, "\r\n".join(f"F{number}: x" for number in range(300))), 431),
        (post(user_server, f"{chunked}\r\nContent-Length: 2", b"{}"), 400),
        (post(user_server, chunked, b"zz\r\n"), 400),
        (post(user_server, "Content-Length: 99999999999"), 413),
        (post(user_server, chunked, b"900000\r\n" + bytes(0x900000)), 413),
        (sized(b"[]"), 400),
        (sized(b'{"templateID": "\xff"}'), 400),
        (sized(b'{"a":' * 100000), 400),
    ]:
        assert exchange(user_server, sent).startswith(b"HTTP/1.1 %d " % status), sent[:200]
    assert "signal" not in user_server.log.read_text()


def test_a_body_that_nobody_read_is_not_taken_for_a_request(user_server):
    inner = b"GET /health HTTP/1.1\r\nHost: x\r\n\r\n"
    outer = b"POST /nothing HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % len(inner)
    answers = exchange(user_server, outer + inner + b"GET /v2/sandboxes HTTP/1.0\r\n\r\n")
    assert b" 501 " in answers and b" 401 " in answers and b" 204 " not in answers


def test_a_stream_needs_one_plain_frame(user_server):
    box = user_server.create()
    headers = {"Content-Type": "application/connect+json"}
    for body in b"", struct.pack(">BI", 1, 2) + b"{}", struct.pack(">BI", 0, 9) + b"{}":
        answer = box.request("POST", "/process.Process/Start", body, headers)
        assert answer.content[0] == 2 and b"invalid_argument" in answer.content
    box.request("POST", "/process.Process/List", b"", {"Content-Type": "application/proto"},
                status=415)
    box.request("POST", "/process.Process/Start", b"",
                {"Content-Type": "application/connect+proto"}, status=415)
    box.request("POST", "/process.Process/List", b"{}", {"Content-Type": "Application/JSON; a=b"})


def test_answers_have_the_fields_that_http_requires(user_server):
    refusal = user_server.request("GET", "/v2/sandboxes", key=None, status=401)
    assert refusal.headers["WWW-Authenticate"] == "Bearer"
    assert abs(parsedate_to_datetime(refusal.headers["Date"]).timestamp() - time.time()) < 600
    user_server.request("GET", "/v2/sandboxes", None,
                        {"Authorization": f"bearer {user_server.key}"}, key=None)
    allowed = user_server.request("PUT", "/templates/tags", status=405).headers["Allow"]
    assert sorted(allowed.split(", ")) == ["DELETE", "GET", "HEAD", "PATCH", "POST"]


def test_a_log_that_cannot_be_written_is_not_blamed_on_the_client(user_server):
    def alter(statement):
        script = "import sqlite3, sys; sqlite3.connect(sys.argv[1], 60).execute(sys.argv[2])"
        database = user_server.host.state / "tenants/default/cordon.db"
        user_server.host.execute("python3", "-Ic", script, database, statement)

    box = user_server.create()
    alter("CREATE TRIGGER jam BEFORE INSERT ON audit BEGIN SELECT RAISE(FAIL, 'jammed'); END")
    stream = box.start("touch ~/ran")
    events = list(stream)
    alter("DROP TRIGGER jam")
    assert (events, stream.last["error"]["code"]) == ([], "internal")
    assert box.run("ls ~/ran", status=2)


def test_a_slow_head_is_cut_off_and_holds_up_nobody(user_server):
    with socket.create_connection(("127.0.0.1", user_server.port), timeout=60) as slow:
        slow.sendall(b"GET /health HTTP/1.1\r\n")
        assert user_server.create().run("echo served") == "served\n"
        assert slow.makefile("rb").read().startswith(b"HTTP/1.1 408 ")


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_sandboxes_and_their_commands_outlive_the_server(server, box, ending):
    paused = server.create()
    paused.control("POST", "/pause")
    stream = box.start("read word; echo $word")
    process = {"process": next(stream)["event"]["start"]}
    getattr(server.process, ending)()
    assert server.process.wait() == (0 if ending == "terminate" else -9)
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        next(stream)

    server.start()
    assert paused.control("GET").json["state"] == "paused"
    stream = box.stream("process.Process/Connect", process)
    box.rpc("process.Process/SendInput", process | {"input": {"stdin": "aGkK"}})
    assert output_of(message["event"] for message in stream) == b"hi\n"
    paused.control("DELETE")


def test_a_sandbox_that_was_stopped_comes_back_with_its_files(server, box):
    box.run("echo kept >~/file")
    server.cordon("stop", box.id)
    assert box.run("cat ~/file") == "kept\n"


def test_a_server_killed_amid_creations_loses_none_and_leaves_none():
    with serving(as_root=False) as server:
        made = []

        def create_until_it_fails():
            try:
                while True:
                    made.append(server.create().id)
            except (OSError, http.client.HTTPException):
                pass

        clients = [threading.Thread(target=create_until_it_fails) for _ in range(3)]
        for client in clients:
            client.start()
        until(lambda: len(made) >= 4)
        server.kill()
        for client in clients:
            client.join()

        server.start()
        listed = {one["sandboxID"] for one in server.request("GET", "/v2/sandboxes").json}
        assert listed >= set(made)
        until(lambda: {record["name"] for record in server.records("ls")} == listed)


def test_it_serves_tls(user):
    user.outside("openssl req -x509 -newkey ed25519 -nodes -subj /CN=x -keyout key -out chain "
                 "-addext subjectAltName=IP:127.0.0.1")
    flags = "--tls-cert", user.workspace / "chain", "--tls-key", user.workspace / "key"
    with serving(False, *flags) as server:
        assert server.url.startswith("https://")
        context = ssl.create_default_context(cafile=user.workspace / "chain")
        server.connect = lambda: http.client.HTTPSConnection("127.0.0.1", server.port,
                                                             context=context)
        assert len(server.create().run("head -c 3000000 /dev/zero")) == 3000000
        with pytest.raises(ConnectionError):
            plain = http.client.HTTPConnection("127.0.0.1", server.port)
            plain.request("GET", "/health")
            plain.getresponse()


def test_it_takes_connections_only_from_where_it_is_told():
    def is_served(source):
        connection = http.client.HTTPConnection("127.0.0.1", server.port, 60, (source, 0))
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 204
        except ConnectionError:
            return False

    with serving(False, "--allow-from", "127.0.0.0/24", "--deny-from", "127.0.0.9") as server:
        assert [is_served(f"127.0.{end}") for end in ("0.8", "0.9", "1.8")] == [True, False, False]


@pytest.mark.parametrize("flags, words", [
    ("--listen 7433", "--listen takes"),
    ("--listen example.com:80", "--listen takes"),
    ("--domain a/b", "--domain takes"),
    ("--allow-from example.com", "--allow-from takes"),
    ("--deny-from 10.0.0.5/8", "--deny-from takes"),
    ("--tls-key key", "needs --tls-cert"),
    ("--tls-cert absent", "No such file"),
])
def test_a_wrong_option_is_named(user, flags, words):
    assert words in user.cordon("serve", *flags.split(), status=2).stderr


def test_it_listens_on_loopback_and_says_when_that_is_taken(user):
    with socket.create_server(("127.0.0.1", 7433)):
        assert "127.0.0.1:7433: Address already in use" in user.cordon("serve", status=1).stderr
