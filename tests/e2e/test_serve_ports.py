"""A guest's ports, by their host names."""

import asyncio
import hashlib
import json
import os
import socket

import pytest
import websockets

GUEST = r"""
import hashlib, http.server, json, os, ssl, sys

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write({
            "/close": b"HTTP/1.0 200 OK\r\n\r\nto the end",
            "/chunks": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
                       b"2\r\nin\r\n7\r\n pieces\r\n0\r\n\r\n",
            "/two": b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\none"
                    b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nforged",
            "/hop": b"HTTP/1.1 200 OK\r\nConnection: x-a, Content-Length\r\nX-A: 1\r\nX-B: 2\r\n"
                    b"Content-Length: 0\r\n\r\n",
            "/junk": b"junk\n",
            "/switch": b"HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n",
        }.get(self.path, b"HTTP/1.0 404 No\r\n\r\nthe guest's own"))

    def do_POST(self):
        digest = hashlib.sha256(self.rfile.read(int(self.headers["Content-Length"]))).hexdigest()
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        self.wfile.write(json.dumps({"digest": digest, **self.headers}).encode())

server = http.server.HTTPServer(("127.0.0.1", 8000), Handler)
if os.path.exists("both.pem"):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("both.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
print("ready", flush=True)
server.serve_forever()
"""

ECHO = """
import asyncio, websockets
async def echo(peer):
    async for message in peer:
        await peer.send(message)
async def main():
    async with websockets.serve(echo, "::1", 8000, max_size=None):
        print("ready", flush=True)
        await asyncio.Future()
asyncio.run(main())
"""


def host_guest(box, code=GUEST):
    process = {"cmd": "/usr/bin/python3", "args": ["-c", code]}
    stream = box.stream("process.Process/Start", {"process": process})
    next(stream)
    assert "stdout" in next(stream)["event"]["data"]
    stream.close()
    return box


def name_of(box, port=8000):
    return f"{port}-{box.id}.{box.record['domain']}"


def visit(box, path, body=None, headers={}, port=8000, **options):
    headers = {"Host": name_of(box, port)} | headers
    return box.server.request("POST" if body else "GET", path, body, headers, key=None, **options)


def test_requests_and_answers_of_every_framing_pass(box):
    assert "not open" in visit(box, "/", status=502).json["message"]
    host_guest(box)
    body = os.urandom(3 << 20)
    seen = visit(box, "/", body).json
    assert (seen["digest"], seen["Host"]) == (hashlib.sha256(body).hexdigest(), name_of(box))

    connection = box.server.connect()
    for path, content in ("/close", b"to the end"), ("/two", b"one"), ("/chunks", b"in pieces"):
        connection.request("GET", path, headers={"Host": name_of(box)})
        assert connection.getresponse().read() == content

    # Fields that Connection names go no further, unless they frame it or are the server's own.
    named = "x-a, Content-Length, Host, X-Forwarded-Host"
    seen = visit(box, "/", b"x", {"Connection": named, "X-A": "1", "X-B": "2"}).json
    assert [seen.get(name) for name in ("X-A", "X-B", "Content-Length")] == [None, "2", "1"]
    assert seen["Host"] == seen["X-Forwarded-Host"] == name_of(box)
    connection.request("GET", "/hop", headers={"Host": name_of(box)})
    assert connection.getresponse().getheaders() == [("X-B", "2"), ("Content-Length", "0")]

    visit(box, "/junk", status=502)
    visit(box, "/switch", status=502)
    connection = box.server.connect()
    connection.connect()
    with connection.sock as old:
        old.sendall(f"GET /switch HTTP/1.0\r\nHost: {name_of(box)}\r\n"
                    "Connection: upgrade\r\nUpgrade: x\r\n\r\n".encode())
        assert old.recv(12) == b"HTTP/1.1 502"
    opened = box.server.records("audit", "--action", "port.open")
    assert [record["target"] for record in opened] == ["8000"]

    box.control("POST", "/pause")
    visit(box, "/close", status=502)
    box.control("POST", "/connect")
    visit(box, "/close")


def test_a_websocket_passes(user_server):
    box = host_guest(user_server.create(), ECHO)

    async def converse():
        through = socket.create_connection(("127.0.0.1", user_server.port))
        peer = await websockets.connect(f"ws://{name_of(box)}/", sock=through, max_size=None)
        for message in "caf\u00e9", os.urandom(1 << 20):
            await peer.send(message)
            assert await peer.recv() == message
        box.control("DELETE")
        with pytest.raises(websockets.ConnectionClosed):
            await peer.recv()

    asyncio.run(converse())


def test_a_guests_pages_never_share_the_servers_origin(user_server):
    box = host_guest(user_server.create())
    for path in "/console", "/v2/sandboxes":
        answer = visit(box, path, headers={"X-API-Key": user_server.key}, status=404)
        assert answer.content == b"the guest's own"
        visit(box, path, headers={"X-API-Key": user_server.key}, port=49983, status=501)
    box.request("GET", "/close", headers={"E2b-Sandbox-Port": "8000"}, status=400)
    visit(box, "/health", port=49983, status=204)


def test_a_port_can_be_private_masked_and_encrypted(user_server):
    network = {"allowPublicTraffic": False, "maskRequestHost": "localhost:${PORT}",
               "httpsPorts": [8000]}
    box = user_server.create(network=network)
    box.run("openssl req -x509 -newkey ed25519 -nodes -subj /CN=x -keyout - -out - >both.pem")
    host_guest(box)
    name = "E2B-Traffic-Access-Token"
    visit(box, "/", b"x", status=403)
    visit(box, "/", b"x", {name: box.record["envdAccessToken"]}, status=403)
    seen = visit(box, "/", b"x", {name: box.record["trafficAccessToken"]}).json
    assert seen["Host"] == "localhost:8000"
    assert box.record["trafficAccessToken"] not in json.dumps(seen)


def test_the_gate_decides_which_ports_are_published(user_server):
    policy = "gate: [{tool: port.publish, match: {port: 8000}, then: deny}]"
    box = host_guest(user_server.create(user_server.make_tenant("shut", policy=policy)))
    visit(box, "/close", status=403)
    host_guest(box, GUEST.replace("8000", "8001"))
    visit(box, "/close", port=8001)


def test_a_visitor_never_reaches_a_port_of_the_host(user_server):
    port = user_server.port
    key = user_server.make_tenant("forwards", policy=f"network: {{forward: [{port}]}}")
    box = user_server.create(key)
    assert box.run(f"curl -so /dev/null -w '%{{http_code}}' localhost:{port}/health") == "204"
    assert "not the sandbox's own" in visit(box, "/health", port=port, status=403).json["message"]
