"""What HTTP and TLS require of an intermediary, seen byte for byte from both of its sides."""

import re
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from driver import Sandbox, allowing, rule
from host import PATIENCE
from upstreams import ADDRESSES

NAME = "tcp.test"
HOST = b"Host: tcp.test"
EMPTY = b"HTTP/1.1 204 No Content", b"Date: then"


def message(*lines):
    return b"\r\n".join([*lines, b"", b""])


class Relay:
    """An intercepted host. The test plays both the client inside and the server outside."""

    def __init__(self, user, authority, listener):
        self.listener = listener
        self.port = listener.getsockname()[1]
        self.certificate = authority.issue(NAME)
        methods = ["GET", "OPTIONS"]
        self.sandbox = Sandbox(user, *allowing(user, rule(f"{NAME}:{self.port}", methods=methods)))

    def send(self, *request):
        """The server has not even accepted yet, so the client's handshake cannot wait for it."""
        number = self.sandbox.connect(NAME, self.port, NAME)
        self.sandbox.send(number, message(*request))
        return number

    @contextmanager
    def accept(self, certificate=None):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
        context.load_cert_chain(certificate or self.certificate)
        with self.listener.accept()[0] as peer:
            peer.settimeout(PATIENCE)
            with context.wrap_socket(peer, True, suppress_ragged_eofs=False) as server:
                yield server

    def exchange(self, request, response, content=b""):
        """Returns the lines that each side got. The server must be sent TLS's closing alert."""
        number = self.send(*request)
        with self.accept() as server:
            heard = server.recv(65536)
            if heard:
                server.sendall(message(*response) + content)
                assert server.recv(1) == b""
        return heard.strip().split(b"\r\n"), self.sandbox.receive(number).strip().split(b"\r\n")


@pytest.fixture
def relay(user, authority, dnsmasq):
    with socket.create_server((ADDRESSES[NAME], 0)) as listener:
        listener.settimeout(PATIENCE)
        yield Relay(user, authority, listener)


def test_what_is_for_one_hop_goes_no_further(relay):
    heard, answer = relay.exchange(
        [b"GET / HTTP/1.1", HOST, b"Connection: x-a, Host, TE, close", b"X-A: 1", b"X-B: 2",
         b"TE: gzip, trailers"],
        [b"HTTP/1.1 200 OK", b"Date: then", b"Connection: X-C", b"X-C: 3",
         b"Transfer-Encoding: chunked"], message(b"0", b"x-c: 4", b"X-D: 5"))
    assert heard == [b"GET / HTTP/1.1", HOST, b"X-B: 2", b"TE: trailers", b"Connection: TE, close"]
    assert answer == [b"HTTP/1.1 200 OK", b"Date: then", b"Transfer-Encoding: chunked",
                      b"Connection: close", b"", b"0", b"X-D: 5"]

    heard, answer = relay.exchange(
        [b"GET / HTTP/1.0", HOST, b"Connection: Upgrade", b"Upgrade: websocket"],
        [b"HTTP/1.0 204 No Content", b"Content-Length: 5"])
    assert heard == [b"GET / HTTP/1.1", HOST, b"Connection: close"]
    assert re.fullmatch(rb"HTTP/1.1 204 No Content,Date: .* GMT,Connection: close",
                        b",".join(answer))

    heard, _ = relay.exchange(
        [b"OPTIONS https://tcp.test HTTP/1.1", HOST, b"Max-Forwards: 1", b"Connection: close"],
        EMPTY)
    assert heard == [b"OPTIONS * HTTP/1.1", HOST, b"Max-Forwards: 0", b"Connection: close"]

    offer = [b"GET / HTTP/1.1", HOST, b"Connection: Upgrade, close", b"Upgrade: websocket"]
    _, answer = relay.exchange(offer, [b"HTTP/1.1 426 No", b"Upgrade: x", b"Content-Length: 0"])
    assert answer[-2:] == [b"Upgrade: x", b"Connection: Upgrade, close"]
    _, answer = relay.exchange(offer, [b"HTTP/1.1 101 Go", b"Connection: Upgrade", b"Upgrade: h2c"])
    assert answer[0].startswith(b"HTTP/1.1 502 ")


def test_what_must_not_be_forwarded_gets_its_own_status(relay):
    cases = [
        (b"400", b"GET / HTTP/1.1"),
        (b"400", b"GET / HTTP/1.1", HOST, HOST),
        (b"400", b"GET / HTTP/1.1", b"Host: a b"),
        (b"403", b"OPTIONS * HTTP/1.1", HOST, b"Max-Forwards: 0"),
        (b"414", b"GET /" + b"a" * 65536 + b" HTTP/1.1", HOST),
    ]
    for status, *request in cases:
        heard, answer = relay.exchange([*request, b"Connection: close"], EMPTY)
        assert heard == [b""] and answer[0].split()[1] == status, answer
        assert any(line.startswith(b"Date: ") for line in answer)


def test_an_early_request_waits_for_the_servers_certificate(relay, authority):
    number = relay.send(b"GET /early HTTP/1.1", HOST)
    with pytest.raises(OSError), relay.accept(authority.issue("other.test")):
        pytest.fail("the broker finished the handshake")
    assert relay.sandbox.receive(number).startswith(b"HTTP/1.1 502 ")

    # It is still delivered if the command has ended by then.
    relay.sandbox.close(relay.send(b"GET /early HTTP/1.1", HOST))
    with ThreadPoolExecutor() as pool:
        ending = pool.submit(relay.sandbox.finish)
        with pytest.raises(TimeoutError):
            ending.result(0.2)
        with relay.accept() as server:
            assert server.recv(65536).startswith(b"GET /early ")
        ending.result()
