"""The disk limit counts what a task writes, wherever it goes, and nothing that was there before."""

import os
import time

import pytest

from test_limits import MIB, assert_ended_by, assert_passed, run, run_python

FILL = "for i in 1 2 3 4 5 6; do head -c 2M /dev/zero >{}/$i; done"
DIRECT = ("--workspace", "direct")


def place(host, name):
    """A directory to fill, and the flags that make it writable."""
    shared = str(host.mkdir(host.top / "shared"))
    return {
        "staged": (".", ()),
        "direct": (".", DIRECT),
        "write": (shared, ("--write", shared)),
        "tmp": ("/tmp", ()),
        "home": (str(host.home), ()),
    }[name]


def write_old_file(host):
    """File times are coarse, so a file made just before a run could pass for the run's own."""
    host.write("old", b"x" * 12 * MIB)
    time.sleep(0.02)


@pytest.mark.parametrize("name", ["staged", "direct", "write", "tmp", "home"])
def test_disk_limit(host, name):
    directory, flags = place(host, name)
    script = FILL.format(directory)
    assert_ended_by(run(host, f"{script}; sleep 60", "--disk", "8M", *flags), "disk")
    assert_passed(run(host, script, "--disk", "16M", *flags))


@pytest.mark.parametrize("name", ["staged", "direct", "tmp"])
def test_files_without_a_name_count(host, name):
    directory, flags = place(host, name)
    code = f"""
import contextlib, tempfile, time
files = [tempfile.TemporaryFile(dir='{directory}', buffering=0) for _ in range(6)]
with contextlib.suppress(OSError):
    for file in files:
        file.write(b'x' * (2 << 20))
"""
    assert_ended_by(run_python(host, code + "time.sleep(60)", "--disk", "8M", *flags), "disk")
    assert_passed(run_python(host, code + "time.sleep(0.4)", "--disk", "16M", *flags))


def test_places_add_up(host):
    script = "head -c 5M /dev/zero >file; head -c 5M /dev/zero >/tmp/file"
    assert_ended_by(run(host, script, "--disk", "8M"), "disk")
    result = run(host, script, "--disk", "12M")
    assert_passed(result)
    assert 10 * MIB <= result["usage"]["disk_bytes"] <= 11 * MIB


def test_one_file_stops_at_the_limit(host):
    result = run(host, "head -c 64M /dev/zero >file; sleep 60", "--disk", "4M", *DIRECT)
    assert_ended_by(result, "disk")
    assert (host.workspace / "file").stat().st_size <= 4 * MIB + 64 * 1024


def test_a_file_too_long_names_the_limit_though_it_takes_no_space(host):
    assert_ended_by(run(host, "exec truncate -s 64M file", "--disk", "4M"), "disk")


def test_empty_files_count(host):
    assert_ended_by(run(host, "seq 400 | xargs touch", "--disk", "1M"), "disk")
    assert_passed(run(host, "seq 100 | xargs touch", "--disk", "1M"))


def test_sparse_files_pass_by_default(host):
    assert_passed(run(host, "truncate -s 100G file /tmp/file; sleep 0.3; rm file"))


@pytest.mark.parametrize("flags", [(), DIRECT], ids=["staged", "direct"])
def test_what_was_there_before_does_not_count(host, flags):
    write_old_file(host)
    assert_passed(run(host, "exec <old; sleep 0.2; rm old; sleep 0.5", "--disk", "8M", *flags))


def test_space_that_was_given_back_does_not_count(host):
    script = "for i in 1 2 3 4 5 6; do head -c 3M /dev/zero >file; sleep 0.1; rm file; done"
    assert_passed(run(host, script, "--disk", "8M"))


@pytest.mark.parametrize("name", ["staged", "direct", "file"])
def test_what_the_host_writes_elsewhere_does_not_count(host, name):
    flags = {"staged": (), "direct": DIRECT,
             "file": ("--write", host.write(host.top / "log", ""))}[name]
    if name == "direct" and os.geteuid() == 0:
        (host.workspace / "another-users").mkdir(0o700)
    cordon = host.start(host.program, "run", "--disk", "4M", "--timeout", "60s", *flags, "--",
                        "sh", "-c", "echo ready; read go; sleep 0.4", stdin=-1)
    assert cordon.stdout.readline() == "ready\n"
    host.write(host.top / "download", b"x" * 32 * MIB)
    assert cordon.communicate("go\n", timeout=30)[1] == ""
    assert cordon.returncode == 0
