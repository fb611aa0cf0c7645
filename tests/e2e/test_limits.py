"""Each limit ends a runaway and says so, whatever holds it, and lets ordinary work through."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from cgroups import can_make_cgroups, delegate
from console import wait_until

MIB = 1 << 20
HARD = "limits: {hard: true}\n"
WITHOUT_CGROUPS = {"memory": "watchdog", "cpus": "watchdog", "processes": "rlimit"}
SPIN = "while :; do :; done"


def need_cgroups():
    if os.geteuid() != 0 or not can_make_cgroups():
        pytest.skip("needs root and cgroup v1; test_unified_cgroup.py covers cgroup v2")


@pytest.fixture
def watched(user):
    """An ordinary user who has no cgroup."""
    if run(user, "true")["limits"]["memory"]["mechanism"] != "watchdog":
        pytest.skip("this user has a cgroup")
    return user


@pytest.fixture
def delegated(user):
    need_cgroups()
    with delegate(user):
        yield user


@pytest.fixture(params=["root", "watched", "delegated"])
def anyone(request):
    return request.getfixturevalue(request.param)


def run(host, script, *flags, shell="sh"):
    """The --result of a script, with its output. No runaway outlasts the time limit here."""
    path = host.top / "result.json"
    patience = () if "--timeout" in flags else ("--timeout", "30s")
    done = host.cordon("run", "--result", path, *patience, *flags, "--", shell, "-c", script,
                       status=None)
    result = json.loads(path.read_text())
    assert result["exit_code"] == done.returncode
    return {**result, "stdout": done.stdout, "stderr": done.stderr}


def run_python(host, code, *flags):
    return run(host, code, *flags, shell="python3")


def assert_ended_by(result, limit):
    status = 124 if limit == "time" else 137
    assert (result["limit"], result["exit_code"]) == (limit, status), result
    assert f"cordon: the {limit} limit (" in result["stderr"]
    assert f"limits.{limit}" in result["stderr"]


def assert_passed(result):
    assert (result["limit"], result["exit_code"]) == (None, 0), result


def mechanisms(host):
    """As --result names them, which must be what doctor says."""
    named = {key: entry["mechanism"] for key, entry in run(host, "true")["limits"].items()}
    findings = {line["check"]: line.get("mechanism") for line in host.records("doctor")}
    assert {key: findings[f"limits.{key}"] for key in named} == named
    return named


def test_every_limit_is_on_by_default(host):
    host.inside("true", "--result", host.top / "result.json")
    limits = json.loads((host.top / "result.json").read_text())["limits"]
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert limits["memory"]["value"] == machine // 2 // MIB * MIB
    assert limits["processes"]["value"] == 4096
    assert 0 < limits["disk"]["value"] <= 20 << 30
    assert limits["time"] == {"value": 7200, "mechanism": "timer"}
    assert limits["cpus"]["mechanism"] != "none"


def test_mechanisms_without_a_cgroup(watched):
    assert mechanisms(watched) == {**WITHOUT_CGROUPS, "disk": "watchdog", "time": "timer"}


@pytest.mark.parametrize("who", ["root", "delegated"])
def test_mechanisms_with_a_cgroup(request, who):
    need_cgroups()
    expected = dict.fromkeys(WITHOUT_CGROUPS, "cgroup-v1")
    assert mechanisms(request.getfixturevalue(who)).items() >= expected.items()


def test_hard_limits_are_refused_without_a_cgroup(watched):
    done = watched.inside("echo ran", *watched.policy(HARD), status=125)
    assert done.stdout == ""
    assert "limits.hard" in done.stderr and "limits.memory" in done.stderr
    assert watched.inside("echo ran", *watched.policy("limits: {hard: false}\n")).stdout == "ran\n"


def test_hard_limits_use_no_watchdog_and_keep_changes(delegated):
    result = run(delegated, "echo kept >file", *delegated.policy(HARD))
    assert_passed(result)
    assert "watchdog" not in {entry["mechanism"] for entry in result["limits"].values()}
    delegated.cordon("apply")
    assert delegated.read("file") == "kept\n"


def test_hard_disk_limit_refuses_the_write_itself(delegated):
    script = "for i in 1 2 3 4 5 6 7 8; do head -c 1M /dev/zero >$i || exit; done"
    result = run(delegated, script, "--disk", "4M", *delegated.policy(HARD))
    assert_ended_by(result, "disk")
    assert result["usage"]["disk_bytes"] <= 4 * MIB + 64 * 1024


def test_hard_limits_refuse_direct_writes(delegated):
    done = delegated.inside("true", "--workspace", "direct", *delegated.policy(HARD), status=125)
    assert "limits.hard" in done.stderr
    delegated.inside("true", "--workspace", "readonly", *delegated.policy(HARD))


MEMORY_HOGS = {
    "heap": "kept = b'x' * (96 << 20)",
    "children": "os.fork(); os.fork(); kept = b'x' * (24 << 20)",
    "shared": "kept = mmap.mmap(-1, 96 << 20)\nfor _ in range(96): kept.write(b'x' * (1 << 20))",
    "memfd": "fd = os.memfd_create('m')\nfor _ in range(96): os.write(fd, b'x' * (1 << 20))",
    "tmp": "fd = os.open('/tmp/f', os.O_CREAT | os.O_WRONLY)\n"
           "for _ in range(96): os.write(fd, b'x' * (1 << 20))",
    "inodes": "for i in range(90000): os.mknod(f'/tmp/{i}')",
}


@pytest.mark.parametrize("hog", MEMORY_HOGS)
def test_memory_limit(anyone, hog):
    code = f"import mmap, os, time\n{MEMORY_HOGS[hog]}\ntime.sleep(60)"
    assert_ended_by(run_python(anyone, code, "--memory", "48M"), "memory")


# The child gives up spare pages until its size is its parent's. Only then do the two part.
TWINS = r"""
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, SPARE = 1024, KEPT = 30 << 20 };

static long resident(pid_t pid)
{
    char text[1024] = "";
    sprintf(text, "/proc/%d/stat", pid);
    int file = open(text, O_RDONLY);
    read(file, text, sizeof text - 1);
    close(file);
    char *field = strrchr(text, ')');
    for (int passed = 0; passed < 22; passed++) {
        field = strchr(field + 1, ' ');
    }
    return atol(field);
}

static long excess(void)
{
    return resident(getpid()) - resident(getppid());
}

int main(void)
{
    char *kept = mmap(NULL, KEPT + SPARE * PAGE, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(kept, KEPT + SPARE * PAGE, MADV_NOHUGEPAGE);
    memset(kept, 1, KEPT + SPARE / 2 * PAGE);
    if (fork() == 0) {
        usleep(20000);
        while (excess() != 0) {
            memset(kept + KEPT, 1, SPARE * PAGE);
            madvise(kept + KEPT, 64 * PAGE, MADV_DONTNEED); /* The kernel counts in batches. */
            madvise(kept + KEPT + 64 * PAGE, excess() * PAGE, MADV_DONTNEED);
        }
        memset(kept, 2, KEPT);
    }
    pause();
}
"""


def test_a_forked_child_of_its_parents_size_is_charged(watched):
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 11):
        pytest.skip("this kernel cannot tell it from a child of vfork")
    watched.execute("cc", "-w", "-x", "c", "-o", "twins", "-", input=TWINS)
    assert_ended_by(run(watched, "exec ./twins", "--memory", "48M", "--timeout", "5s"), "memory")


def test_memory_below_the_limit_is_reported(anyone):
    code = f"import time\n{MEMORY_HOGS['heap']}\ntime.sleep(0.3)"
    result = run_python(anyone, code, "--memory", "160M")
    assert_passed(result)
    assert 96 * MIB <= result["usage"]["peak_memory_bytes"] <= 160 * MIB


MEMORY_LOOKALIKES = {
    "reserved": "kept = mmap.mmap(-1, 8 << 30, mmap.MAP_PRIVATE, mmap.PROT_READ); time.sleep(0.3)",
    "forked": "kept = b'x' * (40 << 20); os.fork(); os.fork(); time.sleep(0.4)",
    "spawning": "kept = b'x' * (40 << 20); os.mkfifo('/tmp/p')\n"
                "subprocess.Popen('sleep 0.5; echo >/tmp/p', shell=True)\n"
                "slow = [(os.POSIX_SPAWN_OPEN, 0, '/tmp/p', os.O_RDONLY, 0)]\n"
                "os.posix_spawn('/bin/true', ['true'], {}, file_actions=slow)",
    "cached": "with open('f', 'w+b') as f:\n"
              "    for _ in range(80): f.write(b'x' * (1 << 20))\n"
              "    f.flush(); kept = mmap.mmap(f.fileno(), 0); kept.find(b'y'); time.sleep(0.3)\n"
              "os.remove('f')",
}


@pytest.mark.parametrize("work", MEMORY_LOOKALIKES)
def test_memory_that_only_looks_used_is_not_charged(host, work):
    code = f"import mmap, os, subprocess, time\n{MEMORY_LOOKALIKES[work]}"
    assert_passed(run_python(host, code, "--memory", "72M"))


def test_process_limit_counts_exactly(anyone):
    script = "for i in 1 2 3 4 5 6 7; do sleep {} & done; wait"
    assert_passed(run(anyone, script.format(0.3), "--processes", "8"))
    assert_ended_by(run(anyone, script.format(60), "--processes", "7"), "processes")


def test_process_limit_ends_a_loop_of_forks(anyone):
    script = "for i in $(seq 100); do sleep 60 & echo; done; wait"
    result = run(anyone, script, "--processes", "10")
    assert_ended_by(result, "processes")
    assert len(result["stdout"]) <= 10


def test_process_limit_counts_threads(anyone):
    code = """
import threading, time
try:
    for _ in range(40):
        threading.Thread(target=time.sleep, args=[60]).start()
finally:
    time.sleep(60)
"""
    assert_ended_by(run_python(anyone, code, "--processes", "10"), "processes")


def test_processes_that_ended_or_run_outside_do_not_count(host):
    for _ in range(12):
        host.start("sleep", "60")
    assert_passed(run(host, "for i in $(seq 100); do /bin/true; done", "--processes", "4"))


def test_time_limit_ends_a_command_that_ignores_signals(host):
    result = run(host, "echo kept >file; trap '' TERM INT HUP; sleep 60", "--timeout", "1s")
    assert_ended_by(result, "time")
    assert result["usage"]["wall_ms"] >= 1000
    assert result["changes"] == 1


def test_time_limit_holds_while_cordon_is_stopped_or_unread(host):
    stopped = host.start(host.program, "run", "--timeout", "3s", "--", "sh", "-c",
                         "sleep 0.5; echo ready; sleep 60")
    unread = host.start(host.program, "run", "--timeout", "500ms", "--", "yes")
    assert stopped.stdout.readline() == "ready\n"
    stopped.send_signal(signal.SIGSTOP)
    assert stopped.wait(30) == 124
    assert "the time limit" in unread.communicate(timeout=30)[1]


def test_a_commands_own_status_names_no_limit(host):
    for script, status in [("exit 124", 124), ("kill -9 $$", 137)]:
        result = run(host, script)
        assert (result["exit_code"], result["limit"]) == (status, None)


def test_cpu_limit_slows_a_task_without_ending_it(anyone):
    code = "import time\nwhile time.process_time() < 0.5: pass"
    result = run_python(anyone, code, "--cpus", "0.25")
    assert_passed(result)
    assert result["usage"]["cpu_ms"] >= 450
    # A quarter of the time, but for the last burst, which is never paid back.
    assert result["usage"]["wall_ms"] >= 1200


def test_cpu_limit_does_not_resume_what_the_task_stopped(watched):
    script = """sleep 60 & kill -STOP $!
                python3 -c 'import time\nwhile time.process_time() < 0.3: pass'
                grep State: /proc/$!/status"""
    assert "stopped" in run(watched, script, "--cpus", "0.3")["stdout"]


def test_cpu_limit_does_not_look_like_ctrl_z_to_a_shell(watched):
    script = """set -m; python3 -c 'import time\nwhile time.process_time() < 0.5: pass'; echo $?"""
    assert run(watched, script, "--cpus", "0.3", shell="bash")["stdout"] == "0\n"


def test_cpu_time_of_a_killed_task_is_reported(host):
    code = "import time\nwhile time.process_time() < 0.3: pass\n"
    code += "kept = b'x' * (96 << 20); time.sleep(60)"
    result = run_python(host, code, "--memory", "48M")
    assert_ended_by(result, "memory")
    assert result["usage"]["cpu_ms"] >= 250


def test_a_crowd_of_busy_processes_yields_to_others(watched):
    crowd = 4 * os.cpu_count() + 2
    script = f"""nice; for i in $(seq {crowd}); do {SPIN} & done
                 until [ $(nice) = 19 ]; do sleep 0.05; done; echo lowered"""
    result = run(watched, script)
    assert result["stdout"].split() == [str(os.nice(0)), "lowered"]


def test_a_runaway_leaves_its_sibling_alone(anyone):
    limits = ("--memory", "48M", "--processes", "8", "--disk", "4M", "--timeout", "60s")
    sibling = anyone.start(anyone.program, "run", *limits, "--", "sh", "-ec",
                           "echo ready; read go; ls / | wc -l >file; echo done", stdin=-1)
    assert sibling.stdout.readline() == "ready\n"
    runaways = {
        "memory": "python3 -c \"import time; x = b'x' * (96 << 20); time.sleep(60)\"",
        "processes": "for i in $(seq 50); do sleep 60 & done; wait",
        "disk": "for i in 1 2 3 4; do head -c 3M /dev/zero >$i; done; sleep 60",
    }
    for limit, script in runaways.items():
        assert_ended_by(run(anyone, script, *limits), limit)
    assert sibling.communicate("go\n", timeout=30)[0] == "done\n"
    assert sibling.returncode == 0


def test_killing_the_watchdog_ends_the_task(host):
    cordon = host.start(host.program, "run", "--timeout", "60s", "--", "sh", "-c",
                        "sleep 0.5; echo ready; sleep 60")
    assert cordon.stdout.readline() == "ready\n"
    children = Path(f"/proc/{cordon.pid}/task/{cordon.pid}/children").read_text().split()
    [watchdog] = [pid for pid in children if Path(f"/proc/{pid}/comm").read_text() == "cordon\n"]
    os.kill(int(watchdog), signal.SIGKILL)
    assert "watchdog" in cordon.communicate(timeout=30)[1]
    assert cordon.returncode == 125


def test_a_real_time_caller_gives_the_task_no_such_priority(root):
    realtime = ("chrt", "--fifo", "1")
    if root.execute(*realtime, "true", status=None).returncode != 0:
        pytest.skip("this cgroup has no real-time budget")
    script = "chrt -p $$; ulimit -Hr; chrt --fifo 1 true || echo refused"
    shown = root.execute(*realtime, root.program, "run", "--", "bash", "-c", script).stdout
    assert "SCHED_OTHER" in shown and shown.endswith("\n0\nrefused\n")


def test_the_task_may_use_every_processor_of_its_caller(host):
    assert host.inside("nproc").stdout == host.outside("nproc").stdout
    first = str(min(os.sched_getaffinity(0)))
    assert host.execute("taskset", "-c", first, host.program, "run", "--", "nproc").stdout == "1\n"


def test_a_hard_disk_limit_holds_once_the_stage_is_on_disk(root):
    need_cgroups()
    flags = (*root.policy(HARD), "--disk", "4M")
    links = "head -c 1M /dev/urandom >a; for i in $(seq 30); do ln a $i; done"
    assert_passed(run(root, links, *flags))
    assert int(root.outside(f"du -sm {root.state}/staged").stdout.split()[0]) <= 2

    many = run(root, "cd /tmp; seq 30000 | xargs mkdir 2>&1 | head -n 1", *flags)
    assert "No space left" in many["stdout"]


def test_limits_hold_when_cordon_is_stopped_at_once(user):
    cordon = user.start(user.program, "run", "--timeout", "2s", "--workspace", "direct", "--",
                        "sh", "-c", "touch begun; sleep 30")
    wait_until((user.workspace / "begun").exists)
    cordon.send_signal(signal.SIGSTOP)
    assert cordon.wait(20) == 124


def test_a_copy_counts_against_the_memory_limit(root):
    need_cgroups()
    root.write(root.home / "data/large", b"x" * 40 * MIB)
    assert "raise --memory" in run(root, "true", "--copy", "~/data", "--memory", "16M")["stderr"]
    assert_passed(run(root, "true", "--copy", "~/data", "--memory", "64M"))


def test_the_search_of_gits_history_takes_none_of_the_processes(host):
    host.git_init()
    for number in range(15):
        host.write(f".env.{number}", "")
        host.cordon("run", "--processes", "1", "--", "true")


def test_a_containers_root_joins_its_cgroups(user):
    """It is root only in a user namespace, where `user` stands for it, and /etc is its own."""
    need_cgroups()
    with delegate(user):
        script = f"""mount -t tmpfs none /etc
            {user.program} run --workspace none --result /dev/stdout -- cat /proc/self/uid_map"""
        waiting = 'echo; read go; exec setpriv --reuid 0 --regid 0 --clear-groups "$@"'
        container = user.start("unshare", "--user", "--keep-caps", "sh", "-c", waiting, "sh",
                               "unshare", "-m", "sh", "-ec", script, stdin=subprocess.PIPE)
        container.stdout.readline()
        for name in "uid_map", "gid_map":
            Path(f"/proc/{container.pid}/{name}").write_text(f"0 {user.uid} 100\n")
        shown, errors = container.communicate("\n", timeout=60)

    assert (container.returncode, errors) == (0, "")
    mapping, result = shown.splitlines()
    assert mapping.split() == ["1000", "99", "1"]
    assert json.loads(result)["limits"]["memory"]["mechanism"] == "cgroup-v1"
