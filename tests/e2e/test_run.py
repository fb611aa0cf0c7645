"""The main job: ordinary work in a project, as it goes outside."""

import json
import os
import re
import shutil

import pytest

from checkout import INSTALLED


def test_make_builds_and_tests_a_project(host):
    host.write("main.c", '#include <stdio.h>\nint main(void) { puts("passed"); }\n')
    host.write("Makefile", "test: main\n\t@./main\n")

    done = host.cordon("run", "--", "make", "-s", "test")

    assert done.stdout == "passed\n"
    assert not (host.workspace / "main").exists()
    host.cordon("apply")
    assert host.outside("./main").stdout == "passed\n"


def test_npm_runs_a_projects_tests(host):
    host.write("package.json", json.dumps({"scripts": {"test": "node --test"}}))
    host.write("sum.test.js", "require('node:test')('adds up', () => {});\n")
    assert "adds up" in host.cordon("run", "--", "npm", "test").stdout


def test_pytest_reports_what_passed_and_what_failed(host):
    host.write("test_it.py", "def test_good(tmp_path): pass\ndef test_bad(): assert False\n")
    assert "1 failed, 1 passed" in host.cordon("run", "--", "pytest", status=1).stdout


def test_git_commits_in_the_callers_name(host):
    host.git_init()
    host.inside("echo text >file; git add .; git commit -q -m second", "--apply")
    log = host.outside("git fsck; git status --short; git log -1 --format='%s %an %ae'").stdout
    assert log == "second Test test@example.com\n"


def test_git_in_a_subdirectory_is_told_where_to_start(host):
    below = host.mkdir("src/deep")
    assert "cordon:" not in host.inside("git status", cwd=below, status=128).stderr
    host.git_init()
    refusal = host.inside("git status", cwd=below, status=128).stderr
    assert f"git's data is in {host.workspace}, outside the workspace" in refusal
    host.inside("cd src/deep; git status")


def test_python_makes_and_uses_a_virtual_environment(user):
    script = "python3 -m venv .venv; .venv/bin/pip --version"
    assert f"{user.workspace}/.venv/lib" in user.inside(script).stdout


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_python_runs_a_pool_of_processes(host, method):
    code = f"""
import multiprocessing
context = multiprocessing.get_context({method!r})
with context.Pool(2) as pool, context.Manager() as manager:
    print(manager.list(pool.map(abs, [-1, -2])))
"""
    assert host.python(code).stdout == "[1, 2]\n"


def test_go_tests_a_module(host):
    host.write("go.mod", "module example.com/it\n")
    host.write("it_test.go", 'package it\nimport "testing"\nfunc TestIt(t *testing.T) {}\n')
    assert "PASS: TestIt" in host.cordon("run", "--", "go", "test", "-v", "-vet=off").stdout


def test_cargo_builds_and_runs_a_crate(host):
    assert host.inside("cargo init -q --vcs none; cargo run -q").stdout == "Hello, world!\n"


@pytest.mark.parametrize(
    "sanitizer, body, report",
    [
        ("address", "char *p = malloc(1); return p[count];", "heap-buffer-overflow"),
        ("address", "while (count++ < 9) { malloc(1); }", "detected memory leaks"),
        ("undefined", "return count + 2147483647;", "signed integer overflow"),
    ],
)
def test_a_sanitizer_finds_a_fault(host, sanitizer, body, report):
    host.write("main.c", f"#include <stdlib.h>\nint main(int count) {{ {body} }}\n")
    assert report in host.inside(f"gcc -w -fsanitize={sanitizer} main.c; ./a.out || true").stderr


def test_gdb_stops_at_a_breakpoint(host):
    host.write("main.c", "int main(int count, char **words) { return 0; }\n")
    done = host.inside("gcc -g main.c; gdb -batch -ex 'break main' -ex 'run a b' a.out")
    assert "main (count=3" in done.stdout
    assert "Operation not permitted" not in done.stderr


def test_strace_follows_children(host):
    done = host.inside("strace -f -e trace=/rename sh -c 'mkdir a; mv a b; true'; rmdir b")
    assert re.search(r'rename.*"a".*"b".* = 0', done.stderr)


@pytest.mark.parametrize(
    "family, address",
    [
        ("AF_UNIX", "own.sock"),
        ("AF_UNIX", "/tmp/own.sock"),
        ("AF_UNIX", "\0own"),
        ("AF_INET", ("localhost", 8000)),
    ],
)
def test_a_command_reaches_its_own_server(host, family, address):
    code = f"""
import socket
server, client = socket.socket(socket.{family}), socket.socket(socket.{family})
server.bind({address!r})
server.listen()
client.connect({address!r})
client.send(b"hello")
print(server.accept()[0].recv(5).decode())
"""
    assert host.python(code).stdout == "hello\n"


def test_the_home_is_writable_and_new_each_time(host):
    for _ in range(2):
        assert host.inside("mkdir ~/.cache ~/.cache/x").stderr == ""
    assert not (host.home / ".cache/x").exists()


def test_arguments_arrive_unchanged(host):
    words = [b"", b"two words", b"*", b"$HOME", b"--help", b"--", b"\xff\n", b"x" * 100000]
    done = host.cordon("run", "--", "printf", r"%s\0", *words, text=False)
    assert done.stdout.split(b"\0")[:-1] == words


def test_the_umask_is_the_callers(host):
    assert host.inside("umask", umask=0o027).stdout == "0027\n"


def test_the_environment_is_the_allowlist_and_what_was_asked_for(host):
    caller = {"TZ": "UTC", "TOKEN": "canary", "LC_TOKEN": "canary", "CI": "1"}
    done = host.cordon("run", "--env", "CI", "--env", "A=b=c", "--", "env", env=caller)
    assert {"TZ=UTC", "CI=1", "A=b=c", f"HOME={host.home}"} <= set(done.stdout.splitlines())
    assert "canary" not in done.stdout


def test_the_result_describes_the_run(host):
    path = host.top / "result"
    host.inside("touch a b; exit 4", "--result", path, status=4)
    result = json.loads(path.read_text())
    expected = {"exit_code": 4, "limit": None, "isolation": "namespace", "changes": 2}
    assert {**expected, "applied": False, "denied": [], "error": None}.items() <= result.items()
    assert set(result["usage"]) == {"wall_ms", "cpu_ms", "peak_memory_bytes", "disk_bytes"}
    host.cordon("discard", result["id"])


def test_a_file_of_another_group_is_named_when_it_cannot_be_staged(root):
    path = root.write("shared", "", 0o666)
    root.inside("echo text >shared")
    os.chown(path, 0, 61235)
    assert "shared has another owner or group" in root.inside("echo text >shared", status=2).stderr


@pytest.mark.parametrize("times", ["noatime", "strictatime,nodiratime"])
def test_it_starts_whatever_the_access_times_of_the_hosts_proc(root, times):
    script = f'mount -o remount,bind,nosuid,nodev,noexec,{times} /proc; "$0" run true; "$0" doctor'
    root.execute("unshare", "-m", "sh", "-ec", script, root.program)


def test_a_guest_that_cannot_start_is_named_every_time(user):
    tree = shutil.copytree(INSTALLED, user.top / "tree")
    (tree / "libexec/cordon/cordon-guest").chmod(0o644)
    user.program = tree / "bin/cordon"
    for _ in range(20):
        assert "cannot execute cordon-guest" in user.inside("true", status=125).stderr
