"""The uplink of a sandbox on a worker: its token, and what it may claim and do."""

import contextlib
import ctypes
import itertools
import json
import os
import re
import select
import shutil
import socket
import stat
import struct
import subprocess
from pathlib import Path

import pytest

from checkout import SOURCE
from driver import family_of, rule, status_of
from forensics import named
from host import PATIENCE
from serving import until
from sites import begin_events, status_at_end, statuses
from upstreams import ADDRESSES
from workers import ENVIRONMENT

LINK_LISTENERS, LINK_TALLY = 101, 106  # as in src/network/protocol.h
CAP_DAC_READ_SEARCH = 1 << 2
SYS_LANDLOCK_CREATE_RULESET = 444
_thieves = itertools.count()


@pytest.fixture
def site(sites):
    return sites("landlock")


def installed_uplink(site):
    return Path(site.host.program).parent.parent / "libexec/cordon/cordon-uplink"


class Thief:
    """The real uplink, run beside the server with a copied token and a ticket that it has forged.
    It claims whatever destination it is told to."""

    def __init__(self, site, ticket, program=None):
        home = site.host.mkdir(site.host.top / f"thief{next(_thieves)}")
        home.chmod(0o700)
        rules = json.dumps({"network": {"allow": ["127.0.0.0/8:*"]}})
        site.host.write(home / "tickets/stolen",
                        json.dumps(ticket | {"url": site.server.url, "rules": rules}))

        self.link, far_link = socket.socketpair()
        (self.connections, far), (self.questions, other) = (
            socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM) for _ in range(2))
        self.process = site.host.start(program or installed_uplink(site), "stolen", stdin=far_link,
                                       stdout=subprocess.DEVNULL, env={"CORDON_HOME": str(home)})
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


def test_what_the_uplink_starts_can_write_no_file_and_signal_no_other_process(site, create):
    """A script takes the dialler's place, and inherits the uplink's rules."""
    abi = ctypes.CDLL(None).syscall(SYS_LANDLOCK_CREATE_RULESET, None, 0, 1)
    if abi < 6:
        pytest.skip("this kernel has no Landlock of ABI 6 or later")
    host = site.host
    folder = host.mkdir(host.top / "stand-in")
    kept = host.write(folder / "kept", "kept")
    bystander = host.start("sleep", "infinity")
    stand_in = host.write(folder / "cordon-dialler", f"""#!/bin/sh
        for deed in 'echo >/dev/null' 'echo >{folder}/new' 'truncate -cs 0 {kept}' \\
                'rm {kept}' 'kill -0 {bystander.pid}'; do
            sh -c "$deed" 2>/dev/null && printf 'done ' || printf 'refused '
        done >&2
        echo >&2""", 0o755)
    uplink = shutil.copy(installed_uplink(site), folder)

    ticket = site.ticket(create(site, site.tenant(rule("api.test"))))
    with contextlib.closing(Thief(site, ticket, uplink)) as thief:
        assert thief.process.stderr.readline().split() == ["done"] + ["refused"] * 4
    assert kept.read_text() == "kept"
    assert host.execute(stand_in).stderr.split() == ["done"] * 5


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


def test_a_revoked_workers_tokens_are_void(sites, create, api):
    site = sites("namespace")
    box = create(site, site.tenant(f"{ADDRESSES['other.test']}:80"))
    ticket = site.ticket(box)
    with contextlib.closing(Thief(site, ticket)) as thief:
        assert thief.get(ADDRESSES["other.test"]) == b"HTTP/1.1 200"
        site.host.cordon("key", "revoke", site.server.worker_key)
        assert knock(site.server, ticket["token"]) == 401
        until(thief.is_refused)
