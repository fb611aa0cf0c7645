"""Streams, large bodies, other protocols and a company's proxy all work through the broker."""

import hashlib
import re
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from host import PATIENCE
from sanitizers import IS_SANITIZED
from upstreams import INTERCEPTED, PASSED, TOKEN

BEARER = f"Bearer {TOKEN}"
CURL = 'curl -sS --fail-with-body -H "Authorization: Bearer $TOKEN"'
MIB = 1 << 20
GIB = 1 << 30

both_versions = pytest.mark.parametrize("server", ["api.test", "web.test"], ids=["h1", "h2"])


def test_tcp_carries_any_bytes_both_ways_at_once(host, tcp):
    code = """
import os, socket, threading
sent = os.urandom(16 << 20)
peer = socket.create_connection(("tcp.test", 7))
threading.Thread(target=lambda: (peer.sendall(sent), peer.shutdown(socket.SHUT_WR))).start()
print(peer.makefile("rb").read() == sent)
"""
    assert host.python(code, *PASSED.flags(host, "tcp.test:7")).stdout == "True\n"


def test_a_server_can_speak_first_and_answer_after_the_clients_end(user, tcp):
    code = """
import socket
peer = socket.create_connection(("tcp.test", 25))
lines = peer.makefile()
print(lines.readline(), end="")
peer.sendall(b"12345")
peer.shutdown(socket.SHUT_WR)
print(lines.read(), end="")
"""
    assert user.python(code, *PASSED.flags(user, "tcp.test:25")).stdout == "hello\n5 bytes\n"


@both_versions
def test_answers_of_every_framing_share_a_connection(user, api, web, route, server):
    queries = "chunk=1", "status=204", "text=a", "status=304", "gzip=always&chunk=2", "close=1"
    urls = " ".join(f"'https://{server}/?{query}'" for query in queries)
    script = f"{CURL} --compressed -w '%{{http_code}} %{{num_connects}},' {urls}"
    answers = user.inside(script, *route.flags(user, server)).stdout.split(",")
    assert answers == ["ok\n200 1", "204 0", "a200 0", "304 0", "ok\n200 0", "ok\n200 0", ""]


def test_http2_carries_many_requests_at_once(user, api, web, route):
    script = f"""
        {CURL} --parallel --no-progress-meter -w '%{{num_connects}}\n' -o 'part-#1' \
            'https://web.test/bytes?size=[300000-300039]' | sort | uniq -c
        cat part-* | wc -c
    """
    done = user.inside(script, *route.flags(user, "web.test"))
    assert done.stdout.split() == ["39", "0", "1", "1", str(sum(range(300000, 300040)))]
    assert [request.headers["Authorization"] for request in api.requests] == [BEARER] * 40


def test_a_client_carries_on_when_the_server_drops_an_idle_connection(user, api, route):
    def answer_and_drop(handler):
        handler.reply(b"ok\n")
        handler.close_connection = True

    api.routes["/"] = answer_and_drop
    done = user.inside(f"{CURL} 'https://api.test/?[1-20]'", *route.flags(user, "api.test"))
    assert done.stdout == "ok\n" * 20


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_a_client_carries_on_when_the_server_retires_a_connection(user, web, operator, version):
    """nginx does that after 1,000 requests."""
    operator.write(web / "dot", ".")
    script = f"{CURL} {version} 'https://web.test/files/dot?[1-1100]'"
    assert user.inside(script, *INTERCEPTED.flags(user, "web.test")).stdout == "." * 1100


@pytest.mark.parametrize("options", ["--http1.1", "--http1.1 -H Expect:", "--http2"])
def test_an_answer_that_comes_before_the_uploads_end_arrives(user, registry, route, options):
    script = f"""
        truncate -s 64M /tmp/zeros
        curl -sS {options} -T /tmp/zeros -o /dev/null -w '%{{http_code}}' https://registry.test/npm/
    """
    assert user.inside(script, *route.flags(user, "registry.test")).stdout == "401"


def test_an_early_error_arrives_though_its_body_lags(user, api, web):
    def refuse_slowly(handler):
        handler.wfile.write(b"HTTP/1.1 401 No\r\nContent-Length: 2\r\n\r\n")
        time.sleep(0.3)
        handler.wfile.write(b"no")
        handler.close_connection = True

    api.early_routes["/upload"] = refuse_slowly
    script = "truncate -s 1G /tmp/zeros; curl -sS --http2 -T /tmp/zeros https://web.test/upload"
    assert user.inside(script, *INTERCEPTED.flags(user, "web.test")).stdout == "no"


@both_versions
def test_each_event_arrives_before_the_next_is_sent(user, api, web, route, server):
    script = f"""
        {CURL} --no-buffer --compressed --max-time 20 https://{server}/events |
            while read -r event && read -r blank; do
                echo "$event"; curl -sS -o /dev/null https://{server}/next
            done
    """
    events = user.inside(script, *route.flags(user, server)).stdout.splitlines()
    assert events == [f"data: {number} Bearer {route.echoed}" for number in range(3)]


def peak_memory_of_broker(process):
    """In bytes, of the broker among the descendants of `process`, and not of its keeper."""
    family = [str(process.pid)]
    for pid in family:
        status = Path("/proc", pid, "status").read_text()
        if status.startswith("Name:\tcordon-broker\n") and "NoNewPrivs:\t1" in status:
            return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) << 10
        for children in Path("/proc", pid, "task").glob("*/children"):
            family += children.read_text().split()
    pytest.fail("no broker is running")


@pytest.mark.parametrize(
    "route, server, size",
    [
        pytest.param(INTERCEPTED, "api.test", 2 * GIB + 1, id="h1"),
        pytest.param(INTERCEPTED, "web.test", 128 * MIB, id="h2"),
        pytest.param(PASSED, "api.test", 128 * MIB, id="passed"),
    ],
)
def test_a_huge_body_passes_each_way_in_bounded_memory(user, api, web, route, server, size):
    """Each receiver starts late, so the broker has to hold the sender back."""
    script = f"""
        {CURL} 'https://{server}/bytes?size={size}' | (sleep 0.5; wc -c)
        truncate -s {size} /tmp/zeros
        {CURL} -H Expect: -T /tmp/zeros 'https://{server}/sink?wait=0.5'
        cat
    """
    command = user.program, "run", *route.flags(user, server), "--timeout", "5m", "--"
    process = user.start(*command, "sh", "-ec", script, stdin=subprocess.PIPE, stderr=None)

    assert [process.stdout.readline() for _ in "ab"] == [f"{size}\n"] * 2

    # ASan holds 16 MiB of freed memory back, and has its shadow besides.
    assert peak_memory_of_broker(process) < (80 if IS_SANITIZED else 48) * MIB


def converse(user, route, scheme, body):
    """Runs `body` with a WebSocket `peer`, and returns the lines that it prints."""
    code = f"""
import asyncio, os, websockets
async def main():
    headers = {{"Authorization": "Bearer " + os.environ["TOKEN"]}}
    peer = await websockets.connect("{scheme}://websocket.test", extra_headers=headers,
                                    max_size=None)
    async def ask(message):
        await peer.send(message)
        return await asyncio.wait_for(peer.recv(), 20)
{body}
    await peer.close()
asyncio.run(main())
"""
    flags = route.flags(user, "websocket.test", secret={"plaintext": True})
    return user.python(code, *flags).stdout.splitlines()


@pytest.mark.parametrize("scheme", ["ws", "wss"])
def test_websocket_frames_of_every_kind_pass(user, websocket, route, scheme):
    lines = converse(user, route, scheme, """
    print(await ask("caf\u00e9"), repr(await ask("")), await ask(["frag", "men", "ted"]))
    messages = [os.urandom(size) for size in (125, 126, 65535, 65536, 3 << 20)]
    print([await ask(message) for message in messages] == messages)
    await asyncio.wait_for(await peer.ping(), 20)
    print(await ask("ping"))
    await peer.send("close")
    await peer.wait_closed()
    print(peer.close_code, peer.close_reason)
""")
    assert lines == ["caf\u00e9 '' fragmented", "True", "pong", "4000 as asked"]


@pytest.mark.parametrize("verb", ["header", "fragments"])
def test_a_websocket_echoes_no_secret(user, websocket, route, verb):
    lines = converse(user, route, "wss", f"    print(await ask('{verb} Authorization'))")
    assert lines == [f"Bearer {route.echoed}"]


def test_a_websocket_message_that_ends_as_a_secret_begins_is_not_held(user, websocket):
    assert converse(user, INTERCEPTED, "wss", f"    print(await ask('{TOKEN[:4]}'))") == [TOKEN[:4]]


def call_grpc(user, route, body, is_encrypted=True):
    """Runs `body` with a gRPC `channel`, and returns the lines that it prints."""
    channel = "insecure_channel('grpc.test:80')"
    if is_encrypted:
        channel = "secure_channel('grpc.test', grpc.ssl_channel_credentials())"
    code = f"import grpc, os, queue\nchannel = grpc.{channel}\n{body}"
    flags = route.flags(user, "grpc.test", secret={"plaintext": True})
    return user.python(code, *flags).stdout.splitlines()


@pytest.mark.parametrize("is_encrypted", [True, False], ids=["tls", "plain"])
def test_grpc_unary_calls_bring_trailers_and_errors(user, grpc, route, is_encrypted):
    lines = call_grpc(user, route, """
for message in b"", os.urandom(3 << 20):
    answer, call = channel.unary_unary("/Test/Echo").with_call(message, timeout=20)
    print(answer == message, dict(call.trailing_metadata())["length"])
error = channel.unary_unary("/Test/Fail").future(b"no such thing", timeout=20)
print(error.code().name, error.details())
print(channel.unary_unary("/Test/Missing").future(b"", timeout=20).code().name)
""", is_encrypted)
    assert lines == ["True 0", f"True {3 << 20}", "NOT_FOUND no such thing", "UNIMPLEMENTED"]


def test_an_http2_server_may_greet_before_its_client(user, grpc, route):
    code = """
import socket, time, h2.connection, h2.events
peer = socket.create_connection(("grpc.test", 80))
time.sleep(0.3)
session = h2.connection.H2Connection()
session.initiate_connection()
session.send_headers(1, [(":method", "POST"), (":scheme", "http"), (":authority", "grpc.test"),
                         (":path", "/Test/Echo"), ("content-type", "application/grpc"),
                         ("te", "trailers")])
session.send_data(1, bytes(5), end_stream=True)
while not peer.sendall(session.data_to_send()) and (arrived := peer.recv(65536)):
    for event in session.receive_data(arrived):
        if isinstance(event, h2.events.TrailersReceived):
            print(dict(event.headers)[b"grpc-status"])
            raise SystemExit
"""
    flags = route.flags(user, "grpc.test", secret={"plaintext": True})
    assert user.python(code, *flags).stdout == "b'0'\n"


def test_grpc_streams_each_way_and_in_lock_step(user, grpc, route):
    lines = call_grpc(user, route, """
words = channel.unary_stream("/Test/Split")(b"one two", timeout=20)
print(next(words), next(words), words.code().name)

outbox = queue.Queue()
answers = channel.stream_stream("/Test/Shout")(iter(outbox.get, None), timeout=20)
for word in b"a", b"b":
    outbox.put(word)
    print(next(answers))
answers.cancel()
outbox.put(None)

print(channel.stream_unary("/Test/Join")(iter([b"still", b"open"]), timeout=20))
""")
    assert lines == ["b'one' b'two' OUT_OF_RANGE", "b'A'", "b'B'", "b'still open'"]


def test_grpc_metadata_carries_a_secret_that_does_not_come_back(user, grpc, route):
    lines = call_grpc(user, route, """
metadata = [("authorization", "Bearer " + os.environ["TOKEN"])]
answer, call = channel.unary_unary("/Test/Reflect").with_call(b"", 20, metadata)
headers, trailers = dict(call.initial_metadata()), dict(call.trailing_metadata())
print(headers["reflected"], answer.decode(), trailers["reflected"], trailers["digest"], sep="\\n")
""")
    assert lines == [f"Bearer {route.echoed}"] * 3 + [hashlib.sha256(BEARER.encode()).hexdigest()]


def test_a_host_with_only_an_ipv6_address_is_reached(user, api, ipv6, route):
    done = user.inside(f"{CURL} https://ipv6.test/echo", *route.flags(user, "ipv6.test"))
    assert f"Bearer {route.echoed}\n" in done.stdout
    assert (api.last.server, api.last.headers["Authorization"]) == ("::1", BEARER)


def hosts_asked_of(proxy):
    return [re.match(r"\S+ (?:http://)?([^:/]*)", entry)[1] for entry in proxy.entries()]


@pytest.mark.parametrize("scheme", ["https", "http"])
def test_the_callers_proxy_is_used_and_its_password_stays_outside(user, api, proxy, route, scheme):
    user.env.update({f"{scheme.upper()}_PROXY": proxy.url, "NO_PROXY": "localhost, .other.test"})
    flags = route.flags(user, "api.test", "www.other.test", secret={"plaintext": True})
    script = f"env | grep -i proxy || {CURL} {scheme}://api.test/ {scheme}://www.other.test/"

    assert user.inside(script, *flags).stdout == "ok\nok\n"
    assert hosts_asked_of(proxy) == ["api.test"]
    sent = [(each.headers["Authorization"], each.headers["Proxy-Authorization"])
            for each in api.requests]
    assert sent == [(BEARER, None)] * 2


def test_the_policys_proxy_and_authority_are_used(user, api, web, proxy, route):
    authority = user.env.pop("SSL_CERT_FILE")
    network = {"proxy": proxy.url, "no_proxy": ["api.test"], "ca": [authority]}
    flags = route.flags(user, "api.test", "web.test", network=network)
    script = f"{CURL} -w '%{{http_version}}\n' https://web.test/ https://api.test/"

    assert user.inside(script, *flags).stdout.split() == ["ok", "2", "ok", "1.1"]
    assert hosts_asked_of(proxy) == ["web.test"]


def test_a_server_can_speak_first_through_the_proxy(user, tcp, proxy):
    code = "import socket; print(socket.create_connection(('tcp.test', 25)).makefile().readline())"
    flags = PASSED.flags(user, "tcp.test:25", network={"proxy": proxy.url})
    assert user.python(code, *flags).stdout == "hello\n\n"
    assert proxy.entries() == ["CONNECT tcp.test:25"]


def test_a_proxys_interim_answer_and_lengths_are_passed_over(user, tcp):
    code = "import socket; print(socket.create_connection(('tcp.test', 25)).makefile().readline())"
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(PATIENCE)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        run = pool.submit(user.python, code,
                          *PASSED.flags(user, "tcp.test:25", network={"proxy": url}))
        with listener.accept()[0] as broker:
            assert broker.recv(4096).startswith(b"CONNECT tcp.test:25 ")
            broker.sendall(b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.0 200 OK\r\n"
                           b"Content-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\nhello\n")
            assert run.result().stdout == "hello\n\n"


def test_a_wrong_password_for_the_proxy_is_explained(user, api, proxy, route):
    user.env["HTTPS_PROXY"] = proxy.url.replace(TOKEN, "mistaken")
    done = user.inside(f"{CURL} https://api.test/", *route.flags(user, "api.test"), status=None)

    assert done.returncode != 0 and api.requests == []
    assert "proxy" in done.stdout + done.stderr and "mistaken" not in done.stdout + done.stderr
