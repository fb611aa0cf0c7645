"""Freezing a sandbox, cutting it off, and keeping what it left."""

import hashlib
import json
import os
import signal
import socket
import tarfile
import time

import pytest

from asking import finish, questions
from console import wait_until
from driver import Sandbox, allowing, audited, family_of, status_of
from lasting import Box
from trees import staged_id

# A timer would undo SIGSTOP for it.
COUNTER = """
import ctypes, itertools, os, time
libc = ctypes.CDLL(None)
timer = ctypes.c_void_p()
libc.timer_create(1, (ctypes.c_int * 16)(0, 0, 18, 0), ctypes.byref(timer))
libc.timer_settime(timer, 0, (ctypes.c_long * 4)(0, 5000000, 0, 5000000), None)
print("ready", flush=True)
while not os.path.exists("shared/end"):
    with open("shared/beats", "a") as beats:
        beats.write(".")
    time.sleep(0.005)
"""


def latest_id(host):
    return host.records("audit", "--action", "sandbox.start")[-1]["sandbox"]


def start_counter(host, way, *debugger):
    flags = "--write", host.mkdir("shared")
    if way == "exec":
        Box.create(host, "box", *flags)
    command = {"run": ["run", *flags], "name": ["run", "--name", "box", *flags],
               "exec": ["exec", "box"]}[way]
    code = COUNTER.replace("libc.timer_settime", "#") if debugger else COUNTER
    process = host.start(host.program, *command, "--", *debugger, "python3", "-B", "-c", code)
    assert process.stdout.readline() == "ready\n"
    wait_until((host.workspace / "shared/beats").exists)
    return process


def is_counting(host):
    before = host.read("shared/beats")
    time.sleep(0.15)
    return host.read("shared/beats") != before


@pytest.mark.parametrize("way", ["run", "name", "exec"])
def test_processes_are_frozen_until_it_is_lifted(host, way):
    process = start_counter(host, way)
    sandbox = latest_id(host)
    for _ in "ab":
        host.cordon("quarantine", sandbox[:6], "--reason", "odd traffic")
        assert not is_counting(host)
    assert [(each["id"], each["reason"]) for each in host.records("quarantine")] == [
        (sandbox, "odd traffic")]

    host.cordon("quarantine", "--lift", sandbox)
    wait_until(lambda: is_counting(host))
    host.write("shared/end", "")
    finish(process)
    assert host.records("quarantine") == [] and audited(host, "quarantine.lift", "allow")


def test_a_freeze_that_failed_is_tried_again_and_not_taken_for_done(user):
    start_counter(user, "run")
    command = "quarantine", latest_id(user)
    refusing = "strace", "-f", "-I", "1", "-o", "/dev/null", "-e", "inject=ptrace:error=EPERM"
    tracer = user.start(*refusing, user.program, *command)
    assert "not all its processes are frozen" in tracer.stderr.readline()

    assert "does not let you trace" in user.cordon(*command, status=1).stderr
    assert is_counting(user)

    tracer.terminate()
    tracer.wait()
    user.cordon(*command)
    assert not is_counting(user)


def test_it_needs_no_help_from_the_supervisor(user):
    process = start_counter(user, "run")
    time.sleep(0.15)
    process.send_signal(signal.SIGSTOP)
    user.cordon("quarantine", latest_id(user))
    assert not is_counting(user)


def test_a_frozen_task_can_be_killed_and_leaves_no_process(user):
    process = start_counter(user, "run")
    user.cordon("quarantine", latest_id(user))
    family = family_of(process.pid)
    jailer, = {int(status_of(pid)["TracerPid"]) for pid in family} - {0}
    process.kill()
    wait_until(lambda: all(status_of(pid).get("State", "Z")[0] == "Z" for pid in family + [jailer]))


def test_a_task_keeps_its_files_though_it_is_killed_and_its_workspace_moved(user):
    process = user.start(user.program, "run", "sh", "-c", "touch a; echo ready; sleep 600")
    process.stdout.readline()
    user.cordon("quarantine", latest_id(user))
    process.terminate()
    assert "quarantine" in process.stderr.readline()
    process.kill()
    process.wait()
    user.workspace.rename(user.home / "suspect")
    user.mkdir(user.workspace)
    wait_until(lambda: user.inside("true") and not any((user.state / "running").iterdir()))
    assert list(user.state.glob("staged/*/0/upper/a"))


def test_a_named_one_is_frozen_again_if_its_freezer_is_killed(user):
    start_counter(user, "exec")
    family = family_of(Box(user, "box").inspect()["usage"]["supervisor"])
    user.cordon("quarantine", "box")
    freezer, = {int(status_of(pid).get("TracerPid", 0)) for pid in family} - {0}
    os.kill(freezer, signal.SIGKILL)
    wait_until(lambda: status_of(freezer) == {})
    wait_until(lambda: not is_counting(user))


@pytest.mark.parametrize("way", ["run", "exec"])
def test_what_a_debugger_has_goes_on_after_a_lift(user, way):
    start_counter(user, way, "strace", "-o", "/dev/null", "-e", "none")
    user.cordon("quarantine", latest_id(user))
    user.cordon("quarantine", "--lift", latest_id(user))
    wait_until(lambda: is_counting(user))


def test_connections_are_cut_and_placeholders_void(host, api):
    host.env["KEY"] = "the-real-value-of-the-key"
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        sandbox = Sandbox(host, *allowing(host, "api.test", network={"forward": [port]},
                                          secrets={"KEY": {"hosts": ["api.test"]}}))
        sandbox.connect("127.0.0.1", port)
        peer = server.accept()[0]
        kept = sandbox.connect("api.test", 443, "api.test")
        bearer = {"Authorization": f"Bearer {sandbox.variable('KEY')}"}
        assert sandbox.ask(kept, "/", "api.test", headers=bearer).status == 200

        host.cordon("quarantine", latest_id(host))
        with peer, pytest.raises(ConnectionResetError):
            peer.recv(1, socket.MSG_DONTWAIT)

    host.cordon("quarantine", "--lift", latest_id(host))
    assert sandbox.ask(kept, "/", "api.test", headers=bearer).status is None
    assert sandbox.statuses("https://api.test/", headers=bearer) == [200]
    assert "quarantine" in sandbox.finish()


def test_a_process_that_got_loose_reaches_nothing(user, api):
    """The broker starts only afterwards here, and must find out by itself."""
    sandbox = Sandbox(user, *allowing(user, "api.test"))
    user.cordon("quarantine", latest_id(user))
    (user.state / "running" / latest_id(user) / "warrant").unlink()
    assert sandbox.shell("curl -s http://api.test/ || echo cut").endswith("cut\n")
    assert api.requests == []
    user.cordon("quarantine", "--lift", latest_id(user))
    assert sandbox.statuses("http://api.test/") == [200]


def test_nothing_of_a_named_one_runs_leaves_or_is_lost(user):
    box = Box.create(user, "box", *user.policy("retention: {stopped: 1s}"))
    trap = "trap 'touch last-words' TERM; touch a; while :; do sleep 0.01; done"
    process = box.start(trap)
    wait_until(lambda: box.output("ls") == "a\n")
    box.do("quarantine")
    refused = {
        ("exec", "box", "true"): 125, ("run", "--name", "box", "true"): 125, ("resume", "box"): 1,
        ("fork", "box", "twin"): 1, ("snapshot", "create", "box", "saved"): 1, ("rm", "box"): 1,
        ("discard", "box"): 1, ("apply", "box"): 3, ("export", "box", "a"): 3,
    }
    for is_running in True, False:
        for command, status in refused.items():
            assert "quarantine" in user.cordon(*command, status=status).stderr, command
        assert box.state() == ("paused" if is_running else "stopped")
        box.do("stop")
    finish(process, 137)

    time.sleep(1.05)
    assert user.records("gc") == []
    assert [each["path"] for each in user.records("diff", "box")] == ["a"]
    box.do("quarantine", "--lift")
    assert [each["name"] for each in user.records("gc")] == ["box"]


def test_staged_changes_neither_leave_nor_expire(user):
    sandbox = staged_id(user.inside("touch a", *user.policy("retention: {staged: 2s}")))
    user.cordon("quarantine", sandbox)
    time.sleep(2.05)
    assert user.records("gc") == []
    for command, status in (("apply",), 3), (("export", sandbox, "a"), 3), (("discard",), 1):
        assert "--lift" in user.cordon(*command, status=status).stderr
    assert [each["rule"] for each in audited(user, "apply", "deny")] == ["quarantine"]

    (user.state / "expiry").unlink()
    (user.state / "expiry").symlink_to("absent/expiry")
    user.cordon("quarantine", "--lift", sandbox)
    user.cordon("apply")
    assert (user.workspace / "a").exists()


def test_its_questions_cannot_be_approved(user):
    user.start(user.program, "run", *user.policy("gate: [{tool: exec, match: {command: id}, "
                                                 "then: ask}]"), "--", "env", "id")
    question, = questions(user)
    user.cordon("quarantine", question["sandbox"])
    assert "quarantine" in user.cordon("approve", question["id"], status=1).stderr
    user.cordon("deny", question["id"])


@pytest.mark.parametrize("name", [[], ["--name", "box"]])
def test_the_evidence_is_whole_and_holds_no_secret(host, name):
    host.env["KEY"] = "the-real-value-of-the-key"
    script = "echo loot >a; ln -s /etc/passwd link; echo tool >/tmp/b; echo ready; exec sleep 600"
    process = host.start(host.program, "run", *name, "--secret", "KEY@api.test", "--",
                         "sh", "-c", script)
    process.stdout.readline()
    bundle = host.top / "bundle"
    host.cordon("quarantine", latest_id(host), "--evidence", bundle)

    parts = {path.name: path.read_bytes() for path in bundle.iterdir()}
    manifest = json.loads(parts.pop("manifest.json"))
    assert manifest["sha256"] == {key: hashlib.sha256(parts[key]).hexdigest() for key in parts}
    assert audited(host, "quarantine.evidence", "allow")[0]["detail"] == manifest
    host.cordon("audit", "verify", "--head", manifest["audit_head"])
    assert bundle.stat().st_mode & 0o777 == 0o700 and b"real-value" not in b"".join(parts.values())
    assert b"600" in parts["processes.jsonl"] and b'"quarantine"' in parts["audit.jsonl"]
    assert json.loads(parts["impact.json"])["secrets"][0]["name"] == "KEY"

    with tarfile.open(bundle / "files.tar") as files, tarfile.open(bundle / "scratch.tar") as more:
        members = {each.name.split("/")[-1]: each for each in files}
        assert files.extractfile(members["a"]).read() == b"loot\n" and members["link"].issym()
        assert "traces" not in members and more.extractfile("tmp/b").read() == b"tool\n"
    again = host.cordon("quarantine", latest_id(host), "--evidence", bundle, status=1)
    assert "exists" in again.stderr


@pytest.mark.parametrize("arguments, status", [
    (["absent"], 1), (["--lift", "box"], 1), (["--lift"], 2), (["box", "--json"], 2),
    (["box", "--lift", "--evidence", "x"], 2),
])
def test_wrong_usage(user, arguments, status):
    box = Box.create(user)
    user.cordon("quarantine", *arguments, status=status)
    box.run("true")
