"""The network of a sandbox on a worker that has a network namespace of its own."""

import contextlib
import ctypes
import itertools
import json
import os
import re
import select
import shlex
import signal
import socket
import stat
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from checkout import SOURCE
from driver import family_of, rule, status_of, targets
from forensics import named, processes_of_island, processes_of_state, search_files, search_processes
from host import PATIENCE, open_host
from servers.recorder import Handler, Listener
from serving import output_of, until
from upstreams import ADDRESSES, TOKEN
from workers import ENVIRONMENT, FleetServer

OFFICE = "10.77.0.5"  # only the worker's network has it, and these names
OFFICE_NAMES = "wiki.corp.test", "other.corp.test", "barred.corp.test", "limited.corp.test"
WORKERS_CEILING = {"network": {"deny": ["barred.corp.test", "limited.corp.test/admin"]}}

BEARER = '-H "Authorization: Bearer $KEY"'
KEY = {"KEY": {"from": "env:TOKEN", "hosts": ["api.test"]}}
LINK_LISTENERS, LINK_TALLY = 101, 106  # as in src/network/protocol.h
CURL_WAS_RESET = 56
CAP_DAC_READ_SEARCH = 1 << 2
_tenants = itertools.count()


def via_worker(host, **limits):
    return {"host": host, "via": "worker", **limits}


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


@pytest.fixture(params=["namespace", "landlock"])
def either(request, sites):
    """The first is root's, and the second an ordinary user's."""
    return sites(request.param)


@pytest.fixture
def site(sites):
    return sites("landlock")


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


class Thief:
    """The real uplink, run beside the server with a copied token and a ticket that it has forged.
    It claims whatever destination it is told to."""

    def __init__(self, site, ticket):
        home = site.host.mkdir(site.host.top / f"thief{next(_tenants)}")
        home.chmod(0o700)
        rules = json.dumps({"network": {"allow": ["127.0.0.0/8:*"]}})
        site.host.write(home / "tickets/stolen",
                        json.dumps(ticket | {"url": site.server.url, "rules": rules}))

        self.link, far_link = socket.socketpair()
        (self.connections, far), (self.questions, other) = (
            socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM) for _ in range(2))
        program = Path(site.host.program).parent.parent / "libexec/cordon/cordon-uplink"
        self.process = site.host.start(program, "stolen", stdin=far_link, stdout=subprocess.DEVNULL,
                                       env={"CORDON_HOME": str(home)})
        protocol = (SOURCE / "src/network/protocol.h").read_text()
        version = int(re.search(r"LINK_VERSION = (\d+)", protocol)[1])
        listeners = struct.pack(">4I", 0, LINK_LISTENERS, 0, version)
        socket.send_fds(self.link, [listeners], [far.fileno(), other.fileno()])
        for end in far_link, far, other:
            end.close()

    def connect(self, address, port):
        near, far = socket.socketpair()
        destination = struct.pack("=H", socket.AF_INET) + struct.pack(">H", port)
        with far:
            socket.send_fds(self.connections, [destination + socket.inet_aton(address)],
                            [far.fileno()])
        near.settimeout(PATIENCE)
        return near

    def get(self, address):
        """How the answer begins. There is none if the connection ends or the token is refused."""
        with self.connect(address, 80) as connection, contextlib.suppress(ConnectionError):
            connection.sendall(f"GET /stolen HTTP/1.1\r\nHost: {address}\r\n\r\n".encode())
            until(lambda: select.select([connection], [], [], 0)[0] or self.is_refused())
            return b"" if self.is_refused() else connection.recv(12)
        return b""

    def is_refused(self):
        """Its dialler goes on trying for as long as anything but a refusal has cut it off."""
        return len(self.family()) == 1

    def family(self):
        """It answers between two turns, and so never while it is replacing its dialler."""
        self.link.sendall(struct.pack(">4I", 0, LINK_TALLY, 0, 0))
        self.link.recv(4096)
        return family_of(self.process.pid)

    def close(self):
        self.process.kill()
        for end in self.link, self.connections, self.questions:
            end.close()


def knock(server, token):
    """The status of an upgrade to an uplink."""
    upgrade = (SOURCE / "src/link/upgrade.h").read_text()
    connection = server.connect()
    connection.request("GET", "/cordon/v1/uplink", headers={
        "Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "A" * 22 + "==", "Authorization": f"Bearer {token}",
        "Cordon-Link-Version": re.search(r"UPGRADE_VERSION = (\d+)", upgrade)[1],
        "Cordon-Greeting": "e30="})
    with contextlib.closing(connection):
        return connection.getresponse().status


def test_the_rules_and_the_log_hold_on_a_worker(either, create, api, tcp):
    forwarded = Listener("127.0.0.1", 0, Handler, recorder=api).server_address[1]
    key = either.tenant(rule("api.test"), rule("other.test", requests_per_minute=1),
                        rule("tcp.test:25"), f"{ADDRESSES['other.test']}:80",
                        network={"deny": ["api.test/admin"], "forward": [f"{forwarded}:81"]})
    box = create(either, key)
    assert not named(either.on_worker(), "cordon-uplink"), "nothing starts before the first use"

    assert statuses(box, "https://api.test/open", "https://api.test/admin", "https://web.test/",
                    "https://other.test/first", "https://other.test/second",
                    f"http://{ADDRESSES['other.test']}/led-out", f"http://{ADDRESSES['api.test']}/",
                    f"http://{OFFICE}/") == ["200", "403", "403", "200", "403", "200", "000", "403"]
    assert statuses(box, "http://localhost:81/forwarded") == ["200"]
    assert targets(api) == ["/open", "/first", "/led-out", "/forwarded"]

    said = box.run("""python3 -ISc 'if 1:
        import _socket as s
        def connect(*place):
            made = s.socket()
            made.connect(place)
            return made
        greeter = connect(b"tcp.test", 25)
        address = greeter.getpeername()[0]
        print(greeter.recv(6))
        greeter.sendall(bytes(3000000))
        greeter.shutdown(s.SHUT_WR)
        print(greeter.recv(99), greeter.recv(99))
        asker = connect(b"198.18.0.2", 53)
        asker.sendall(b"\\0\\32id\\1\\0\\0\\1" + bytes(6) + b"\\3tcp\\4test\\0\\0\\1\\0\\1")
        print(s.inet_ntoa(asker.recv(99)[-4:]) == address)'""")
    assert said.split("\n") == [r"b'hello\n'", r"b'3000000 bytes\n' b''", "True", ""]

    box.control("DELETE")
    until(lambda: either.logged() >= {
        ("net.resolve", "web.test", "deny"), ("net.connect", f"{OFFICE}:80", "deny"),
        ("net.request", "GET https://api.test/admin", "deny"),
        ("net.close", "tcp.test:25", "allow")})
    until(lambda: not named(either.on_worker(), "cordon-uplink"))
    until(lambda: not named(either.on_server(), "cordon-inlet"))
    until(lambda: not either.ticket_file(box).exists())


def test_a_worker_never_holds_a_real_secret(either, create, api):
    clients = "clients-" + "5d1c0b7e93a2f648"
    secrets = {"KEY": {"from": "env:TOKEN", "hosts": ["api.test", "wiki.corp.test"]}}
    key = either.tenant(rule("api.test"), rule("other.test"), via_worker("wiki.corp.test"),
                        secrets=secrets)
    either.server.request("POST", "/secrets", {"name": "key", "value": clients}, key=key)
    headers = {"transform": {"headers": {"X-Key": "${e2b.secrets.key}"}}}
    box = create(either, key, network={"rules": {"other.test": [headers]}})

    urls = "api.test/echo", "api.test/echo?gzip=always", "wiki.corp.test/echo", "other.test/echo"
    words = " ".join(f"'https://{url}'" for url in urls)
    echoes = box.run(f"curl -s --compressed {BEARER} {words} | tee ~/echoes")
    assert echoes.count("Bearer " + "*" * len(TOKEN)) == 3 and "*" * len(clients) in echoes
    assert [one.headers["Authorization"] for one in api.requests[:3]] == [f"Bearer {TOKEN}"] * 3
    assert (api.requests[2].server, api.last.headers["X-Key"]) == (OFFICE, clients)
    held_open = begin_events(box, flags=BEARER)

    processes = either.on_worker()
    authority = (either.host.state / "tenants" / either.name / "authority.pem").read_text()
    keys = TOKEN, clients, authority.splitlines()[2], key
    names = {status_of(pid).get("Name") for pid in processes}
    assert names >= {"cordon-worker", "cordon-uplink", "cordon-dialler", "curl"}
    assert search_processes(processes, *keys) == set()
    assert search_files(either.worker.home, *keys, "env:TOKEN") == []
    assert list(either.worker.home.rglob("authority.pem")) == []

    # The same search finds what is there.
    [placeholder] = either.ticket(box)["variables"]
    assert search_processes(named(processes, "curl"), placeholder.removeprefix("KEY=")) == {"curl"}
    assert "echoes" in [path.name for path in search_files(either.worker.home, "*" * len(TOKEN))]
    on_server = either.on_server()
    for value in TOKEN, clients:
        assert search_processes(named(on_server, "cordon-broker"), value) == {"cordon-broker"}
    assert search_processes(named(on_server, "cordon-inlet"), *keys) == set()

    token = either.ticket(box)["token"]
    assert search_processes(named(processes, "curl"), token) == set()
    assert search_files(either.host.state, token) == []
    assert token not in box.run(f"cat {either.ticket_file(box)}", status=1)
    api.steps.release()
    assert status_at_end(held_open) == 0


def test_changes_reach_a_sandbox_whose_worker_stands_still(site, create, api):
    key = site.tenant(rule("api.test"), rule("other.test"), secrets=KEY,
                      network={"ask": [rule("asked.api.test")]})
    box = create(site, key)
    asking = box.start("exec curl -sf https://asked.api.test/asked", stdin=False)
    [question] = until(lambda: site.server.records("approvals", tenant=site.name))
    site.cordon("approve", question["id"])
    assert status_at_end(asking) == 0 and targets(api) == ["/asked"]

    def ends_upstream(change, url, flags=""):
        """The broker hangs up on the upstream while no process of the worker runs."""
        upstreams = []

        def hold(handler):
            handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\ndata: 0\n\n")
            upstreams.append(handler.connection)
            with contextlib.suppress(OSError):
                handler.rfile.read(1)
            upstreams.clear()
        api.routes["/events"] = hold
        stream = begin_events(box, url, flags)
        until(lambda: upstreams)
        [uplink] = named(site.on_worker(), "cordon-uplink")
        os.kill(uplink, signal.SIGSTOP)
        try:
            change()
            until(lambda: not upstreams)
        finally:
            os.kill(uplink, signal.SIGCONT)
        return stream

    narrow = {"denyOut": [ADDRESSES["other.test"]]}
    assert status_at_end(ends_upstream(lambda: box.control("PUT", "/network", narrow),
                                       "https://other.test")) != 0
    assert status_at_end(ends_upstream(lambda: site.cordon("secret", "revoke", "KEY"),
                                       "https://api.test", BEARER)) != 0
    assert statuses(box, "https://other.test", "https://api.test", flags=BEARER) == ["403", "403"]
    ends_upstream(lambda: site.cordon("quarantine", box.id), "https://api.test").close()
    site.cordon("quarantine", "--lift", box.id)
    assert statuses(box, "https://api.test") == ["200"]


def test_setup_has_its_own_hosts_and_secrets_on_a_worker(site, create, api):
    secrets = {"KEY": KEY["KEY"] | {"during": "setup"}}
    setup = [f"curl -sf {BEARER} https://api.test/setup http://wiki.corp.test/setup"]
    key = site.tenant(rule("api.test", during="setup"),
                      via_worker("wiki.corp.test", during="setup"), secrets=secrets, setup=setup)
    box = create(site, key)
    assert targets(api) == ["/setup"] * 2
    assert api.requests[0].headers["Authorization"] == f"Bearer {TOKEN}"
    assert statuses(box, "https://api.test/$KEY", "http://wiki.corp.test") == ["403", "403"]
    assert box.run("echo ${KEY-none}") == "none\n"


def test_the_workers_network_is_reached_only_by_a_rule_for_it(either, create, api):
    hosts = "wiki.corp.test", "uncertified.corp.test"
    in_clear = {"KEY": {"from": "env:TOKEN", "hosts": hosts, "plaintext": True}}
    key = either.tenant(
        via_worker("wiki.corp.test", methods=["GET"]), via_worker("localhost:8080"),
        via_worker(f"{OFFICE}:80-81"), via_worker("self.corp.test:8080"),
        via_worker("barred.corp.test"), via_worker("limited.corp.test"),
        via_worker("absent.corp.test"), via_worker("uncertified.corp.test"),
        rule("other.corp.test"), secrets=in_clear)
    box = create(either, key)
    assert statuses(box, "https://wiki.corp.test/named", f"http://{OFFICE}/address",
                    "http://localhost:8080/loopback") == ["200"] * 3
    assert [one.server for one in api.requests] == [OFFICE, OFFICE, "127.0.0.1"]

    reasons = {
        "-XPUT https://wiki.corp.test": "the method PUT is not allowed",
        f"{BEARER} http://wiki.corp.test": "through a worker only over verified TLS",
        f"{BEARER} https://uncertified.corp.test": "TLS with it failed: hostname mismatch",
        "http://other.corp.test": "cannot look it up",
        "http://self.corp.test:8080": "127.0.0.1 is the worker's loopback",
        "http://barred.corp.test": "its administrator's ceiling does not allow it",
        "http://limited.corp.test": "which a worker cannot",
        "http://absent.corp.test": "the worker cannot reach it: it cannot look the name up",
        f"http://{OFFICE}:81": "the worker cannot reach it: Connection refused",
    }
    said = box.run("curl -s " + " --next -s ".join(reasons)).split("Cordon ")[1:]
    assert len(said) == len(reasons)
    assert [text for text, reason in zip(said, reasons.values()) if reason not in text] == []
    assert len(api.requests) == 3
    until(lambda: ("net.request", "GET https://wiki.corp.test/named", "allow") in either.logged())


def test_a_download_that_is_cut_short_does_not_look_whole(sites, create, api):
    """Its length is unknown, so only a reset can tell. The landlock tier has none."""
    def answer(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\ndata: 0\n\n")
        handler.close_connection = True
        assert api.steps.acquire(timeout=PATIENCE)
        if is_cut:
            handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER,
                                          struct.pack("ii", 1, 0))
            os.close(handler.connection.detach())
    api.routes["/events"] = answer

    site = sites("namespace")
    box = create(site, site.tenant(rule("api.test"), via_worker("wiki.corp.test")))
    for url, is_cut in itertools.product(["http://api.test", "http://wiki.corp.test"],
                                         [False, True]):
        stream = begin_events(box, url)
        api.steps.release()
        assert status_at_end(stream) == (CURL_WAS_RESET if is_cut else 0), url


def test_a_client_cannot_aim_a_rule_at_another_environments_network(site, create):
    site.host.cordon("environment", "set", "elsewhere", "--tenant", "*")
    key = site.tenant(via_worker("wiki.corp.test"))
    body = {"templateID": "base", "metadata": {"cordon.environment": "elsewhere"}}
    answer = site.server.request("POST", "/v2/sandboxes", body, key=key, status=403)
    assert "run only there" in answer.json["message"]
    create(site, key, metadata={"cordon.environment": ENVIRONMENT})


def test_explain_knows_the_way_through_a_worker(user):
    network = {"allow": [via_worker("wiki.corp.test")]}

    def explain(policy, *flags, **options):
        return user.cordon("policy", "explain", "https://wiki.corp.test/", *flags,
                           *user.policy(json.dumps(policy)), **options)

    assert "set runs_in" in explain({"network": network}, status=None).stderr
    policy = {"network": network, "runs_in": ENVIRONMENT}
    assert "the worker looks it up" in explain(policy, "--address", OFFICE).stdout
    assert "the worker's loopback" in explain(policy, "--address", "127.0.0.1", status=3).stdout


def test_a_worker_can_claim_only_the_loopback_that_the_policy_leads_out(site, create, api):
    key = site.tenant(rule("*:*"), f"{ADDRESSES['other.test']}:80")
    box = create(site, key)
    with contextlib.closing(Thief(site, site.ticket(box))) as thief:
        assert thief.get(ADDRESSES["other.test"]) == b"HTTP/1.1 200"
        assert thief.get(ADDRESSES["api.test"]) == b""
        assert [one.server for one in api.requests] == [ADDRESSES["other.test"]]
        until(lambda: ("net.connect", f"{ADDRESSES['api.test']}:80", "deny") in site.logged())

        [inlet] = named(site.on_server(), "cordon-inlet")
        status = status_of(inlet)
        assert (status["Seccomp"], status["NoNewPrivs"], int(status["CapEff"], 16)) == ("2", "1", 0)
        assert Path(f"/proc/{inlet}/environ").read_bytes() == b""
        box.control("DELETE")
        until(thief.is_refused)


def test_a_token_opens_one_sandboxs_network_and_lapses(site, create, api):
    server = site.server
    key = site.tenant(rule("api.test"), f"{ADDRESSES['other.test']}:80")
    other = create(site, key)
    site.host.cordon("environment", "set", ENVIRONMENT, "--token-life", "2s")
    box, robbed = create(site, key), create(site, key)
    site.host.cordon("environment", "set", ENVIRONMENT, "--token-life", "5m")
    stream = begin_events(box)

    token = site.ticket(other)["token"]
    assert knock(server, token) == 101
    others_secret = site.ticket(box)["token"].rpartition("_")[2]
    for wrong in f"{token.rpartition('_')[0]}_{others_secret}", server.worker_key, key, "x":
        assert knock(server, wrong) == 401
    server.request("GET", "/v2/sandboxes", key=token, status=401)
    server.request("POST", "/filesystem.Filesystem/Stat", {"path": "/"},
                   other.headers | {"X-Access-Token": token}, key=None, status=401)
    other.control("DELETE")
    assert knock(server, token) == 401

    first = site.ticket(box)["token"]

    def is_let_in_and_then_cut():
        with contextlib.closing(Thief(site, site.ticket(robbed))) as thief:
            is_let_in = thief.get(ADDRESSES["other.test"]) == b"HTTP/1.1 200"
            return until(thief.is_refused) and is_let_in
    until(is_let_in_and_then_cut)

    # The sandbox's own uplink is cut as well, and loses nothing by it.
    until(lambda: knock(server, first) == 401)
    api.steps.release()
    assert status_at_end(stream) == 0


def test_the_socket_of_a_killed_deputy_goes_with_its_sandbox(site, create):
    """With no network, this deputy opens no socket in the place of the one that was left."""
    box = create(site, site.tenant(network={"ca": []}))
    [sandbox] = site.server.records("ls", tenant=site.name)
    left = site.host.mkdir(site.host.state / "inlets") / sandbox["id"]
    os.mknod(left, stat.S_IFSOCK)
    box.control("DELETE")
    until(lambda: not left.exists())


def test_the_uplink_is_confined(sites, create):
    site = sites("namespace")
    box = create(site, site.tenant(rule("api.test")))
    box.run("getent hosts api.test")
    [uplink] = named(site.on_worker(), "cordon-uplink")
    status = status_of(uplink)
    assert (status["NoNewPrivs"], int(status["CapPrm"], 16) & ~CAP_DAC_READ_SEARCH) == ("1", 0)


def test_a_pause_cuts_the_uplink_without_the_workers_help(site, create, api):
    """The worker only freezes the sandbox. Its dialler ends once it is refused."""
    box = create(site, site.tenant(rule("api.test")))
    stream = begin_events(box)
    [uplink] = named(site.on_worker(), "cordon-uplink")
    box.control("POST", "/pause", {})
    until(lambda: len(family_of(uplink)) == 1)
    assert knock(site.server, site.ticket(box)["token"]) == 401

    box.control("POST", "/connect", {})
    assert statuses(box, "https://api.test") == ["200"]
    api.steps.release()
    assert status_at_end(stream) == 0


def test_the_network_comes_back_after_a_cut_and_after_the_servers_restart(site, create, api):
    secrets = {"KEY": KEY["KEY"] | {"uses": 2}, "GONE": KEY["KEY"]}
    box = create(site, site.tenant(rule("api.test"), rule("other.test"), secrets=secrets))
    cached = box.run("getent hosts api.test").split()[0]
    stream = begin_events(box, flags=BEARER)
    [uplink] = named(site.on_worker(), "cordon-uplink")
    [dialler] = Path(f"/proc/{uplink}/task/{uplink}/children").read_text().split()
    os.kill(int(dialler), signal.SIGKILL)
    api.steps.release()
    assert status_at_end(stream) == 0

    until(lambda: ("secret.use", "KEY", "allow") in site.logged())
    site.kill_whole_server()
    site.cordon("secret", "revoke", "GONE")
    abandoned = site.host.state / "inlets/00000000dead"
    os.mknod(abandoned, stat.S_IFSOCK)
    abandoned.chmod(0o777)
    with site.servers_variables():
        site.server.start()
    assert not abandoned.exists()
    until(lambda: site.worker.record["state"] == "connected")

    flags = f"{BEARER} --resolve api.test:443:{cached}"
    assert statuses(box, "https://other.test/", "https://api.test/", flags=flags) == ["200"] * 2
    assert (api.last.server, api.last.headers["Authorization"]) == (
        ADDRESSES["api.test"], f"Bearer {TOKEN}")
    assert "uses are spent" in box.run(f"curl -s {BEARER} https://api.test")
    assert "it was revoked" in box.run('curl -s -H "X-Key: $GONE" https://api.test')


def test_a_revoked_workers_tokens_are_void(sites, create, api):
    site = sites("namespace")
    box = create(site, site.tenant(f"{ADDRESSES['other.test']}:80"))
    ticket = site.ticket(box)
    with contextlib.closing(Thief(site, ticket)) as thief:
        assert thief.get(ADDRESSES["other.test"]) == b"HTTP/1.1 200"
        site.host.cordon("key", "revoke", site.server.worker_key)
        assert knock(site.server, ticket["token"]) == 401
        until(thief.is_refused)
