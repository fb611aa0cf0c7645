"""A server with one worker that has a network namespace of its own."""

import contextlib
import ctypes
import itertools
import json
import os
import shlex
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from forensics import named, processes_of_island, processes_of_state
from host import open_host
from servers.recorder import Handler, Listener
from serving import output_of, until
from upstreams import TOKEN
from workers import ENVIRONMENT, FleetServer

OFFICE = "10.77.0.5"  # only the worker's network has it, and these names
OFFICE_NAMES = "wiki.corp.test", "other.corp.test", "barred.corp.test", "limited.corp.test"
WORKERS_CEILING = {"network": {"deny": ["barred.corp.test", "limited.corp.test/admin"]}}
_tenants = itertools.count()


def furnish(island, recorder, authority):
    """The worker's own network gets `api` too, on its private address and on its loopback."""
    def listen():
        with open(f"/proc/{island.holder.pid}/ns/net") as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
        certificate = authority.issue(*OFFICE_NAMES)
        return [Listener(OFFICE, 80, Handler, recorder=recorder),
                Listener(OFFICE, 443, Handler, certificate, recorder=recorder),
                Listener("127.0.0.1", 8080, Handler, recorder=recorder)]

    island.inside(f"ip address add {OFFICE}/32 dev lo")
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(listen).result()


def own_etc(host):
    """A command prefix that gives the worker a hosts file and a ceiling of its own."""
    etc = host.top / "etc"
    (etc / "cordon").mkdir(parents=True)
    (etc / "cordon/policy.yaml").write_text(json.dumps(WORKERS_CEILING))
    (etc / "hosts").write_text(f"{OFFICE} {' '.join(OFFICE_NAMES)} uncertified.corp.test\n"
                               "127.0.0.1 self.corp.test\n")
    (etc / "resolv.conf").write_text(Path("/etc/resolv.conf").read_text())
    script = f'mount -t overlay -o lowerdir={etc}:/etc overlay /etc; exec "$@"'
    return "unshare", "--mount", "sh", "-ec", script, "sh"


class Site:
    """A server that has TOKEN, and one worker that offers one tier."""

    def __init__(self, stack, as_root, tier, recorder, authority):
        self.host = stack.enter_context(open_host(as_root))
        self.tier = tier
        self.authority = authority
        with self.servers_variables():
            self.server = FleetServer(self.host)
        stack.callback(self.server.close)

        self.worker = self.server.prepare_worker("--sandboxes", "8", apart=True, tier=tier)
        for listener in furnish(self.worker.island, recorder, authority):
            stack.callback(listener.server_close)
        self.worker.start(own_etc(self.host)).await_state("connected")

    def tenant(self, *allow, network={}, **others):
        """Makes one, and returns its key. `name` is the last one's."""
        self.name = f"tenant{next(_tenants)}"
        network = {"allow": allow, "ca": [str(self.authority.file)], **network}
        policy = {"runs_in": ENVIRONMENT, "isolation": self.tier, "network": network, **others}
        return self.server.make_tenant(self.name, policy=json.dumps(policy))

    def cordon(self, *arguments, **options):
        return self.server.cordon(*arguments, tenant=self.name, **options)

    def logged(self):
        records = self.server.records("audit", tenant=self.name)
        return {(one["action"], one["target"], one["decision"]) for one in records}

    def ticket_file(self, box):
        return self.worker.state / "tenants" / self.name / "tickets" / box.id

    def ticket(self, box):
        return json.loads(self.ticket_file(box).read_text())

    def on_server(self):
        return processes_of_state(self.host.state)

    def on_worker(self):
        return processes_of_island(self.worker.island)

    def kill_whole_server(self):
        """As when its container is replaced."""
        self.server.kill()
        while processes := self.on_server():
            for pid in processes:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    @contextlib.contextmanager
    def servers_variables(self):
        """The worker must not inherit these."""
        plain = self.host.env
        self.host.env = plain | {"SSL_CERT_FILE": str(self.authority.file), "TOKEN": TOKEN}
        yield
        self.host.env = plain


@pytest.fixture(scope="module")
def sites(recorder, authority):
    made = {}
    with contextlib.ExitStack() as stack:
        def site_of(tier):
            if tier not in made:
                made[tier] = Site(stack, tier == "namespace", tier, recorder, authority)
            return made[tier]
        yield site_of


@pytest.fixture
def create():
    made = []

    def create_box(site, key, **fields):
        made.append((site, site.server.create(key, **fields)))
        return made[-1][1]
    yield create_box
    for _, box in made:
        box.control("DELETE", status=None)
    until(lambda: not any(named(site.on_worker(), "cordon-uplink") for site, _ in made[:1]))


def statuses(box, *urls, flags=""):
    """One curl asks for all, since a start of it costs more than a request."""
    words = " ".join(f"-o /dev/null {shlex.quote(url)}" for url in urls)
    return box.run(f"curl -s -w '%{{http_code}} ' {flags} {words}", status=None).split()


def begin_events(box, url="https://api.test", flags=""):
    """A response that stays open until the upstream is told to go on."""
    stream = box.start(f"exec curl -sN {flags} '{url}/events?count=2'", stdin=False)
    next(stream)
    assert b"data: 0" in output_of([next(stream)["event"]])
    return stream


def status_at_end(stream):
    return list(stream)[-1]["event"]["end"].get("exitCode", 0)
