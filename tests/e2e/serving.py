"""A running `cordon serve`, and ways to call it: plain HTTP, and E2B's own clients."""

import base64
import http.client
import json
import os
import re
import struct
import subprocess
import time
from contextlib import contextmanager

import pytest

from checkout import BUILD
from host import PATIENCE, open_host

MODULES = BUILD / "e2b-clients/node_modules"

# To optimize fetch's WebAssembly parser costs more than a short script's own work.
NODE = "node", "--liftoff-only"


def until(condition):
    """Returns what the function gives, once that is true."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.02)
    return value


def require_clients():
    if not MODULES.exists():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"there is no {MODULES}; `make test` fetches it with npm")


class Answer:
    def __init__(self, response):
        self.status = response.status
        self.headers = response.headers
        self.content = response.read()

    @property
    def json(self):
        return json.loads(self.content)


class Stream:
    """The messages of a Connect stream. Afterwards `last` is its closing frame, if one came."""

    def __init__(self, connection):
        self.connection = connection
        self.response = connection.getresponse()
        self.last = None
        assert self.response.status == 200, self.response.read()

    def __iter__(self):
        return self

    def __next__(self):
        flags, size = struct.unpack(">BI", self.response.read(5))
        message = json.loads(self.response.read(size))
        if flags == 2:
            self.last = message
            self.close()
            raise StopIteration
        return message

    def close(self):
        self.response.close()
        self.connection.close()


class Box:
    """One sandbox, as the holder of its token reaches it."""

    def __init__(self, server, record, key):
        self.server = server
        self.record = record
        self.key = key
        self.id = record["sandboxID"]
        self.headers = {"E2b-Sandbox-Id": self.id, "E2b-Sandbox-Port": "49983",
                        "X-Access-Token": record["envdAccessToken"]}

    def control(self, method, action="", body=None, **options):
        path = f"/sandboxes/{self.id}{action}"
        return self.server.request(method, path, body, key=self.key, **options)

    def request(self, method, path, body=None, headers={}, **options):
        return self.server.request(method, path, body, self.headers | headers, key=None, **options)

    def rpc(self, name, body, **options):
        return self.request("POST", f"/{name}", body, **options).json

    def stream(self, name, body, headers={}):
        message = json.dumps(body).encode()
        headers = self.headers | {"Content-Type": "application/connect+json"} | headers
        connection = self.server.connect()
        connection.request("POST", f"/{name}", struct.pack(">BI", 0, len(message)) + message,
                           headers)
        return Stream(connection)

    def start(self, script, headers={}, **fields):
        process = {"cmd": "/bin/sh", "args": ["-c", script]}
        return self.stream("process.Process/Start", {"process": process, **fields}, headers)

    def run(self, script, status=0, user=None):
        """Returns what a line of shell writes to both of its outputs."""
        name = base64.b64encode(f"{user}:".encode()).decode()
        stream = self.start(script, {"Authorization": f"Basic {name}"} if user else {}, stdin=False)
        events = [message["event"] for message in stream]
        assert stream.last == {}, stream.last
        text = output_of(events).decode()
        assert status in (None, events[-1]["end"]["exitCode"]), (events[-1], text)
        return text


def output_of(events):
    pieces = [piece for event in events for piece in event.get("data", {}).values()]
    return b"".join(map(base64.b64decode, pieces))


class Server:
    """`key` runs sandboxes for the tenant "default", and `admin_key` watches over them."""

    address = "127.0.0.1"

    def __init__(self, host, *flags):
        self.host = host
        self.flags = flags
        self.log = host.top / "server.log"
        self.port = 0
        self.variables = {}
        self.start()
        self.key = self.variables.get("E2B_API_KEY")
        self.admin_key = "".join(re.findall(r"e2b_\w+", self.log.read_text()))

    def start(self):
        place = f"{self.address}:{self.port}"
        command = self.host.program, "serve", "--listen", place, *self.flags
        with self.log.open("a") as log:
            self.process = self.host.start(*command, stderr=log)
        for line in self.process.stdout:
            name, value = line.removeprefix("export ").strip().split("=", 1)
            self.variables[name] = value
            if name == "E2B_DOMAIN":
                break
        assert self.variables, self.log.read_text()
        self.url = self.variables["E2B_API_URL"]
        self.port = int(self.url.rsplit(":", 1)[1])

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def close(self):
        self.kill()
        for directory in self.host.state.glob("tenants/*"):
            names = [path.name for path in directory.glob("sockets/*")]
            if names:
                self.host.cordon("stop", *names, env={"CORDON_HOME": str(directory)}, status=None)

    def cordon(self, *arguments, tenant="default", **options):
        """Runs a command on what a tenant has."""
        return self.host.cordon("tenant", "do", tenant, *arguments, **options)

    def records(self, *arguments, tenant="default"):
        return self.host.records("tenant", "do", tenant, *arguments)

    def make_key(self, tenant, *flags):
        return self.host.cordon("key", "create", tenant, *flags).stdout.strip()

    def make_tenant(self, name, *flags, policy=None):
        """Returns a key that runs its sandboxes."""
        self.host.cordon("tenant", "set", name, *flags, *self.host.policy(policy) if policy else ())
        return self.make_key(name)

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def request(self, method, path, body=None, headers={}, key="", status=range(200, 300)):
        """A dict is sent as JSON. A `key` of None sends none. Any `status` will do for None."""
        if key is not None:
            headers = {"X-API-Key": key or self.key} | headers
        if isinstance(body, dict):
            body, headers = json.dumps(body), {"Content-Type": "application/json"} | headers
        connection = self.connect()
        connection.request(method, path, body, headers)
        answer = Answer(connection.getresponse())
        connection.close()
        wanted = [status] if isinstance(status, int) else status
        assert wanted is None or answer.status in wanted, (answer.status, answer.content)
        return answer

    def create(self, key="", **fields):
        body = {"templateID": "base", **fields}
        return Box(self, self.request("POST", "/v2/sandboxes", body, key=key, status=201).json, key)

    def node(self, *arguments, key=None, status=0, env={}, **options):
        """Runs node with the variables that the server printed, as whoever can read the build."""
        require_clients()
        variables = {"PATH": os.environ["PATH"], "NODE_PATH": str(MODULES), **self.variables,
                     "HOME": str(self.host.top), "NO_UPDATE_NOTIFIER": "1",
                     "OPENAI_AGENTS_DISABLE_TRACING": "1", "E2B_API_KEY": key or self.key, **env}
        done = subprocess.run([*NODE, *arguments], env=variables, capture_output=True, text=True,
                              timeout=2 * PATIENCE, **{"cwd": self.host.top, **options})
        assert done.returncode == status, done.stdout + done.stderr + self.log.read_text()
        return done.stdout

    def script(self, code, package="e2b", **options):
        """Runs the body of an async function that has `assert`, `sdk` and its `Sandbox`.

        It fails unless that returns, though OpenAI's SDK swallows rejections that nobody handles.
        """
        return self.node("-e", f"""
            process.exitCode = 1;
            process.on("unhandledRejection", (error) => {{
                console.error(error);
                process.exit(1);
            }});
            const assert = require("assert/strict"), sdk = require("{package}"), {{Sandbox}} = sdk;
            (async () => {{ {code} }})().then(() => process.exit(0));""", **options)


@contextmanager
def serving(as_root, *flags, kind=Server):
    """A server on a machine of its own."""
    with open_host(as_root) as host:
        server = kind(host, *flags)
        try:
            yield server
        finally:
            server.close()


@pytest.fixture(scope="module", params=["root", "user"])
def server(request):
    """One for a whole file, once as root and once as an ordinary user."""
    with serving(request.param == "root") as server:
        yield server


@pytest.fixture(scope="module")
def user_server():
    with serving(as_root=False) as server:
        yield server


@pytest.fixture
def box(server):
    made = server.create()
    yield made
    made.control("DELETE", status=None)
