"""What the broker costs, against a plain start and against HAProxy. All is on loopback."""

import base64
import ctypes
import fcntl
import os
import re
import socket
import struct
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator, Sequence

from timing import CORDON, Figure, Sampler, compare, enter_project, series, shell, time_once

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1

ADDRESSES = {"origin.test": "127.0.0.2", "http.test": "127.0.0.3", "tcp.test": "127.0.0.4"}
ORIGIN = f"{ADDRESSES['origin.test']}:443"
TOKEN = "sk-test2e7a1b8d3065e9a7c4d2f1b6083a"

ALLOWING = ["cordon", "run", "--allow", ORIGIN, "--allow", "origin.test"]
PASSED = [*ALLOWING, "--env", "TOKEN", "--"]
INTERCEPTED = [*ALLOWING, "--secret", "TOKEN@origin.test", "--"]

# The scheduler shares time by session, and a sandbox and its broker each have their own. So do the
# servers here, and the peer's client.
APART = ["setsid", "--wait"]

CURL = "curl -sS --fail --http1.1 -o /dev/null"
WRK = "wrk -t1 -c16 -d1s"

# nginx insists on the token, so a figure cannot come from a proxy that did not add it.
NGINX = f"""
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
    client_body_temp_path spool; proxy_temp_path spool; fastcgi_temp_path spool;
    scgi_temp_path spool; uwsgi_temp_path spool;
    access_log off; keepalive_requests 100000000;
    server {{
        listen {ORIGIN} ssl; ssl_protocols TLSv1.3;
        ssl_certificate server.pem; ssl_certificate_key server.pem;
        root .;
        if ($http_authorization != "Bearer {TOKEN}") {{ return 401; }}
    }}
}}
"""

HAPROXY = f"""
global
    nbthread 1
    maxconn 256
defaults
    timeout connect 10s
    timeout client 1m
    timeout server 1m
listen http
    mode http
    bind {ADDRESSES["http.test"]}:443 ssl crt server.pem
    http-request set-header Authorization "Bearer {TOKEN}"
    server origin {ORIGIN} ssl verify required ca-file authority.pem sni str(origin.test)
listen tcp
    mode tcp
    bind {ADDRESSES["tcp.test"]}:443
    server origin {ORIGIN}
"""


def isolate(top: Path) -> None:
    """Moves this process to a network with no route out, and with its own /etc/hosts."""
    libc = ctypes.CDLL(None, use_errno=True)

    def check(result: int) -> None:
        if result != 0:
            raise OSError(ctypes.get_errno(), "cannot make a private network")

    uid, gid = os.getuid(), os.getgid()
    check(libc.unshare(CLONE_NEWNET | CLONE_NEWNS | (CLONE_NEWUSER if uid != 0 else 0)))
    if uid != 0:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")

    hosts = top / "hosts"
    hosts.write_text("".join(f"{address} {name}\n" for name, address in ADDRESSES.items()))
    hosts.chmod(0o644)
    check(libc.mount(None, b"/", None, MS_REC | MS_PRIVATE, None))
    check(libc.mount(bytes(hosts), b"/etc/hosts", None, MS_BIND, None))

    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")


def make_certificates() -> None:
    """The system's authorities are trusted too, since reading them is part of the cost."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc 2>/dev/null"
    shell(f"""
        {new} -subj /CN=authority -keyout authority.key -out authority.pem
        {new} -subj /CN=origin.test -keyout server.key -out server.pem \
            -CA authority.pem -CAkey authority.key -addext basicConstraints=CA:false \
            -addext subjectAltName={",".join(f"DNS:{name}" for name in ADDRESSES)}
        cat server.key >> server.pem
        cat /etc/ssl/certs/ca-certificates.crt authority.pem > trusted.pem
    """)
    os.environ["SSL_CERT_FILE"] = os.path.abspath("trusted.pem")


def wait_for(name: str) -> None:
    for _ in range(1000):
        with socket.socket() as probe:
            if probe.connect_ex((ADDRESSES[name], 443)) == 0:
                return
        time.sleep(0.01)
    sys.exit(f"bench: {name} did not start")


@contextmanager
def servers(name: str) -> Iterator[Path]:
    """Runs nginx and HAProxy, enters a project, and gives the folder that nginx serves."""
    folder = Path.home() / f"{name}-servers"
    folder.mkdir()
    os.chdir(folder)
    os.environ["TOKEN"] = TOKEN
    make_certificates()
    Path("small").write_bytes(base64.b64encode(os.urandom(750)))
    Path("nginx.conf").write_text(NGINX)
    Path("haproxy.conf").write_text(HAPROXY)

    running = []
    try:
        for command in (["/usr/sbin/nginx", "-p", str(folder), "-c", "nginx.conf"],
                        ["/usr/sbin/haproxy", "-db", "-f", "haproxy.conf"]):
            running.append(subprocess.Popen(command, start_new_session=True))
        for server in ADDRESSES:
            wait_for(server)
        enter_project(name, 10)
        yield folder
    finally:
        for process in running:
            process.kill()
            process.wait()


def client(sandbox: Sequence[str], program: str, url: str) -> list[str]:
    return [*sandbox, "sh", "-c", f'exec {program} -H "Authorization: Bearer $TOKEN" {url}']


def output(command: Sequence[str]) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def first_request() -> list[float]:
    """What a request adds to a run, less what the same request takes with no sandbox."""
    def added(sandbox: Sequence[str]) -> float:
        request = client(sandbox, CURL, "https://origin.test/small")
        return time_once(request) - time_once(client(sandbox, "true", ""))

    return [added(INTERCEPTED) - added([]) for _ in range(5)]


def measure_connect() -> Iterator[Figure]:
    plain = [*CORDON, "true"]
    with servers("connect"):
        unused = series([*INTERCEPTED, "true"], 25)
        yield compare("start with a secret", 1.15, 12, unused, series(plain, 25))
        yield compare("added by the first request", 2, 10, first_request, series(plain, 10))


def requests(sandbox: Sequence[str], server: str) -> Sampler:
    def sample() -> list[float]:
        report = output(client(sandbox, WRK, f"https://{server}/small"))
        rate = re.search(r"Requests/sec: *([\d.]+)", report)
        if not rate or float(rate[1]) == 0 or "Non-2xx" in report or "errors" in report:
            sys.exit(f"bench: requests failed:\n{report}")
        return [10_000 / float(rate[1])]

    return sample


def download(sandbox: Sequence[str], server: str) -> Sampler:
    """From the end of the handshake, so that no start is counted."""
    def sample() -> list[float]:
        program = f"{CURL} -w '%{{time_appconnect}} %{{time_total}}'"
        start, end = output(client(sandbox, program, f"https://{server}/large")).split()
        return [float(end) - float(start)]

    return sample


def measure_mediated() -> Iterator[Figure]:
    """No byte passes through the mediator, so the two tiers should be about level."""
    mediated = [*INTERCEPTED[:2], "--isolation", "landlock", *INTERCEPTED[2:]]
    with servers("mediated"):
        sides = requests(mediated, "origin.test"), requests(INTERCEPTED, "origin.test")
        yield compare("10,000 requests, landlock to namespace", 1.25, 6, *sides)


def measure_traffic() -> Iterator[Figure]:
    """The figures are times, so a target of 0.9 of the peer's speed is a ratio of 1 / 0.9."""
    ways = ("intercepted", 1.0, INTERCEPTED, "http.test"), ("passed on", 0.9, PASSED, "tcp.test")
    with servers("traffic") as folder:
        # Text, since a search for the secret would race through zeros.
        shell(f"base64 /dev/urandom | head -c 512M > {folder}/large; sync")
        for way, speed, sandbox, peer in ways:
            for name, load, rounds in ("10,000 requests", requests, 12), ("512 MiB", download, 4):
                sides = load(sandbox, "origin.test"), load(APART, peer)
                yield compare(f"{name}, {way}", 1 / speed, rounds, *sides)
        (folder / "large").unlink()
