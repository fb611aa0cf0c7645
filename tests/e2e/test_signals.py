"""Exit statuses, signals, and the end of a task's processes."""

import json
import os
import select
import signal
import subprocess
from pathlib import Path

import pytest

from console import wait_until
from host import PATIENCE

FORWARDED = ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM"]
IDLE = "echo ready; while :; do sleep 0.05; done"


def start(host, script, *flags, wrapper=(), **options):
    """Returns once the script has printed a line."""
    command = (host.program, "run", *flags, "--", "sh", "-c", script)
    process = host.start("env", "--default-signal", *wrapper, *command, **options)
    assert process.stdout.readline() == "ready\n"
    return process


def states(mark):
    """The state of each process that has the mark as its name."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cmdline").read_bytes().startswith(mark.encode() + b"\0"):
                found.append((process / "stat").read_text().rpartition(") ")[2][0])
        except OSError:
            continue
    return found


def start_with_daemons(host, **options):
    """A command that waits for a line, beside a job and a daemon that ignore polite signals."""
    mark = host.top.name
    host.write("daemon", f"trap '' HUP INT TERM; exec -a {mark} sleep 1000")
    script = "bash daemon & setsid -f bash daemon; echo ready; read line"
    process = start(host, script, stdin=subprocess.PIPE, **options)
    wait_until(lambda: len(states(mark)) == 2)
    return process, mark


@pytest.mark.parametrize("status", [0, 1, 3, 124, 125, 127, 255])
def test_the_status_is_the_commands_own(host, status):
    assert host.inside(f"exit {status}", status=status).stderr == ""


@pytest.mark.parametrize("name", ["TERM", "KILL", "SEGV", "PIPE"])
def test_death_by_a_signal_gives_128_more(host, name):
    result = host.top / "result"
    status = 128 + signal.Signals["SIG" + name]
    host.inside(f"kill -{name} $$", "--result", result, status=status)
    record = json.loads(result.read_text())
    assert (record["exit_code"], record["limit"]) == (status, None)


@pytest.mark.parametrize("name", FORWARDED)
def test_a_signal_is_forwarded(host, name):
    process = start(host, f"trap 'echo caught; exit 7' {name}; {IDLE}")
    process.send_signal(signal.Signals["SIG" + name])
    assert process.communicate(timeout=PATIENCE)[0] == "caught\n"
    assert process.returncode == 7


@pytest.mark.parametrize("name, child", [("USR1", 0), ("ALRM", 0), ("TERM", 143)])
def test_only_a_signal_that_ends_a_job_reaches_the_children(host, name, child):
    process = start(host, f"trap : {name}; sh -c 'echo ready; exec sleep 1'; echo $?")
    process.send_signal(signal.Signals["SIG" + name])
    assert process.communicate(timeout=PATIENCE)[0] == f"{child}\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_changes_are_kept_when_a_signal_ends_the_command(host, number):
    process = start(host, f"echo work >file; {IDLE}")
    process.send_signal(number)
    assert process.wait(PATIENCE) == 128 + number
    host.cordon("apply")
    assert host.read("file") == "work\n"


def test_a_killed_command_does_not_wait_for_a_reader(host):
    reading, writing = os.pipe()
    with open(reading), open(writing, "w") as pipe:
        process = host.start(host.program, "run", "--", "yes", stdout=pipe)
        wait_until(lambda: not select.select([], [pipe], [], 0)[1])
        process.terminate()
        assert process.wait(PATIENCE) == 143


def test_a_command_out_of_time_does_not_wait_for_a_reader(user):
    process = user.start(user.program, "run", "--timeout", "1s", "--", "yes")
    assert process.wait(PATIENCE) == 124


def test_a_command_that_ended_by_itself_waits_for_a_slow_reader(user):
    done = user.outside(f"{user.program} run -- head -c 100000 /dev/zero | (sleep 2.5; wc -c)")
    assert done.stdout == "100000\n"


def test_nohup_protects_the_command(host):
    script = "trap 'exit 7' TERM; " + IDLE
    for wrapper, status in ((["nohup"], 7), ([], 129)):
        process = start(host, script, wrapper=wrapper)
        process.send_signal(signal.SIGHUP)
        process.terminate()
        assert process.wait(PATIENCE) == status


def test_the_command_starts_with_no_signal_blocked_or_ignored(host):
    command = (host.program, "run", "--", "grep", "^Sig[BI]", "/proc/self/status")
    done = host.execute("env", "--default-signal", *command)
    blocked, ignored = (int(mask, 16) for mask in done.stdout.split()[1::2])

    # glibc keeps signals 32 and 33 to itself: make leaves them ignored, and env cannot reset them.
    assert (blocked, ignored & ~(0b11 << 31)) == (0, 0)


def test_helpers_and_later_commands_do_not_inherit_what_is_ignored(user):
    def masks(text):
        blocked, ignored = (int(mask, 16) & ~(0b11 << 31) for mask in text.split()[1::2])
        return blocked, ignored

    careless = "env", "--default-signal", "--ignore-signal=HUP,TERM", "--block-signal=USR1"
    show = "grep ^Sig[BI] /proc/self/status"
    source = f"command:{show} > {user.top}/seen; echo a-value-that-is-long-enough"
    policy = {"network": {"allow": ["api.test"]},
              "secrets": {"KEY": {"from": source, "hosts": ["api.test"]}}}
    user.execute(*careless, user.program, "run", *user.policy(json.dumps(policy)), "--", "true")

    # It shares the caller's terminal, so it ignores that terminal's signals as Cordon does.
    kept = signal.SIGHUP, signal.SIGTTIN, signal.SIGTTOU
    assert masks((user.top / "seen").read_text()) == (0, sum(1 << each - 1 for each in kept))

    user.execute(*careless, user.program, "create", "box")
    user.execute(*careless, user.program, "exec", "box", "--", "true")
    assert masks(user.cordon("exec", "box", "--", *show.split()).stdout) == (0, 0)


def test_suspending_cordon_suspends_every_process(host):
    process, mark = start_with_daemons(host, process_group=0)
    process.send_signal(signal.SIGTSTP)
    wait_until(lambda: states(mark) == ["T", "T"])
    wait_until(lambda: "stopped" in Path(f"/proc/{process.pid}/status").read_text())
    process.send_signal(signal.SIGCONT)
    wait_until(lambda: states(mark) == ["S", "S"])
    process.communicate("\n", timeout=PATIENCE)
    assert process.returncode == 0


def test_no_process_survives_the_command(host):
    process, mark = start_with_daemons(host)
    process.communicate("\n", timeout=PATIENCE)
    assert (process.returncode, states(mark)) == (0, [])


def test_no_process_survives_cordon_being_killed(host):
    process, mark = start_with_daemons(host)
    process.kill()
    wait_until(lambda: not states(mark))


def test_no_process_survives_a_suspended_cordon_being_killed(host):
    process, mark = start_with_daemons(host, process_group=0)
    process.send_signal(signal.SIGTSTP)
    wait_until(lambda: states(mark) == ["T", "T"])
    process.kill()
    wait_until(lambda: not states(mark))


def test_orphans_are_reaped(host):
    host.inside("orphan=$(sh -c 'true & echo $!'); while [ -e /proc/$orphan ]; do sleep 0.01; done")
