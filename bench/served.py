"""What a sandbox costs over HTTP, against a start of bubblewrap, and files against nginx."""

import json
import os
import re
import socket
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator, Optional, Union

from boundary import BUBBLEWRAP
from timing import PAUSE, Figure, Sampler, Size, Tally, compare, series, shell, time_once

PORT, NGINX_PORT = 7433, 7434
LIVE, STREAMS = 500, 100
FILE_SIZE = 512 << 20

NGINX = f"""
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
    client_body_temp_path spool; proxy_temp_path spool; fastcgi_temp_path spool;
    scgi_temp_path spool; uwsgi_temp_path spool;
    access_log off; sendfile on; client_max_body_size 0;
    server {{ listen 127.0.0.1:{NGINX_PORT}; root .; dav_methods PUT; }}
}}
"""


class Client:
    """One connection. Python's own HTTP client would take as long as what is measured."""

    def __init__(self, key: str, connection: Optional[socket.socket] = None) -> None:
        self.key = key
        self.socket = connection or socket.create_connection(("127.0.0.1", PORT))
        self.arrived = b""

    def send(self, line: str, fields: str, body: bytes = b"") -> None:
        head = f"{line} HTTP/1.1\r\nHost: x\r\n{fields}Content-Length: {len(body)}\r\n\r\n"
        self.arrived = b""
        self.socket.sendall(head.encode() + body)

    def read_until(self, mark: bytes) -> None:
        while mark not in self.arrived:
            if b'"code":' in self.arrived or not (piece := self.socket.recv(65536)):
                sys.exit(f"bench: the server answered: {self.arrived[-1000:]!r}")
            self.arrived += piece

    def create(self, environment: str = "") -> dict[str, str]:
        body = b'{"templateID": "base", "timeout": 3600}'
        if environment:
            body = body[:-1] + b', "metadata": {"cordon.environment": "%s"}}' % environment.encode()
        self.send("POST /v2/sandboxes", f"X-API-Key: {self.key}\r\n", body)
        self.read_until(b'"domain":')
        self.read_until(b"}")
        box: dict[str, str] = json.loads(self.arrived.partition(b"\r\n\r\n")[2])
        return box

    def start(self, box: dict[str, str], program: str, *arguments: str) -> None:
        """Returns at the first output."""
        message = json.dumps({"process": {"cmd": program, "args": arguments}}).encode()
        fields = "".join(f"{field}\r\n" for field in fields_for(box))
        fields += "Content-Type: application/connect+json\r\n"
        self.send("POST /process.Process/Start", fields,
                  struct.pack(">BI", 0, len(message)) + message)
        self.read_until(b'"stdout"')

    def finish(self) -> None:
        self.read_until(b'"exitCode":0')
        self.read_until(b"\r\n0\r\n\r\n")

    def kill(self, box: dict[str, str]) -> None:
        self.send(f"DELETE /sandboxes/{box['sandboxID']}", f"X-API-Key: {self.key}\r\n")
        self.read_until(b"HTTP/1.1 204")


def fields_for(box: dict[str, str]) -> list[str]:
    return [f"E2b-Sandbox-Id: {box['sandboxID']}", f"X-Access-Token: {box['envdAccessToken']}"]


@contextmanager
def server(tenant: str, settings: str = "") -> Iterator[tuple[Client, int]]:
    """Gives a client of a new tenant, and the server's process."""
    os.chdir(Path.home())
    shell(f"cordon tenant set {tenant} --rate 100000 --sandboxes 1000 {settings} 2>/dev/null")
    made = subprocess.check_output(["cordon", "key", "create", tenant, "--json"])
    with subprocess.Popen(["cordon", "serve"], stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as process:
        try:
            assert process.stdout and process.stdout.readline()
            yield Client(json.loads(made)["key"]), process.pid
        finally:
            process.terminate()
            process.wait()
            shell(f"cordon tenant rm {tenant} 2>/dev/null")


def lives(client: Client, runs: int, counts_kill: bool, pause: float) -> Sampler:
    def live() -> float:
        time.sleep(pause)
        start = time.perf_counter()
        box = client.create()
        client.start(box, "/bin/echo", "hello")
        first_output = time.perf_counter()
        client.finish()
        client.kill(box)
        return (time.perf_counter() if counts_kill else first_output) - start

    def sample() -> list[float]:
        times = [live() for _ in range(runs)]
        # The server removes these and refills its pool meanwhile, which must not slow the peer.
        time.sleep(8 * PAUSE)
        return times

    return sample


def measure_serve() -> Iterator[Figure]:
    with server("cold") as (client, _):
        yield compare("Served: create, first output and kill", 1.5, 10,
                      lives(client, 20, True, 0), series(BUBBLEWRAP, 20))
    with server("warm", "--pool 20") as (client, _):
        time.sleep(2)
        yield compare("Served from a pool: create to first output", 0.5, 10,
                      lives(client, 10, False, 0), series(BUBBLEWRAP, 10))


def measure_crowd() -> Iterator[Tally]:
    """Any error ends the measure. Each stream goes on until all have begun."""
    with server("crowd") as (client, _):
        boxes = [client.create() for _ in range(LIVE)]
        for box in boxes:
            client.start(box, "/bin/echo", "hello")
            client.finish()
        running = subprocess.check_output(["cordon", "tenant", "do", "crowd", "ls", "--json"])
        yield Tally("Served sandboxes at once", LIVE, running.count(b'"running"'))

        script = "echo begun; read go; head -c 1000000 /dev/zero"
        streams = [Client(client.key) for _ in range(STREAMS)]
        for stream, box in zip(streams, boxes):
            stream.start(box, "/bin/sh", "-c", script)
        with ThreadPoolExecutor(STREAMS) as pool:
            ends = [pool.submit(stream.finish) for stream in streams]
            for stream, box in zip(streams, boxes):
                pid = re.findall(rb'"pid":(\d+)', stream.arrived)[0]
                fields = "".join(f"{field}\r\n" for field in fields_for(box))
                client.send("POST /process.Process/CloseStdin",
                            fields + "Content-Type: application/json\r\n",
                            b'{"process": {"pid": %s}}' % pid)
                client.read_until(b"\r\n\r\n{}")
            whole = sum(end.exception() is None for end in ends)
        yield Tally("Streams at once, without an error", STREAMS, whole)


def peak_of_connection(server_pid: int, *transfers: list[str]) -> int:
    """One curl makes them all on one connection, and then waits while its process is looked at."""
    waiting = ["-s", "-T", "-", "file:///dev/null"]
    words = [word for transfer in transfers for word in [*transfer[1:], "--next"]]
    children = Path(f"/proc/{server_pid}/task/{server_pid}/children")
    earlier = set(children.read_text().split())
    with subprocess.Popen(["curl", *words, "-w", "%{stderr}done\\n", "-so", "/dev/null",
                           f"http://127.0.0.1:{PORT}/health", "--next", *waiting],
                          stdin=subprocess.PIPE, stderr=subprocess.PIPE) as curl:
        assert curl.stderr and curl.stderr.readline() == b"done\n"
        [pid] = set(children.read_text().split()) - earlier
        status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024


def measure_transfer() -> Iterator[Union[Figure, Size]]:
    with server("transfer") as (client, pid):
        shell(f"head -c {FILE_SIZE} /dev/urandom >source; sync")
        Path("nginx.conf").write_text(NGINX)
        curl = ["curl", "-sS", "--fail", "-o", "/dev/null"]
        ours = [*curl, f"http://127.0.0.1:{PORT}/files?path=large"]
        ours += [word for field in fields_for(client.create()) for word in ("-H", field)]
        upload = [*ours, "-X", "POST", "-T", "source"]
        upload += ["-H", "Content-Type: application/octet-stream"]
        theirs = [*curl, f"http://127.0.0.1:{NGINX_PORT}/large"]
        nginx = subprocess.Popen(["/usr/sbin/nginx", "-p", ".", "-c", "nginx.conf", "-e", "stderr"])
        try:
            time_once(upload)
            yield compare("Served upload of 512 MiB", 2, 5, series(upload, 1),
                          series([*theirs, "-T", "source"], 1))
            yield compare("Served download of 512 MiB", 2, 5, series(ours, 1), series(theirs, 1))
            peak = peak_of_connection(pid, upload, ours)
            yield Size("Memory of their connection", 64 << 20, peak)
        finally:
            nginx.terminate()
            nginx.wait()
