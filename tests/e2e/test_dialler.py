"""cordon-dialler, with this test as its owner, against servers that are not Cordon's; and nginx."""

import asyncio
import base64
import hashlib
import json
import os
import re
import socket
import ssl
import struct
import threading
import time
from errno import EACCES, EPROTO
from http import HTTPStatus
from pathlib import Path

import pytest
import websockets
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from websockets.utils import accept_key

from checkout import SOURCE
from host import PATIENCE
from servers.certificates import Authority
from serving import until

# As in src/link/dialling.h.
ORDER, RENEW, CONNECTED, TROUBLED, REFUSED = range(1, 6)


class FarSide:
    """Gives the `answers` in turn, and then upgrades. It echoes in fragments, between pings."""

    def __init__(self, certificate):
        self.answers, self.requests, self.times, self.changes = [], [], [], {}
        self.loop = asyncio.new_event_loop()
        self.tls = tls = None
        if certificate:
            self.tls = tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate)
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{listener.getsockname()[1]}/link"
        self.thread = threading.Thread(target=self.loop.run_until_complete,
                                       args=[self.serve(listener, tls)])
        self.end = self.loop.create_future()
        self.thread.start()

    async def serve(self, listener, tls):
        async with websockets.serve(self.echo, sock=listener, ssl=tls, process_request=self.answer,
                                    close_timeout=0):
            await self.end

    async def answer(self, path, headers):
        self.requests.append(headers)
        self.times.append(time.monotonic())
        if self.changes:
            fields = {"Upgrade": "websocket", "Connection": "Upgrade",
                      "Sec-WebSocket-Accept": accept_key(headers["Sec-WebSocket-Key"])}
            return HTTPStatus.SWITCHING_PROTOCOLS, fields | self.changes, b""
        return self.answers.pop(0) if self.answers else None

    async def echo(self, websocket):
        await websocket.send(b"first")
        await (await websocket.ping(b"there?"))
        self.websocket = websocket
        async for message in websocket:
            await websocket.send([message[:1], message[1:]])

    def refuse(self, status, message, **headers):
        body = json.dumps({"code": status, "message": message}) if message else "<html>"
        self.answers.append((HTTPStatus(status), headers, body.encode()))

    def close(self):
        self.loop.call_soon_threadsafe(self.end.set_result, None)
        self.thread.join()
        self.loop.close()


class Owner:
    def __init__(self, host, url, key="the-key", authorities=None, pin=None, env={}):
        self.socket, theirs = socket.socketpair()
        self.socket.settimeout(PATIENCE)
        program = Path(host.program).parents[1] / "libexec/cordon/cordon-dialler"
        with theirs:
            self.process = host.start(program, stdin=theirs, env=env)
        fields = url, key, authorities, pin, '{"room": 3}'
        texts = [field.encode() + b"\0" if field else b"" for field in fields]
        self.send(ORDER, b"".join(struct.pack(">I", bool(text)) + text for text in texts))

    def send(self, kind, payload):
        self.socket.sendall(struct.pack(">4I", len(payload), kind, 0, 0) + payload)

    def hear(self, wanted):
        """Returns the socket, or the text."""
        header, fds, _, _ = socket.recv_fds(self.socket, 16, 1)
        size, kind, _, self.number = struct.unpack(">4I", header)
        text = self.socket.recv(size).decode() if size else ""
        assert kind == wanted, text
        return socket.socket(fileno=fds[0]) if fds else text

    def final_refusal(self):
        text = self.hear(REFUSED)
        assert self.process.wait(PATIENCE) == 1
        return text


@pytest.fixture
def far_side():
    made = []
    yield lambda certificate=None: made.append(FarSide(certificate)) or made[-1]
    for server in made:
        server.close()


@pytest.fixture(scope="module")
def certificate(authority):
    return authority.issue("127.0.0.1")


def pin_of(path):
    key = x509.load_pem_x509_certificate(path.read_bytes()).public_key()
    digest = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo))
    return base64.b64encode(digest.digest()).decode()


def test_bytes_cross_a_proxy_and_tls_and_the_dialler_ends_with_its_owner(
        host, far_side, certificate, proxy):
    far = far_side(certificate)
    owner = Owner(host, far.url, env={"HTTPS_PROXY": proxy.url})
    sent = os.urandom(3 << 20)
    with owner.hear(CONNECTED) as link:
        threading.Thread(target=link.sendall, args=[sent]).start()
        assert link.makefile("rb").read(len(sent) + 5) == b"first" + sent
        status = Path(f"/proc/{owner.process.pid}/status").read_text()
        owner.socket.close()

    assert owner.process.wait(PATIENCE) == 0
    assert "NoNewPrivs:\t1" in status and "CapPrm:\t0000000000000000" in status
    assert proxy.entries() == [f"CONNECT {far.url.split('/')[2]}"]
    assert far.requests[0]["Authorization"] == "Bearer the-key"
    assert json.loads(base64.b64decode(far.requests[0]["Cordon-Greeting"])) == {"room": 3}


def test_a_close_is_echoed_and_the_dialler_sends_one_when_it_leaves(user, far_side):
    far = far_side()
    owner = Owner(user, far.url)

    def echoed(link):
        link.sendall(b"ab")
        assert link.makefile("rb").read(7) == b"firstab"
        return far.websocket

    with owner.hear(CONNECTED) as link:
        websocket = echoed(link)
        far.loop.call_soon_threadsafe(websocket.transport.write, b"\x88\x02\x0f\xa1")
        until(lambda: websocket.close_code == 4001)
    assert "was closed" in owner.hear(TROUBLED)

    with owner.hear(CONNECTED) as link:
        websocket = echoed(link)
    until(lambda: websocket.close_code == 1001)


@pytest.mark.parametrize("change", [
    {"Upgrade": "h2c"}, {"Connection": "keep-alive"}, {"Sec-WebSocket-Protocol": "chat"},
    {"Sec-WebSocket-Extensions": "permessage-deflate"},
], ids=lambda change: next(iter(change)))
def test_an_upgrade_to_something_else_is_no_link(user, far_side, change):
    far = far_side()
    far.changes = change
    assert "answered 101, and not as Cordon does" in Owner(user, far.url).final_refusal()


def test_no_key_goes_to_a_server_whose_certificate_is_not_trusted(
        user, far_side, authority, certificate):
    far = far_side(certificate)
    other = authority.issue("somebody-else.test")
    misnamed, expired = far_side(other), far_side(authority.issue("x", "127.0.0.1", days_left=-1))
    stranger = Authority(user, "stranger").file.read_text()
    owners = [
        Owner(user, far.url, env={"SSL_CERT_FILE": ""}),
        Owner(user, far.url, authorities=stranger),
        Owner(user, far.url, pin=pin_of(authority.file)),
        Owner(user, misnamed.url),
        Owner(user, expired.url),
    ]

    refusals = [owner.final_refusal() for owner in owners]
    assert all("is not trusted" in refusal for refusal in refusals)
    assert ["--ca FILE" in refusal for refusal in refusals[:3]] == [True, False, False]
    assert far.requests == misnamed.requests == expired.requests == []

    Owner(user, misnamed.url, pin=pin_of(other)).hear(CONNECTED).close()
    Owner(user, far.url, authorities=authority.file.read_text(),
          env={"SSL_CERT_FILE": ""}).hear(CONNECTED).close()


def test_plain_http_is_for_loopback_and_passes_no_proxy(user, far_side, proxy):
    assert "only for a loopback" in Owner(user, "http://api.test/link").final_refusal()
    assert "https://" in Owner(user, "api.test:443").final_refusal()

    far = far_side()
    assert "no key has" in Owner(user, far.url, key="a\r\nX: y").final_refusal()
    Owner(user, far.url, env={"ALL_PROXY": proxy.url}).hear(CONNECTED).close()
    assert proxy.entries() == []


@pytest.mark.parametrize("status, message, shown, number", [
    (401, "the key \x1b[2Jis revoked", r"401: the key \x1b[2Jis revoked", EACCES),
    (426, "the versions do not match", "426: the versions do not match", EPROTO),
    (302, None, "302, and not as Cordon does", 0),
])
def test_a_final_refusal_is_told_once_and_not_tried_again(
        user, far_side, status, message, shown, number):
    far = far_side()
    far.refuse(status, message, Location=far.url)
    owner = Owner(user, far.url)

    assert shown in owner.final_refusal()
    assert (owner.number, len(far.requests)) == (number, 1)


def test_trouble_is_told_once_and_tried_again_after_growing_pauses(user, far_side):
    far = far_side()
    far.refuse(503, "it is full")
    far.refuse(503, "it is full", **{"Retry-After": "1"})
    owner = Owner(user, far.url)
    assert "503: it is full" in owner.hear(TROUBLED)
    owner.send(RENEW, b"the-next-key")

    # A proxy's own refusal is not final, once the URL has proved right.
    with owner.hear(CONNECTED):
        far.refuse(404, None)
    assert "is down" in owner.hear(TROUBLED)
    assert "404" in owner.hear(TROUBLED)
    owner.hear(CONNECTED).close()

    pauses = [later - earlier for earlier, later in zip(far.times, far.times[1:])]
    assert all(pause >= least for pause, least in zip(pauses, [0.05, 1.1, 0.2, 0.4], strict=True))
    assert far.requests[-1]["Authorization"] == "Bearer the-next-key"


def test_only_cordons_own_refusal_ends_a_link_that_has_worked(
        user, far_side, authority, certificate):
    far = far_side(certificate)
    portal = authority.issue("portal.test")
    owner = Owner(user, far.url)
    with owner.hear(CONNECTED):
        far.tls.load_cert_chain(portal)
        far.refuse(403, None)
        far.refuse(401, "the key was revoked")

    assert "is down" in owner.hear(TROUBLED)
    assert "is not trusted" in owner.hear(TROUBLED) and len(far.requests) == 1
    far.tls.load_cert_chain(certificate)
    assert "403, and not as Cordon does" in owner.hear(TROUBLED)
    assert "was revoked" in owner.final_refusal()


def test_a_worker_connects_through_nginx_as_the_manual_sets_it_up(user_server, operator, authority):
    [location] = re.findall(r"(?s)```nginx\n(.*?)```", (SOURCE / "docs/link.md").read_text())
    operator.serve_nginx("tcp.test", authority, location.replace("7433", str(user_server.port)))
    host = user_server.host
    host.cordon("environment", "set", "lab", "--tenant", "default")
    key = host.cordon("key", "create", "--environment", "lab").stdout.strip()
    command = "worker", "--server", "https://tcp.test", "--ca", authority.file

    refused = host.cordon(*command, "--isolation", "namespace", status=None,
                          env={"CORDON_WORKER_KEY": key[:-4] + "nope"})
    assert "tcp.test answered 401: " in refused.stderr

    worker = host.start(host.program, *command, "--isolation", "namespace",
                        env={"CORDON_WORKER_KEY": key})
    until(lambda: [one["state"] for one in host.records("worker", "list")] == ["connected"])
    worker.terminate()
    assert worker.wait(PATIENCE) == 0


def test_the_accepting_end_says_what_is_wrong_with_an_upgrade(user_server):
    good = {
        "Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "A" * 22 + "==", "Cordon-Link-Version": "1",
        "Cordon-Release": "9.9.9", "Authorization": "Bearer nothing", "Cordon-Greeting": "e30=",
    }
    release = user_server.host.cordon("--version").stdout.split()[-1]

    def refusal(status, changes):
        return user_server.request("GET", "/cordon/v1/berth", headers=good | changes, key=None,
                                   status=status).json["message"]

    assert "key" in refusal(401, {})
    assert "a proxy must pass that on" in refusal(400, {"Upgrade": "h2c"})
    assert "an upgrade to a WebSocket" in refusal(400, {"Sec-WebSocket-Key": "a2V5"})
    old = user_server.request("GET", "/cordon/v1/berth", key=None, status=400,
                              headers=good | {"Sec-WebSocket-Version": "8"})
    assert old.headers["Sec-WebSocket-Version"] == "13"
    assert "greeting" in refusal(400, {"Cordon-Greeting": "W10="})
    assert "greeting" in refusal(400, {"Cordon-Greeting": "ICAg" * 1400 + "e30="})
    assert re.search(rf"9\.9\.9, with link version 7, .* {release}, with link version 1;",
                     refusal(426, {"Cordon-Link-Version": "7"}))
