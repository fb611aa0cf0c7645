"""The network of a sandbox on a worker that has a network namespace of its own."""

import contextlib
import itertools
import json
import os
import signal
import socket
import stat
import struct
from pathlib import Path

import pytest

from driver import rule, status_of, targets
from forensics import named, search_files, search_processes
from host import PATIENCE
from servers.recorder import Handler, Listener
from serving import until
from sites import OFFICE, begin_events, status_at_end, statuses
from upstreams import ADDRESSES, TOKEN
from workers import ENVIRONMENT

BEARER = '-H "Authorization: Bearer $KEY"'
KEY = {"KEY": {"from": "env:TOKEN", "hosts": ["api.test"]}}
CURL_WAS_RESET = 56


def via_worker(host, **limits):
    return {"host": host, "via": "worker", **limits}


@pytest.fixture(params=["namespace", "landlock"])
def either(request, sites):
    """The first is root's, and the second an ordinary user's."""
    return sites(request.param)


@pytest.fixture
def site(sites):
    return sites("landlock")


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

    box.run("dig +edns with-edns.test")

    box.control("DELETE")
    until(lambda: either.logged() >= {
        ("net.resolve", "with-edns.test", "deny"),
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
