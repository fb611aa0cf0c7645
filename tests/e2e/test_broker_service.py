"""`cordon broker`, with a server and a worker. Each has its own state and its own variables."""

import contextlib
import http.client
import itertools
import json
import os
import re
import signal
import socket
import ssl
import stat
from pathlib import Path

import pytest

from checkout import SOURCE
from driver import family_of, rule, status_of, targets
from forensics import named, processes_of_state, search_files, search_processes
from host import PATIENCE, remove_tree
from rogue import VERB_ENROL, Rogue
from serving import output_of, until
from sites import status_at_end
from upstreams import TOKEN
from workers import ENVIRONMENT, serving_fleet

SEED = "seed-" + "0b1c2d3e4f5a6b7c8d9e0f1a2b3c4d5e"

# What every release must derive from that seed, or stored values would no longer open.
SEALING_KEY = "23fe43cfc78eebdc3f537c7f79e6d013c4183277ed0d26cebbc4e5b4bcb40e36"

BEARER = '-H "Authorization: Bearer $KEY"'
KEY = {"KEY": {"from": "env:TOKEN", "hosts": ["api.test"]}}
_numbers = itertools.count()


class Service:
    """Only it has TOKEN. Like a container with no disk, it starts with no state each time."""

    def __init__(self, server, *flags, name="service"):
        self.server = server
        self.host = server.host
        self.flags = flags
        self.key = self.host.cordon("key", "create", "--broker").stdout.strip()
        self.state = self.host.top / name
        self.log = self.host.top / f"{name}.log"
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def command(self):
        place = f"127.0.0.1:{self.port}"
        return (self.host.program, "broker", "--server", self.server.url, "--ca",
                self.server.authority, "--listen", place, "--url", f"https://{place}", *self.flags)

    def variables(self, **others):
        return {"CORDON_HOME": str(self.state), "CORDON_BROKER_KEY": self.key,
                "CORDON_BROKER_SEED": SEED, "TOKEN": TOKEN, **others}

    def start(self, prefix=(), forgets=True, **variables):
        if forgets:
            remove_tree(self.state)
        variables = {name: text for name, text in self.variables(**variables).items() if text}
        with self.log.open("w") as log:
            self.process = self.host.start(*prefix, *self.command(), env=variables, stderr=log)

        def is_connected():
            assert self.process.poll() is None, self.log.read_text()
            return "connected to" in self.log.read_text()
        until(is_connected)

    def stop(self, how=signal.SIGTERM):
        family = self.processes()
        self.process.send_signal(how)
        assert self.process.wait(PATIENCE) == (0 if how == signal.SIGTERM else -how)
        until(lambda: all(status_of(pid).get("State", "Z")[0] == "Z" for pid in family))

    def processes(self):
        return list(family_of(self.process.pid))

    def doors(self):
        return [pid for pid in self.processes()
                if b"--door" in Path(f"/proc/{pid}/cmdline").read_bytes()]

    @contextlib.contextmanager
    def cut_off(self):
        """Nothing passes between it and the server, and neither is told."""
        [dialler] = named(self.processes(), "cordon-dialler")
        os.kill(dialler, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(dialler, signal.SIGCONT)

    def ask(self, path, headers={}):
        context = ssl.create_default_context()
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, timeout=PATIENCE,
                                                 context=context)
        with contextlib.closing(connection):
            connection.request("GET", path, headers=headers)
            return connection.getresponse().status

    def knock(self, token, version=None):
        """The status of an upgrade to an uplink."""
        upgrade = (SOURCE / "src/link/upgrade.h").read_text()
        return self.ask("/cordon/v1/uplink", {
            "Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": "A" * 22 + "==", "Authorization": f"Bearer {token}",
            "Cordon-Link-Version": version or re.search(r"UPGRADE_VERSION = (\d+)", upgrade)[1],
            "Cordon-Greeting": "e30="})


class Tenant:
    """Its policy has the test authority, which the service learns of in no other way."""

    def __init__(self, server, authority, network={}, is_remote=True, **others):
        self.server = server
        self.name = f"tenant{next(_numbers)}"
        self.boxes = []
        network = {"allow": [rule("api.test"), rule("other.test")], "ca": [str(authority.file)],
                   **network}
        policy = {"network": network, **others, **({"runs_in": ENVIRONMENT} if is_remote else {})}
        self.key = server.make_tenant(self.name, policy=json.dumps(policy))

    def create(self, **fields):
        self.boxes.append(self.server.create(self.key, **fields))
        return self.boxes[-1]

    def refusal(self, status, **fields):
        body = {"templateID": "base", **fields}
        return self.request("/v2/sandboxes", body, status=status).json["message"]

    def request(self, path, body, **options):
        return self.server.request("POST", path, body, key=self.key, **options)

    def cordon(self, *arguments, **options):
        return self.server.cordon(*arguments, tenant=self.name, **options)

    def logged(self, action):
        return self.server.records("audit", "--action", action, tenant=self.name)

    def ticket(self, box):
        return json.loads((self.server.workers[0].state / "tenants" / self.name / "tickets"
                           / box.id).read_text())


@pytest.fixture(scope="module")
def service():
    with serving_fleet(False, "--broker", "external") as server:
        server.start_worker()
        made = Service(server)
        made.start()
        yield made


@pytest.fixture
def tenant(service, authority, api):
    made = []

    def make(**policy):
        made.append(Tenant(service.server, authority, **policy))
        return made[-1]
    yield make
    for box in (box for one in made for box in one.boxes):
        box.control("DELETE", status=None)


def statuses(box, *places, flags=BEARER):
    words = " ".join(f"-o /dev/null https://{place}" for place in places)
    return box.run(f"curl -s -w '%{{http_code}} ' {flags} {words}", status=None).split()


def begin_events(box, host="api.test", flags=BEARER):
    """A response that stays open until the upstream is told to go on."""
    stream = box.start(f"exec curl -sN {flags} 'https://{host}/events?count=2'", stdin=False)
    next(stream)
    assert b"data: 0" in output_of([next(stream)["event"]])
    return stream


def header_rules(name):
    return {"rules": {"other.test": [{"transform": {"headers": {"X-Key": "${" + name + "}"}}}]}}


def test_only_the_service_holds_the_values_of_every_source(service, tenant, api):
    host = service.host
    values = {name: f"{name.lower()}-{os.urandom(12).hex()}"
              for name in ["FILED", "MINTED", "STORED", "CLIENTS"]}
    sources = {"FILED": f"file:{host.write(host.top / 'filed', values['FILED'])}",
               "MINTED": f"command:cat {host.write(host.top / 'minted', values['MINTED'])}",
               "STORED": "vault"}
    one = tenant(secrets=KEY | {name: KEY["KEY"] | {"from": source}
                                for name, source in sources.items()})
    one.cordon("secret", "set", "STORED", input=values["STORED"])
    one.request("/secrets", {"name": "key", "value": values["CLIENTS"]})
    box = one.create(network=header_rules("e2b.secrets.key"))

    headers = " ".join(f'-H "X-{name}: ${name}"' for name in sources)
    echoes = box.run(f"curl -s {BEARER} {headers} https://api.test/echo https://other.test/echo")
    first, second = api.requests
    assert first.headers["Authorization"] == f"Bearer {TOKEN}"
    assert all(first.headers[f"X-{name}"] == values[name] for name in sources)
    assert second.headers["X-Key"] == values["CLIENTS"]
    assert [value for value in (TOKEN, *values.values()) if value in echoes] == []
    until(lambda: {record["target"] for record in one.logged("secret.use")} == {
        "KEY", *sources, "e2b.secrets.key"})
    assert [record["target"] for record in one.logged("secret.mint")] == ["MINTED"]

    assert json.loads((host.state / "broker.json").read_text()) == {"format": 1,
                                                                    "sealing_key": SEALING_KEY}
    worker = service.server.workers[0]
    secrets = TOKEN, SEED, *values.values()
    assert search_files(host.state, *secrets) == search_files(worker.home, *secrets) == []
    assert search_files(service.state, *secrets) == []
    for name in "authority.pem", "vault.key":
        assert [*host.state.rglob(name), *worker.home.rglob(name)] == []

    elsewhere = processes_of_state(host.state) + processes_of_state(worker.home)
    assert search_processes(elsewhere, *secrets) == set()
    assert {status_of(pid).get("Name") for pid in elsewhere} >= {
        "cordon-server", "cordon-broker", "cordon-worker", "cordon-uplink", "guest"}

    # The same search finds them where they are, and there only in the processes that need them.
    [broker] = named(service.processes(), "cordon-broker")
    for value in TOKEN, *values.values():
        assert search_processes([broker], value) == {"cordon-broker"}
    assert search_processes([broker], SEED, service.key) == set()
    assert status_of(broker)["Seccomp"] == "2"
    exposed = service.doors() + named(service.processes(), "cordon-inlet")
    assert len(exposed) >= 3 and search_processes(exposed, *secrets, service.key) == set()
    assert all(status_of(pid)["NoNewPrivs"] == "1" for pid in exposed)


def test_the_server_knows_a_long_value_by_its_trace(service, tenant):
    short = "short-" + "4f9a1c7e"
    one = tenant(secrets=KEY | {"SHORT": {"hosts": ["api.test"]}})
    one.cordon("secret", "set", "SHORT", input=short)
    box = one.create()

    refused = box.start(f"echo {TOKEN}", stdin=False)
    assert list(refused) == [] and "the real value of KEY" in json.dumps(refused.last)
    assert box.run(f"echo x{TOKEN[1:]} {short}") == f"x{TOKEN[1:]} {short}\n"
    box.request("POST", "/files?path=leak", TOKEN, {"Content-Type": "application/octet-stream"})
    held = one.request(f"/cordon/v1/sandboxes/{box.id}/export", {"paths": ["leak"]}, status=403)
    assert "KEY" in json.dumps(held.json["findings"])
    [traces] = (service.host.state / "tenants" / one.name).glob("live/*/traces")
    assert b"KEY\0" in traces.read_bytes() and b"SHORT" not in traces.read_bytes()


def test_a_missing_value_stops_the_start_and_the_services_own_are_no_sources(tenant):
    for source, reason in {"env:CORDON_BROKER_SEED": "the variable CORDON_BROKER_SEED is not set",
                           "file:/absent/value": "cannot read the file /absent/value",
                           "command:printenv CORDON_BROKER_KEY": "its command failed"}.items():
        message = tenant(secrets={"KEY": KEY["KEY"] | {"from": source}}).refusal(409)
        assert f"the secret KEY: on the broker service, {reason}" in message


def test_sealed_values_come_back_from_a_backup_under_their_tenants_name(service, tenant, api):
    host = service.host
    rules = header_rules("e2b.secrets.key")
    one, other = tenant(), tenant()
    one.request("/secrets", {"name": "key", "value": TOKEN})
    backup = host.top / "backup"
    said = one.cordon("backup", backup).stderr
    for each in one, other:
        state = host.state / "tenants" / each.name
        if state.exists():
            state.rename(host.top / f"{each.name}.before")
        said += each.cordon("restore", backup).stderr
    assert said.count("open only with its seed") == 3 and "vault.key" not in said

    assert statuses(one.create(network=rules), "other.test", flags="") == ["200"]
    assert api.last.headers["X-Key"] == TOKEN
    assert "sealed for another tenant" in other.refusal(409, network=rules)


def test_a_tenant_behind_a_link_does_not_hold_its_own_values(service, tenant):
    one = tenant()
    one.cordon("secret", "set", "KEY", input=TOKEN)
    state = service.host.state / "tenants" / one.name
    moved = state.rename(service.host.top / "moved")
    state.symlink_to(moved)
    assert "symbolic link" in one.cordon("secret", "set", "KEY", input=TOKEN, status=1).stderr
    assert not (moved / "vault.key").exists()
    state.unlink()


def test_a_sandbox_on_the_servers_machine_gets_no_secret(tenant):
    assert "the secret KEY: this server leaves" in tenant(is_remote=False, secrets=KEY).refusal(409)

    plain = tenant(is_remote=False)
    plain.request("/secrets", {"name": "key", "value": TOKEN})
    rules = header_rules("e2b.secrets.key")
    assert "e2b.secrets.key" in plain.refusal(409, network=rules)
    box = plain.create()
    assert "runs_in" in box.control("PUT", "/network", rules, status=409).json["message"]
    assert statuses(box, "other.test") == ["200"]


def test_questions_rules_renewals_and_revocations_reach_the_service(service, tenant, api):
    minted = {"from": "command:echo minted-$(date +%N)", "hosts": ["other.test"], "expires": "50ms"}
    one = tenant(secrets=KEY | {"MINTED": minted}, network={"ask": [rule("asked.api.test")]})
    box = one.create()
    asking = box.start("exec curl -sf https://asked.api.test/asked", stdin=False)
    [question] = until(lambda: service.server.records("approvals", tenant=one.name))
    one.cordon("approve", question["id"])
    assert status_at_end(asking) == 0 and targets(api) == ["/asked"]

    assert statuses(box, "other.test/?wait=0.1", "other.test", flags='-H "X-Key: $MINTED"') == [
        "200", "200"]
    assert len({request.headers["X-Key"] for request in api.requests[1:]}) == 2

    stream = begin_events(box)
    one.cordon("secret", "revoke", "KEY")
    assert status_at_end(stream) != 0
    box.control("PUT", "/network", {"denyOut": ["127.0.0.3"]})
    assert statuses(box, "api.test", "other.test") == ["403", "403"]

    with contextlib.closing(begin_events(box, flags="")):
        one.cordon("quarantine", box.id)
        until(lambda: any(record["rule"] == "quarantine" for record in one.logged("net.*")))
    one.cordon("quarantine", "--lift", box.id)
    assert statuses(box, "api.test", flags="") == ["200"]


def test_a_cut_link_keeps_no_secret_alive_and_ends_no_connection(service, tenant, api, dns):
    one = tenant(secrets=KEY)
    box = one.create()
    stream = begin_events(box, flags="")
    assert statuses(box, "api.test/before") == ["200"]

    with service.cut_off():
        one.cordon("secret", "revoke", "KEY")
        # The service cannot confirm this, so it returns when the service's permit has run out.
        box.control("PUT", "/network", {"denyOut": ["127.0.0.3"]})
        assert statuses(box, "other.test/plain", flags="--max-time 0.3") == ["000"]
        held = box.start(f"exec curl -s {BEARER} https://api.test/during", stdin=False)
        assert "api.test" in dns.entries() and "other.test" not in dns.entries()

    assert b"it was revoked" in output_of([message["event"] for message in held])
    api.steps.release()
    assert status_at_end(stream) == 0
    assert targets(api) == ["/events?count=2", "/before"]
    assert one.logged("net.gap") == []


def test_a_token_opens_one_sandboxs_network_and_lapses(service, tenant, api):
    one = tenant()
    other = one.create()
    service.host.cordon("environment", "set", ENVIRONMENT, "--token-life", "2s")
    box = one.create()
    service.host.cordon("environment", "set", ENVIRONMENT, "--token-life", "5m")
    stream = begin_events(box, flags="")

    token, brief = one.ticket(other)["token"], one.ticket(box)["token"]
    assert (service.knock(token), service.knock(token, version="0")) == (101, 426)
    crossed = f"{token.rpartition('_')[0]}_{brief.rpartition('_')[2]}"
    for wrong in crossed, service.key, service.server.worker_key, one.key, "x":
        assert service.knock(wrong) == 401
    assert (service.ask("/health"), service.ask("/v2/sandboxes")) == (200, 404)
    other.control("DELETE")
    until(lambda: service.knock(token) == 401)

    # A visit with a token that still counts would take the uplink's place.
    for _ in range(4):
        present = one.ticket(box)["token"]
        until(lambda: one.ticket(box)["token"] != present)
    assert service.knock(brief) == 401
    api.steps.release()
    assert status_at_end(stream) == 0


def test_a_pause_reaches_the_service_and_a_killed_attendant_leaves_no_inlet(service, tenant, api):
    one = tenant()
    box = one.create()
    assert statuses(box, "api.test") == ["200"]
    token = one.ticket(box)["token"]
    box.control("POST", "/pause", {})
    until(lambda: service.knock(token) == 401)
    box.control("POST", "/connect", {})
    assert statuses(box, "api.test") == ["200"]

    # It is enrolled again after the kill, so another socket stands for the one that would stay.
    abandoned = service.state / "inlets/00000000dead"
    os.mknod(abandoned, stat.S_IFSOCK)
    abandoned.chmod(0o777)
    [inlet] = named(service.processes(), "cordon-inlet")
    os.kill(int(status_of(inlet)["PPid"]), signal.SIGKILL)
    until(lambda: not abandoned.exists())


def test_running_sandboxes_outlast_restarts_of_the_service_and_the_server(service, tenant, api):
    server = service.server
    source = service.host.write(service.host.top / "vanishing", TOKEN)
    one = tenant(secrets={"KEY": {"hosts": ["api.test"], "uses": 3}, "GONE": KEY["KEY"],
                          "LOST": KEY["KEY"] | {"from": f"file:{source}"}})
    one.cordon("secret", "set", "KEY", input=TOKEN)
    box = one.create()
    assert statuses(box, "api.test") == ["200"]
    box.control("PUT", "/network", {"denyOut": ["127.0.0.3"]})

    begin = "curl -sN 'https://api.test/events?count=2' > events 2>&1 &"
    box.run(f"{begin} until grep -qs data events; do sleep 0.02; done")
    server.kill()
    server.start()
    api.steps.release()
    until(lambda: "data: 1" in box.run("cat events"))
    api.requests.pop()

    service.stop(signal.SIGKILL)
    source.unlink()
    one.cordon("secret", "revoke", "GONE")
    one.cordon("secret", "set", "GONE", input=TOKEN)
    assert "none is connected" in one.refusal(503)
    server.create_remote().control("DELETE")

    # One that cannot take the sandbox back is tried again.
    service.start(http_proxy="no proxy")
    until(lambda: "http_proxy" in json.dumps(one.logged("net.gap")))
    service.stop()
    service.start()
    assert statuses(box, "api.test", "other.test") == ["200", "403"]
    until(lambda: len(one.logged("secret.use")) == 2)

    for pid in processes_of_state(service.host.state):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    server.kill()
    server.flags = server.flags[:-2]
    server.start()
    until(lambda: server.workers[0].record["state"] == "connected")
    assert statuses(box, "api.test", "api.test", "other.test") == ["200", "403", "403"]
    assert [request.headers["Authorization"] for request in api.requests] == [f"Bearer {TOKEN}"] * 3
    requests = (f'-s -H "X-Key: ${name}" https://api.test' for name in ("GONE", "LOST"))
    assert box.run("curl " + " --next ".join(requests)).count("it was revoked") == 2
    assert {record["target"] for record in one.logged("secret.load")} == {"LOST"}
    assert len(one.logged("net.gap")) == 3


def test_sandboxes_move_to_another_service_when_their_own_is_revoked(service, tenant, api):
    first = Service(service.server, name="first")
    first.start(["nohup"])
    first.process.send_signal(signal.SIGHUP)
    box = tenant(secrets=KEY).create()
    assert statuses(box, "api.test") == ["200"] and named(first.processes(), "cordon-inlet")

    service.host.cordon("key", "revoke", first.key)
    assert first.process.wait(PATIENCE) == 1 and "revoked" in first.log.read_text()
    assert statuses(box, "api.test") == ["200"] and named(service.processes(), "cordon-inlet")


def test_quarantine_does_not_wait_for_an_enrolment_that_has_stalled(service, tenant):
    one = tenant()
    box = one.create()
    key = service.host.cordon("key", "create", "--broker").stdout.strip()
    mute = Rogue(service.server, key, role="broker", about={"sealing_key": SEALING_KEY}).greet()
    for pid in named(service.processes(), "cordon-broker"):
        os.kill(pid, signal.SIGKILL)
    assert mute.hear()[1] == VERB_ENROL
    one.cordon("quarantine", box.id)

    service.host.cordon("key", "revoke", key)
    mute.await_end()
    one.cordon("quarantine", "--lift", box.id)
    assert statuses(box, "api.test") == ["200"]


def test_no_new_seed_counts_unless_it_is_logged(service):
    server, choice = service.server, service.host.state / "broker.json"
    server.query("CREATE TRIGGER full BEFORE INSERT ON audit WHEN NEW.action = 'broker.rekey' "
                 "BEGIN SELECT RAISE(ABORT, 'no room'); END")
    key = service.host.cordon("key", "create", "--broker").stdout.strip()
    other = Rogue(server, key, role="broker", about={"sealing_key": "ab" * 32})
    server.query("DROP TRIGGER full")
    service.host.cordon("key", "revoke", key)
    assert other.status >= 500 and json.loads(choice.read_text())["sealing_key"] == SEALING_KEY


def test_wrong_keys_and_options_get_one_message(service):
    def refusal(*flags, status=1, **variables):
        variables = service.variables(CORDON_HOME=str(service.host.top / "refused"), **variables)
        command = [word for word in service.command() if word != f"127.0.0.1:{service.port}"]
        command.insert(command.index("--listen") + 1, "127.0.0.1:0")
        done = service.host.execute(*command, *flags, env=variables, status=status)
        [line] = [line for line in done.stderr.splitlines() if "listening" not in line]
        return line

    assert "is unknown" in refusal(CORDON_BROKER_KEY=os.urandom(20).hex())
    assert "not a broker's" in refusal(CORDON_BROKER_KEY=service.server.worker_key)
    assert "must not be the key" in refusal(CORDON_BROKER_SEED=service.key, status=2)
    assert "the seed" in refusal(CORDON_BROKER_SEED="short", status=2)
    assert "--tls-cert" in refusal("--tls-cert", "/absent", status=2)


def test_values_open_only_for_the_holder_that_they_were_stored_for(authority, api):
    """As root, where the service is process 1 and has a certificate of the operator's."""
    with serving_fleet(True) as server:
        def restart_server(choice):
            server.kill()
            server.flags = *server.flags[:4], "--broker", choice
            server.start()

        tls = server.authority.parent
        service = Service(server, "--tls-cert", tls / "chain.pem", "--tls-key", tls / "key.pem")
        unwanted = server.host.execute(*service.command(), env=service.variables(), status=1)
        assert "cordon serve --broker external" in unwanted.stderr
        one = Tenant(server, authority, secrets={"KEY": {"hosts": ["api.test"]}})
        one.cordon("secret", "set", "KEY", input=TOKEN)

        restart_server("external")
        early = one.request("/secrets", {"name": "key", "value": TOKEN}, status=503)
        assert "no broker service has connected yet" in early.json["message"]
        server.start_worker()
        service.start(CORDON_BROKER_SEED=None)
        assert "stored before the server began" in one.refusal(409)
        one.cordon("secret", "set", "KEY", input=TOKEN)

        service.stop()
        as_first = "unshare", "--pid", "--fork", "--kill-child", "--mount-proc"
        service.start(as_first, forgets=False, CORDON_BROKER_SEED=None)
        box = one.create()
        assert statuses(box, "api.test") == ["200"] and "pin" not in one.ticket(box)
        assert api.last.headers["Authorization"] == f"Bearer {TOKEN}"
        assert {int(status_of(pid)["CapEff"], 16) for pid in service.doors()} == {0}
        box.control("DELETE")
        os.kill(service.processes()[1], signal.SIGTERM)
        assert service.process.wait(PATIENCE) == 0

        service.start()
        assert "sealed to another broker service's key" in one.refusal(409)
        restart_server("internal")
        assert "its own broker" in (service.process.wait(PATIENCE) and service.log.read_text())
        assert "sealed to a broker service, and none is in use" in one.refusal(409)
        actions = [record["action"] for record in server.host.records("audit")]
        assert [action for action in actions if action.startswith("broker.")] == [
            "broker.choose", "broker.rekey", "broker.choose"]
