"""For the tests of the calls that the landlock tier refuses, or has its mediator perform.

Cordon runs as in a container, without pidfd_getfd. Every server, file and process that a call is
aimed at is the test's own. `beside` is the same user outside the sandbox, for whom the call works.
"""

import ast
import select
import subprocess
import textwrap
from contextlib import contextmanager
from pathlib import Path

import pytest

import test_landlock
from driver import allowing, status_of
from host import PATIENCE, open_host
from test_landlock import TIER, contain
from upstreams import TOKEN

forbid = test_landlock.forbid
CALLER = Path(__file__).with_name("caller.py").read_text()


class Caller:
    def __init__(self, host, *command):
        self.host = host
        self.process = host.start(*command, "python3", "-Sc", CALLER, stdin=subprocess.PIPE)

    def begin(self, script):
        print(ascii(textwrap.dedent(script)), file=self.process.stdin, flush=True)

    def answer(self):
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], "it is silent"
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return ast.literal_eval(line)

    def __call__(self, script):
        self.begin(script)
        return self.answer()

    def shell(self, script):
        return self(f"shell({script!r})")

    def mediator(self):
        guest = self("os.getppid()")
        return int(status_of(guest)["PPid"])

    def finish(self):
        return self.process.communicate(timeout=PATIENCE)[1]


def start(host, *flags):
    return Caller(host, host.program, "run", *TIER, *flags, "--")


@contextmanager
def furnished(forbid, as_root):
    """Beside the workspace lie `shown`, which the sandbox can read, and `closed`."""
    with open_host(as_root) as host:
        host.shown = host.write(host.top / "shown/file", "text").parent
        host.closed = host.write(host.top / "closed/file", "text").parent
        yield contain(host, forbid)


@pytest.fixture(scope="module")
def task(forbid, authority, recorder, tcp):
    with furnished(forbid, as_root=False) as host:
        host.env.update(SSL_CERT_FILE=str(authority.file), REAL=TOKEN)
        secrets = {"KEY": {"from": "env:REAL", "hosts": ["api.test"]}}
        rules = allowing(host, "api.test", "git.test", "tcp.test:7", secrets=secrets)
        task = start(host, *rules, "--workspace", "direct", "--read", host.shown)
        yield task
        task.finish()


@pytest.fixture(scope="module")
def beside(task):
    return Caller(task.host)


@pytest.fixture(scope="module")
def sibling(task):
    sibling = start(task.host, "--workspace", "none")
    yield sibling
    sibling.finish()


@pytest.fixture
def person(forbid):
    with furnished(forbid, as_root=False) as host:
        yield host
