"""The landlock tier: processes, shared objects, and the mediator itself. See mediated.py."""

import os
import signal
from pathlib import Path

import pytest

import mediated
from console import wait_until
from driver import family_of, status_of
from host import PATIENCE
from mediated import start
from sanitizers import IS_SANITIZED
from test_landlock import TIER

forbid = mediated.forbid
task = mediated.task
beside = mediated.beside
sibling = mediated.sibling
person = mediated.person


def test_only_its_own_processes_can_be_rescheduled(task, beside):
    changes = [
        "resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0)) and None",
        "os.setpriority(os.PRIO_PROCESS, pid, 19)",
        "os.sched_setaffinity(pid, [min(os.sched_getaffinity(0))])",
        "os.sched_setscheduler(pid, os.SCHED_BATCH, os.sched_param(0))",
        "os.sched_setparam(pid, os.sched_param(0))",
        "'EPERM' if 'not permitted' in shell(f'ionice -c3 -p {pid}') else None",
    ]
    child = "subprocess.Popen(['cat'], stdin=subprocess.PIPE, start_new_session=True)"
    own, other = (each(f"child = {child}; child.pid") for each in (task, beside))
    nice = os.getpriority(os.PRIO_PROCESS, other)
    for pid in other, task.mediator():
        assert [task(f"pid = {pid}; {each}") for each in changes] == ["EPERM"] * len(changes)
    assert task(f"os.setpriority(os.PRIO_PGRP, {other}, 19)") == "ESRCH"
    assert os.getpriority(os.PRIO_PROCESS, other) == nice

    assert task(f"os.setpriority(os.PRIO_PGRP, {own}, 19)") is None
    assert os.getpriority(os.PRIO_PROCESS, own) == 19
    assert [task(f"pid = {own}; {each}") for each in changes] == [None] * len(changes)
    assert os.sched_getscheduler(own) == os.SCHED_BATCH
    assert [beside(f"pid = {other}; {each}") for each in changes] == [None] * len(changes)


def test_sigio_reaches_no_process_outside(task, beside):
    ring = """
        reader, writer = os.pipe()
        fcntl.fcntl(reader, fcntl.F_SETOWN, {})
        fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
        os.write(writer, b"x")"""
    block = "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO]); os.getpid()"
    is_pending = "signal.SIGIO in signal.sigpending()"
    task(ring.format(beside(block)))
    task(ring.format(task(block)))
    assert task(is_pending) and not beside(is_pending)


def test_objects_that_the_whole_machine_shares_are_absent(task, beside):
    calls = {
        "call('shmctl', call('shmget', 0, 4096, 0o600), 0, None)": "ENOSYS",
        "call('semctl', call('semget', 0, 1, 0o600), 0, 0)": "ENOSYS",
        "call('msgctl', call('msgget', 0, 0o600), 0, None)": "ENOSYS",
        "call('mq_open', b'/cordon-test', os.O_CREAT, 0o600, None); "
        "call('mq_unlink', b'/cordon-test')": "ENOSYS",
    }
    assert {each: task(each) for each in calls} == calls
    assert [beside(each) for each in calls] == [0] * len(calls)

    numbers = {"x86_64": (250, 279, 317), "aarch64": (219, 239, 277)}
    keyctl, move_pages, seccomp = numbers[os.uname().machine]
    io_uring_setup, process_madvise, setxattrat, file_setattr = 425, 440, 463, 469
    for number in keyctl, move_pages, io_uring_setup, process_madvise, setxattrat, file_setattr:
        assert task(f"call('syscall', {number}, 0, 0, 0, 0, 0, 0)") == "ENOSYS"
    assert task("call('unshare', 0x10000000)") == "EPERM"
    assert task("fcntl.ioctl(os.openpty()[1], 0x5412, b'x')") == "EPERM"

    # The second has no listener, and gets as far as reading its filter.
    assert task(f"call('syscall', {seccomp}, 1, 8, None)") == "EBUSY"
    assert task(f"call('syscall', {seccomp}, 1, 0, None)") == "EFAULT"


def test_the_mediator_is_confined(task):
    status = status_of(task.mediator())
    assert (status["NoNewPrivs"], int(status["CapEff"], 16)) == ("1", 0)
    assert int(status["Seccomp_filters"]) > int(status_of(task.process.pid)["Seccomp_filters"])


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can count the mediator's descriptors")
def test_a_flood_leaves_nothing_behind(task, sibling):
    descriptors = Path(f"/proc/{task.mediator()}/fd")
    before = len(os.listdir(descriptors))

    # More connections than the table has room for, and then more than may wait to be accepted.
    assert task("""
        server = socket.create_server(("127.0.0.1", 0))
        address = server.getsockname()
        for _ in range(9000):
            with socket.socket() as peer:
                peer.connect(address)
                os.close(call("accept", server.fileno(), None, None))
        count = 0
        with contextlib.suppress(OSError):
            while count < 5000:
                with socket.socket() as peer:
                    peer.connect(address)
                count += 1
        count""") <= 4096
    assert sibling("socket.create_server(('127.0.0.1', 0)).close()") is None
    task("server.close()")
    wait_until(lambda: len(os.listdir(descriptors)) <= before)
    assert int(status_of(task.mediator())["RssAnon"].split()[0]) < 16 * 1024 or IS_SANITIZED


def test_a_broker_that_falls_behind_holds_back_only_connections(task):
    task("address = socket.gethostbyname('tcp.test'), 9")
    broker = [pid for pid in family_of(task.process.pid)
              if status_of(pid).get("Name") == "cordon-broker"][-1]
    os.kill(broker, signal.SIGSTOP)
    try:
        task("""
            def dial():
                for _ in range(600):
                    with socket.socket() as peer:
                        peer.connect(address)
                    made.append(peer)
            made = []
            dialler = threading.Thread(target=dial)
            dialler.start()""")
        wait_until(lambda: task("count = len(made); time.sleep(0.1); 0 < count == len(made)"))
        assert task("dialler.is_alive()") and task("os.chmod('.', 0o755)") is None
    finally:
        os.kill(broker, signal.SIGCONT)
    assert task("dialler.join(); len(made)") == 600


def test_a_program_that_cannot_be_inspected_is_told_so(person):
    task = start(person)
    assert task("os.chmod('.', 0o700)") is None
    assert task("call('prctl', 4, 0); os.chmod('.', 0o700)") == "EPERM"
    assert "cannot be inspected" in task.finish()


def test_without_the_mediator_no_call_succeeds(person):
    task = start(person, "--read", person.shown)
    mediator = task.mediator()
    os.kill(mediator, signal.SIGSTOP)
    task.begin(f"os.chmod('{person.shown}/file', 0o600)")
    os.kill(mediator, signal.SIGKILL)
    task.process.stdin.close()
    task.process.wait(PATIENCE)
    assert task.process.stdout.read() in ("", "'ENOSYS'\n")
    assert (person.shown / "file").stat().st_mode & 0o777 == 0o644


@pytest.mark.parametrize("policy", [
    "audit: {programs: true}", "gate: [{tool: exec, match: {command: 'rm *'}, then: deny}]"])
def test_rules_for_programs_are_refused_by_name(person, policy):
    done = person.inside("echo ran", *TIER, *person.policy(policy), status=125)
    assert done.stdout == "" and "not available with isolation: landlock" in done.stderr
