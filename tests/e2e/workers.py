"""A server with TLS and an environment, and workers that dial it from places of their own."""

import http.client
import itertools
import json
import os
import signal
import ssl
import subprocess
from functools import partial
from pathlib import Path

import pytest

from host import PATIENCE
from serving import Server, serving, until

ENVIRONMENT = "lab"

# Of a range that is kept for tests. Each network namespace gets a /30 of it.
SUBNET = "198.18.77"
_places = itertools.count()

ROOT_PATH = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}

INBOUND_DROPPED = """table inet fence { chain input { type filter hook input priority 0;
    policy drop; iif lo accept; ct state established,related accept; }; }"""


class Island:
    """A network namespace that reaches only the tests' own, and drops all that it did not begin."""

    def __init__(self):
        if os.geteuid() != 0:
            pytest.skip("only root can make network namespaces here")
        number = next(_places) % 4
        self.link = f"island{number}"
        self.gateway, self.address = (f"{SUBNET}.{4 * number + end}" for end in (1, 2))
        self.holder = subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; exec cat"],
                                       stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.holder.stdout.readline()
        self.entrance = "nsenter", f"--net=/proc/{self.holder.pid}/ns/net"
        self.outside(f"ip link add {self.link} type veth peer name eth0 netns {self.holder.pid}; "
                     f"ip address add {self.gateway}/30 dev {self.link}; "
                     f"ip link set {self.link} up")
        self.inside(f"ip link set lo up; ip address add {self.address}/30 dev eth0; "
                    f"ip link set eth0 up; nft '{INBOUND_DROPPED}'")

    def outside(self, script, entrance=()):
        return subprocess.run([*entrance, "sh", "-ec", script], env=ROOT_PATH, check=True,
                              stdout=subprocess.PIPE, text=True).stdout

    def inside(self, script):
        return self.outside(script, self.entrance)

    def cut(self):
        """Packets vanish in both directions, and neither side is told."""
        self.inside("nft 'table netdev cut { chain in { type filter hook ingress device eth0 "
                    "priority 0; policy drop; }; }; table inet cut { chain out { type filter hook "
                    "postrouting priority 0; oif eth0 drop; }; }'")

    def mend(self):
        self.inside("nft 'delete table netdev cut; delete table inet cut'")

    def close(self):
        self.outside(f"ip link delete {self.link}")
        self.holder.communicate()


class Worker:
    """`home` is its CORDON_HOME, and `state` its state directory in that."""

    def __init__(self, server, name, flags, key, island=None, url=None, env={}):
        self.server = server
        self.host = server.host
        self.name = name
        self.flags = flags
        self.key = key
        self.island = island
        self.url = url or f"https://{island.gateway if island else '127.0.0.1'}:{server.port}"
        self.home = self.host.mkdir(self.host.top / "workers" / name)
        self.state = self.home / "worker"
        self.log = self.host.top / f"worker-{name}.log"
        self.env = {"CORDON_HOME": str(self.home), **env}
        self.process = None

    def start(self, prefix=()):
        """Does not wait. `prefix` is a command that runs it, before it changes users."""
        command = [self.host.program, "worker", "--server", self.url, "--ca", self.server.authority,
                   "--name", self.name, *self.flags]
        prefix = [*(self.island.entrance if self.island else ()), *prefix]
        options = {}
        if prefix and self.host.uid != os.geteuid():
            prefix += ["setpriv", f"--reuid={self.host.uid}", f"--regid={self.host.gid}",
                       "--clear-groups"]
            options = {"user": 0, "group": 0}
        key = {"CORDON_WORKER_KEY": self.key} if self.key else {}
        with self.log.open("a") as log:
            self.process = self.host.start(*prefix, *command, env=self.env | key, stdout=log,
                                           stderr=log, **options)
        return self

    @property
    def record(self):
        """The newest that the server has under its name, as `worker list` prints it; or {}."""
        named = [one for one in self.host.records("worker", "list") if one["name"] == self.name]
        return named[-1] if named else {}

    def await_state(self, state):
        def has_it():
            assert state != "connected" or self.process.poll() is None, self.log.read_text()
            return self.record.get("state") == state
        until(has_it)
        return self

    def await_exit(self, status=0):
        """Returns all that it has said."""
        assert self.process.wait(PATIENCE) == status, self.log.read_text()
        return self.log.read_text()

    def sandboxes(self, tenant="default"):
        """The records of those that it has."""
        directory = self.state / "tenants" / tenant
        if not directory.exists():
            return []
        return self.host.records("ls", env={"CORDON_HOME": str(directory)})

    def kill(self):
        """Its wardens and tenders live on."""
        self.process.kill()
        self.process.wait()

    def stop_sandboxes(self):
        for directory in self.state.glob("tenants/*"):
            names = [path.name for path in directory.glob("sockets/*")]
            if names:
                self.host.cordon("stop", *names, env={"CORDON_HOME": str(directory)}, status=None)

    def close(self):
        """As two signals do: the server knows at once."""
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGTERM)
            self.process.send_signal(signal.SIGINT)
            try:
                self.process.wait(PATIENCE)
            finally:
                self.kill()
        self.stop_sandboxes()
        if self.island:
            self.island.close()
            self.island = None


class FleetServer(Server):
    """Every tenant may use its environment, for which `worker_key` is. It listens on every address
    of the tests' network namespace, and `authority` is the file of the CA that signed for it."""

    address = "0.0.0.0"

    def __init__(self, host, *flags):
        directory = host.mkdir(host.top / "tls")
        gateways = "".join(f",IP:{SUBNET}.{4 * number + 1}" for number in range(4))
        new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        host.outside(f"{new} -subj /CN=authority -keyout ca.key -out ca.pem "
                     "-addext keyUsage=keyCertSign; "
                     f"{new} -subj /CN=server -keyout key.pem -out chain.pem -CA ca.pem "
                     "-CAkey ca.key -addext basicConstraints=CA:FALSE "
                     f"-addext subjectAltName=DNS:localhost,IP:127.0.0.1{gateways}", cwd=directory)
        self.authority = directory / "ca.pem"
        self.context = ssl.create_default_context(cafile=self.authority)
        self.workers = []
        super().__init__(host, "--tls-cert", directory / "chain.pem", "--tls-key",
                         directory / "key.pem", *flags)
        self.worker_key = self.make_environment(ENVIRONMENT)

    def start(self):
        super().start()
        self.url = f"https://127.0.0.1:{self.port}"
        self.variables |= {name: self.url for name in self.variables if name.endswith("_URL")}
        self.variables["NODE_EXTRA_CA_CERTS"] = str(self.authority)

    def connect(self):
        return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=PATIENCE,
                                           context=self.context)

    def make_environment(self, name, *flags, tenant="*"):
        """Returns a key for its workers."""
        self.host.cordon("environment", "set", name, "--tenant", tenant, *flags)
        return self.host.cordon("key", "create", "--environment", name).stdout.strip()

    def prepare_worker(self, *flags, name=None, key="", apart=False, tier="namespace", **options):
        """One that is not started. With `apart` it has an Island; a `key` of None gives it none.
        It offers one tier, since each costs a sandbox at its start; None offers all that work."""
        flags = (*flags, "--isolation", tier) if tier else flags
        self.workers.append(Worker(self, name or f"worker{len(self.workers)}", flags,
                                   self.worker_key if key == "" else key,
                                   Island() if apart else None, **options))
        return self.workers[-1]

    def start_worker(self, *flags, **options):
        return self.prepare_worker(*flags, **options).start().await_state("connected")

    def create_remote(self, environment=ENVIRONMENT, metadata={}, **fields):
        return self.create(metadata={"cordon.environment": environment, **metadata}, **fields)

    def query(self, sql, *values):
        """One statement on the top database, as its owner."""
        script = ("import json, sqlite3, sys; print(json.dumps(sqlite3.connect(sys.argv[1], 60, "
                  "isolation_level=None).execute(sys.argv[2], sys.argv[3:]).fetchall()))")
        done = self.host.execute("python3", "-Ic", script, self.host.state / "cordon.db", sql,
                                 *values)
        return json.loads(done.stdout)

    def entries(self, kind):
        """The bodies of the top database's records of that kind, by name."""
        rows = self.query("SELECT name, body FROM entries WHERE kind = ?", kind)
        return {name: json.loads(body) for name, body in rows}

    def berths(self):
        """The process IDs of this server's berths."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if (process / "comm").read_text() == "cordon-berth\n" and self.host.state in (
                        link.readlink() for link in (process / "fd").iterdir()):
                    found.append(int(process.name))
            except OSError:
                pass
        return found

    def close(self):
        for worker in self.workers:
            worker.close()
        super().close()


# A server and its environment, with no worker yet.
serving_fleet = partial(serving, kind=FleetServer)


@pytest.fixture(scope="module", params=["root", "user"])
def fleet(request):
    """A server with one worker, `fleet.workers[0]`: as root, and as an ordinary user."""
    with serving_fleet(request.param == "root") as server:
        server.start_worker()
        yield server


@pytest.fixture(scope="module")
def user_fleet():
    with serving_fleet(as_root=False) as server:
        server.start_worker()
        yield server


@pytest.fixture
def remote_box(fleet):
    made = fleet.create_remote()
    yield made
    made.control("DELETE", status=None)
