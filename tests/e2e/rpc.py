"""`cordon mcp`, as clients see it: one that writes its own JSON-RPC, and the real ones."""

import json
import os
import select
import subprocess

import pytest

from checkout import BUILD, output
from host import PATIENCE

MODULES = BUILD / "mcp-clients/node_modules"
TOOLS = """run job_output job_stop read_file write_file edit_file list_files diff snapshot roll_back
    export""".split()


def text_of(result, fails=False):
    [content] = result["content"]
    assert result["isError"] == fails, content["text"]
    return content["text"]


def converse(host, client, arguments, calls, **plan):
    """The client runs as whoever can read the build, and starts the server as the host's user."""
    if not MODULES.exists():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"there is no {MODULES}; `make test` fetches it with npm")
    command = [host.program, *arguments]
    if host.uid != os.geteuid():
        command[:0] = ["setpriv", f"--reuid={host.uid}", f"--regid={host.gid}", "--clear-groups"]
    server = {"command": command[0], "args": command[1:], "cwd": host.workspace, "env": host.env}
    plan = json.dumps({"server": server, "calls": calls, **plan}, default=str)

    environment = {"PATH": os.environ["PATH"], "NODE_PATH": str(MODULES)}
    environment["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
    script = f"tests/e2e/mcp_clients/{client}.js"
    return json.loads(output("node", script, plan, env=environment, timeout=PATIENCE))


class Client:
    def __init__(self, host, *flags, capabilities=(), version="2025-06-18", **options):
        self.host = host
        self.process = host.start(
            host.program, "mcp", *flags, stdin=subprocess.PIPE, text=False, **options
        )
        self.unread = b""
        self.early = []
        self.last_id = 0
        greeting = {"protocolVersion": version, "capabilities": dict(capabilities)}
        self.greeting = self.answer(self.request("initialize", greeting))["result"]
        self.send(method="notifications/initialized")
        self.name = self.greeting["instructions"].split("name is ")[1].split()[0].rstrip(".")

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def request(self, method, parameters=None):
        self.last_id += 1
        self.send(method=method, params=parameters or {}, id=self.last_id)
        return self.last_id

    def read(self):
        while b"\n" not in self.unread:
            assert select.select([self.process.stdout], [], [], PATIENCE)[0], "no answer came"
            more = os.read(self.process.stdout.fileno(), 1 << 20)
            assert more, self.process.stderr.read()
            self.unread += more
        line, self.unread = self.unread.split(b"\n", 1)
        return json.loads(line.decode())

    def expect(self, is_wanted):
        """The first such message. Others that came meanwhile stay in `early`."""
        while not any(map(is_wanted, self.early)):
            self.early.append(self.read())
        message = next(filter(is_wanted, self.early))
        self.early.remove(message)
        return message

    def answer(self, number):
        return self.expect(lambda message: "method" not in message and message.get("id") == number)

    def incoming(self, method):
        return self.expect(lambda message: message.get("method") == method)

    def ping(self):
        assert self.answer(self.request("ping"))["result"] == {}

    def begin(self, tool, **arguments):
        return self.request("tools/call", {"name": tool, "arguments": arguments})

    def finish(self, number, fails=False):
        return text_of(self.answer(number)["result"], fails)

    def call(self, tool, **arguments):
        return self.finish(self.begin(tool, **arguments))

    def refusal(self, tool, **arguments):
        return self.finish(self.begin(tool, **arguments), fails=True)

    def run(self, command, **arguments):
        return self.call("run", command=command, **arguments)

    def await_shell(self, condition):
        self.run(f"until {condition}; do sleep 0.01; done")

    def close(self):
        """Returns what the server said on standard error."""
        errors = self.process.communicate(timeout=PATIENCE)[1].decode()
        assert self.process.returncode == 0, errors
        return errors
