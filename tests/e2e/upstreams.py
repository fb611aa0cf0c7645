"""The world outside the sandbox: real servers on loopback, each started when a test first asks.

Every name is loopback, so a rule for one needs `private: true`. The `host`, `root` and `user` of a
test that uses a server with TLS trust the test authority, through SSL_CERT_FILE.
"""

import base64
import io
import json
import os
import re
import shutil
import socket
import socketserver
import tarfile
import tempfile
import time
import zipfile
from pathlib import Path

import pytest

from host import PATIENCE, Host, remove_tree
from servers.certificates import Authority
from servers.recorder import Listener, Recorder

SERVERS = Path(__file__).resolve().parent / "servers"

# Each stands for the names below it as well. Any other name does not exist.
ADDRESSES = {
    "api.test": "127.0.0.2",
    "other.test": "127.0.0.3",
    "ipv6.test": "::1",
    "wrong-name.test": "127.0.0.4",
    "expired.test": "127.0.0.5",
    "untrusted.test": "127.0.0.6",
    "web.test": "127.0.0.7",
    "git.test": "127.0.0.8",
    "registry.test": "127.0.0.9",
    "websocket.test": "127.0.0.10",
    "grpc.test": "127.0.0.11",
    "ssh.test": "127.0.0.12",
    "postgres.test": "127.0.0.13",
    "tcp.test": "127.0.0.14",
    "proxy.test": "127.0.0.15",
    "dns.test": "127.0.0.253",  # as `run` has it in /etc/resolv.conf
}

# What every server that wants a password or a token accepts, from the user "tester".
TOKEN = "real-" + "7f3a9c1e5b2d48069e1c"
BASIC = "Basic " + base64.b64encode(f"tester:{TOKEN}".encode()).decode()

# No account has this number, and it is not that of the person in the tests.
OPERATOR_ID = 61235


class Operator(Host):
    """Whoever runs the servers. Never root, which some refuse and others treat differently."""

    def __init__(self, top):
        ids = (OPERATOR_ID,) * 2 if os.geteuid() == 0 else (os.geteuid(), os.getegid())
        super().__init__(top, *ids)
        for folder in top, self.home, self.workspace:
            folder.chmod(0o755)
        self.env["PATH"] += ":/usr/sbin:/sbin"

        # sshd and PostgreSQL want an account. The PID namespace ends a server's children with it.
        passwd = self.write("passwd", f"tester:x:{self.uid}:{self.gid}::{self.home}:/bin/sh\n")
        self.wrapper = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", passwd, "/etc/passwd",
                        "--unshare-pid", "--proc", "/proc", "--die-with-parent"]

    def serve(self, name, port, *command):
        """Starts a server and waits until it listens. Returns the file that takes its output."""
        log = self.write(f"{name}-{port}.log", "")
        with log.open("a") as output:
            process = self.start(*self.wrapper, *command, stdout=output, stderr=output)
        deadline = time.monotonic() + PATIENCE
        while process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex((ADDRESSES[name], port)) == 0:
                    return log
            time.sleep(0.01)
        pytest.fail(f"{name} did not start: {log.read_text()}")

    def serve_script(self, name, script, authority):
        copy = self.write(script, (SERVERS / script).read_text())
        self.serve(name, 443, "/usr/bin/python3", copy, ADDRESSES[name], authority.issue(name))

    def serve_nginx(self, name, authority, locations):
        """HTTP/1.1 on port 80, and both that and HTTP/2 on 443. Returns the root folder."""
        root = self.mkdir(name)
        certificate = authority.issue(name, f"*.{name}", ADDRESSES[name])
        kinds = "client_body", "proxy", "fastcgi", "scgi", "uwsgi"
        spools = " ".join(f"{kind}_temp_path {root}.spool;" for kind in kinds)
        configuration = self.write(f"{name}.conf", f"""
            daemon off; master_process off; pid {root}.pid; error_log stderr; events {{}}
            http {{
                {spools} access_log off; client_max_body_size 0;
                include /etc/nginx/mime.types;
                server {{
                    listen {ADDRESSES[name]}:80; listen {ADDRESSES[name]}:443 ssl http2;
                    ssl_certificate {certificate}; ssl_certificate_key {certificate};
                    ssl_protocols TLSv1.2 TLSv1.3;
                    root {root};
                    {locations}
                }}
            }}""")
        self.serve(name, 443, "nginx", "-c", configuration)
        return root


@pytest.fixture(scope="session")
def operator():
    operator = Operator(Path(tempfile.mkdtemp(prefix="cordon-servers-", dir="/tmp")))
    yield operator
    operator.close()
    remove_tree(operator.top)


class Log:
    """What a server has logged since this was made."""

    def __init__(self, path, pattern):
        self.path = path
        self.pattern = pattern
        self.start = path.stat().st_size

    def entries(self):
        return re.findall(self.pattern, self.path.read_bytes()[self.start:].decode())


@pytest.fixture(scope="session")
def dnsmasq(operator):
    records = []
    for name, address in ADDRESSES.items():
        # With the first alone, a query of another type would say that the name does not exist.
        records += f"--address=/{name}/{address}", f"--host-record={name},{address}"
    options = "--no-daemon --conf-file=/dev/null --no-resolv --no-hosts --local=/#/ --log-queries"
    options += " --user=tester"
    listen = "--bind-interfaces", f"--listen-address={ADDRESSES['dns.test']}"
    log = "--log-facility=-"
    return operator.serve("dns.test", 53, "dnsmasq", *options.split(), *listen, log, *records)


@pytest.fixture
def dns(dnsmasq):
    """entries() are the names that were looked up during the test, once for each query."""
    return Log(dnsmasq, r"query\[[^]]*\] (\S+) from")


@pytest.fixture(scope="session")
def authority(operator, dnsmasq):
    return Authority(operator, "test-authority")


@pytest.fixture(scope="session")
def recorder(operator, authority):
    recorder = Recorder()
    for name in "api.test", "other.test":
        recorder.listen(ADDRESSES[name], authority.issue(name, f"*.{name}", ADDRESSES[name]))
    flawed = {
        "wrong-name.test": authority.issue("somebody-else.test"),
        "expired.test": authority.issue("expired.test", days_left=-1),
        "untrusted.test": Authority(operator, "stranger").issue("untrusted.test"),
    }
    for name, certificate in flawed.items():
        recorder.listen(ADDRESSES[name], certificate)
    return recorder


@pytest.fixture
def api(recorder):
    """servers/recorder.py, with only this test's requests, on ports 80 and 443.

    It is api.test and other.test, and also wrong-name.test, expired.test and untrusted.test, whose
    certificates are that.
    """
    recorder.reset()
    return recorder


@pytest.fixture(scope="session")
def ipv6(recorder, authority):
    """`api` is ipv6.test too, which has no other address than ::1."""
    if not Path("/proc/net/if_inet6").exists() or not Path("/proc/net/if_inet6").read_text():
        pytest.skip("this machine has no IPv6")
    recorder.listen("::1", authority.issue("ipv6.test", "::1"))


@pytest.fixture(scope="session")
def web(operator, authority, recorder):
    """nginx as web.test. /files/ is the folder returned, with gzip and PUT; the rest is `api`."""
    root = operator.serve_nginx("web.test", authority, f"""
        location /files/ {{ gzip on; gzip_types *; dav_methods PUT DELETE; dav_access all:r; }}
        location / {{
            proxy_pass http://{ADDRESSES["api.test"]};
            proxy_http_version 1.1; proxy_buffering off; proxy_request_buffering off;
            proxy_buffer_size 64k; proxy_buffers 4 64k; client_body_buffer_size 1m;
            proxy_set_header Host $http_host;
            proxy_set_header X-Protocol $server_protocol;
        }}""")
    return operator.mkdir(root / "files")


class Repositories:
    def __init__(self, operator, root):
        self.operator = operator
        self.root = root

    def create(self):
        """Returns the URL of a new repository, whose `main` has one commit with a README."""
        folder = self.root / f"{len(os.listdir(self.root))}.git"
        self.operator.outside(f"""
            git init -q -b main {folder}; cd {folder}; echo hello > README; git add README
            git config user.name Tester; git config user.email tester@example.com
            git commit -qm first; git config core.bare true""")
        return f"https://git.test/{folder.name}"

    def git(self, url, *arguments):
        """Runs git in that repository, on the server."""
        folder = self.root / url.rpartition("/")[2] / ".git"
        return self.operator.execute("git", *arguments, cwd=folder).stdout.strip()


@pytest.fixture(scope="session")
def git_server(operator, authority):
    """git's HTTP backend as git.test, which wants Basic credentials for everything."""
    backend = f"{ADDRESSES['git.test']}:9000"
    operator.serve("git.test", 9000, "fcgiwrap", "-s", f"tcp:{backend}")
    passwords = operator.write("passwords", f"tester:{{PLAIN}}{TOKEN}\n")
    return Repositories(operator, operator.serve_nginx("git.test", authority, f"""
        auth_basic git; auth_basic_user_file {passwords};
        location / {{
            fastcgi_pass {backend}; include /etc/nginx/fastcgi_params;
            fastcgi_param SCRIPT_FILENAME /usr/lib/git-core/git-http-backend;
            fastcgi_param GIT_PROJECT_ROOT $document_root; fastcgi_param GIT_HTTP_EXPORT_ALL 1;
            fastcgi_param PATH_INFO $uri;
        }}"""))


def npm_package(manifest):
    files = {"package.json": json.dumps(manifest), "index.js": "module.exports = 'hello from npm'"}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def wheel():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("greeting.py", "TEXT = 'hello from pip'\n")
        about = "greeting-1.0.dist-info"
        archive.writestr(f"{about}/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0")
        archive.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{about}/RECORD", "")
    return packed.getvalue()


@pytest.fixture(scope="session")
def registry(operator, authority):
    """registry.test: @corp/greeting in /npm/ for a bearer token, greeting in /simple/ for Basic."""
    root = operator.serve_nginx("registry.test", authority, f"""
        gzip on; gzip_types *; gzip_min_length 1;
        location /npm/ {{ if ($http_authorization != "Bearer {TOKEN}") {{ return 401; }} }}
        location /simple/ {{ if ($http_authorization != "{BASIC}") {{ return 401; }} }}""")

    manifest = {"name": "@corp/greeting", "version": "1.0.0"}
    version = {**manifest, "dist": {"tarball": "https://registry.test/npm/greeting.tgz"}}
    listing = {**manifest, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    operator.write(root / "npm/@corp/greeting", json.dumps(listing))
    operator.write(root / "npm/greeting.tgz", npm_package(manifest))

    name = "greeting-1.0-py3-none-any.whl"
    operator.write(root / "simple/greeting" / name, wheel())
    operator.write(root / "simple/greeting/index.html", f'<!DOCTYPE html><a href="{name}">1.0</a>')


@pytest.fixture(scope="session")
def websocket(operator, authority):
    """servers/websocket_server.py as websocket.test, on ports 80 and 443."""
    operator.serve_script("websocket.test", "websocket_server.py", authority)


@pytest.fixture(scope="session")
def grpc(operator, authority):
    """servers/grpc_server.py as grpc.test, on ports 80 and 443."""
    operator.serve_script("grpc.test", "grpc_server.py", authority)


@pytest.fixture(scope="session")
def sshd(operator, dnsmasq):
    """tester@ssh.test. Returns the text of a client's files: `key` and `known_hosts`."""
    for key in "host-key", "client-key":
        operator.execute(*operator.wrapper, "ssh-keygen", "-t", "ed25519", "-N", "", "-f", key)
    configuration = operator.write("sshd.conf", f"""
        ListenAddress {ADDRESSES["ssh.test"]}
        HostKey {operator.workspace}/host-key
        AuthorizedKeysFile {operator.workspace}/client-key.pub
        KexAlgorithms curve25519-sha256
        StrictModes no
        PidFile none\n""")
    operator.serve("ssh.test", 22, "/usr/sbin/sshd", "-D", "-e", "-f", configuration)
    known_hosts = "ssh.test " + operator.read("host-key.pub")
    return {"key": operator.read("client-key"), "known_hosts": known_hosts}


@pytest.fixture(scope="session")
def postgres(operator, authority):
    """postgres.test:5432, with or without TLS. Its user is "tester", its database "postgres"."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    operator.execute(*operator.wrapper, programs / "initdb", "--no-sync", "--auth=scram-sha-256",
                     "--pwfile", operator.write("password", TOKEN), "database")
    operator.write("database/pg_hba.conf", "host all all 127.0.0.0/8 scram-sha-256\n")
    certificate = authority.issue("postgres.test")
    settings = "--ssl=on", f"--ssl_cert_file={certificate}", f"--ssl_key_file={certificate}"
    # Neither kind of shared memory outlives a server that is killed.
    command = "bwrap", "--dev-bind", "/", "/", "--unshare-ipc", "--tmpfs", "/dev/shm"
    address = ADDRESSES["postgres.test"]
    operator.serve("postgres.test", 5432, *command, programs / "postgres", "-D", "database",
                   "-F", "-k", "", "-h", address, *settings)
    operator.outside(f"until pg_isready -q -U tester -h {address}; do sleep 0.05; done")


class Echo(socketserver.StreamRequestHandler):
    def handle(self):
        shutil.copyfileobj(self.connection.makefile("rb", 0), self.wfile)


class Greeter(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"hello\n")
        self.wfile.write(b"%d bytes\n" % len(self.rfile.read()))


@pytest.fixture(scope="session")
def tcp(dnsmasq):
    """tcp.test:7 echoes. Port 25 says "hello", and counts what it got once the client is done."""
    Listener(ADDRESSES["tcp.test"], 7, Echo)
    Listener(ADDRESSES["tcp.test"], 25, Greeter)


@pytest.fixture(scope="session")
def tinyproxy(operator, dnsmasq):
    lines = "Port 3128", f"Listen {ADDRESSES['proxy.test']}", f"BasicAuth tester {TOKEN}", ""
    configuration = operator.write("tinyproxy.conf", "\n".join(lines))
    return operator.serve("proxy.test", 3128, "tinyproxy", "-d", "-c", configuration)


@pytest.fixture
def proxy(tinyproxy):
    """A company's proxy at `url`. entries() are the method and target of this test's requests."""
    log = Log(tinyproxy, r"Request \(file descriptor \d+\): (\S+ \S+)")
    log.url = f"http://tester:{TOKEN}@proxy.test:3128"
    return log


class Route:
    """One of the broker's two ways to a server. On both, $TOKEN inside is good for TOKEN.

    Passed through, it is the real value. Intercepted, it is a placeholder.
    """

    def __init__(self, is_intercepted):
        self.is_intercepted = is_intercepted
        self.echoed = "*" * len(TOKEN) if is_intercepted else TOKEN

    def flags(self, host, *names, rule=(), secret=(), network=(), **others):
        """The keywords add to each allow rule, the secret, `network` and the policy itself."""
        host.env["TOKEN"] = TOKEN
        rules = [{"host": name, "private": True, **dict(rule)} for name in names]
        policy = {"network": {"allow": rules, **dict(network)}, **others}
        if self.is_intercepted:
            policy["secrets"] = {"TOKEN": {"from": "env:TOKEN", "hosts": names, **dict(secret)}}
        else:
            policy["env"] = {"pass": ["TOKEN"]}
        return host.policy(json.dumps(policy))


PASSED = Route(is_intercepted=False)
INTERCEPTED = Route(is_intercepted=True)


@pytest.fixture(params=[PASSED, INTERCEPTED], ids=["passed", "intercepted"])
def route(request):
    return request.param
