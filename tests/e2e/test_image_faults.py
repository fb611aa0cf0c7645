"""An import while it runs: its confinement, races, kills and full disks."""

import os
import select
import signal
import subprocess
from pathlib import Path

import pytest

from console import wait_until
from host import PATIENCE
from image_files import (contents_of, hard_link, layer_count, layout_of, member, symlink, tar,
                         tree_of)
from test_images import NOISY, SMALL, SMALL_CONTENTS, archive_of, needs_root, take


def start_import(host, name):
    """Returns an import that waits for its input, the pipe to that, and the unpacker's process."""
    fifo = host.workspace / f"fifo-{len(host.started)}"
    host.execute("mkfifo", fifo)
    process = host.start(host.program, "image", "import", fifo, name)
    pipe = fifo.open("wb", buffering=0)
    pipe.write(tar(fifo.name)[:512] * 4)
    wait_until(lambda: list(host.state.glob(f"layers/*/upper/{fifo.name}")))

    def child_of(pid):
        return int(subprocess.check_output(["pgrep", "-P", str(pid)]))

    return process, pipe, child_of(child_of(process.pid))


def test_a_taken_name_is_refused_and_a_race_has_one_winner(host):
    first, first_pipe, _ = start_import(host, "image")
    second, second_pipe, _ = start_import(host, "image")
    for process, pipe in (second, second_pipe), (first, first_pipe):
        with pipe:
            pipe.write(SMALL)
        process.wait(PATIENCE)

    assert (first.returncode, second.returncode) == (1, 0)
    assert "another command has just made the image image" in first.stderr.read()
    assert "cordon image rm image" in take(host, SMALL, status=1).stderr
    assert "fifo-1" in contents_of(tree_of(host, "image"))
    assert layer_count(host) == 1


@needs_root
def test_the_unpacker_is_confined_to_its_layer(host):
    _, pipe, unpacker = start_import(host, "image")
    with pipe:
        process = Path(f"/proc/{unpacker}")
        status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
        held = [path.readlink() for path in (process / "fd").iterdir()]
        [layer] = host.state.glob("layers/*")
        assert (process / "root").readlink() == (process / "cwd").readlink() == layer

    assert [status[key].strip() for key in ("Seccomp", "NoNewPrivs")] == ["2", "1"]
    assert int(status["CapPrm"], 16) == 0b11011  # CHOWN, DAC_OVERRIDE, FOWNER and FSETID
    outside = [str(path).split(":")[0] for path in held if not path.is_relative_to(layer)]
    assert sorted(outside) == ["pipe", "socket"]


def test_a_killed_import_takes_its_helpers_with_it(anyone):
    process, pipe, unpacker = start_import(anyone, "image")
    with pipe, open(os.pidfd_open(unpacker)) as ended:
        process.send_signal(signal.SIGKILL)
        assert select.select([ended], [], [], PATIENCE)[0]
        process.communicate(timeout=PATIENCE)

    take(anyone, SMALL)
    assert layer_count(anyone) == 1


def assert_whole_or_absent(host, expected):
    """Returns whether the image is there. Afterwards it is not."""
    host.cordon("audit", "verify")
    names = [image["name"] for image in host.records("image", "list")]
    assert names in (["earlier"], ["earlier", "image"])
    assert contents_of(tree_of(host, "earlier")) == SMALL_CONTENTS
    if "image" in names:
        assert contents_of(tree_of(host, "image")) == expected
    host.cordon("image", "rm", "image", status=None)
    assert layer_count(host) == 1
    return "image" in names


@pytest.mark.parametrize("fault, calls", [
    ("signal=KILL", "mkdirat sendmsg fchmod renameat,renameat2 unlinkat syncfs pwrite64"),
    ("error=ENOSPC", "mkdirat write ftruncate linkat symlinkat fsetxattr syncfs pwrite64"),
], ids=["kill", "no space"])
def test_a_fault_at_many_points_leaves_the_image_whole_or_absent(host, fault, calls):
    take(host, SMALL, "earlier")
    lower = tar(member("a/b", b"b", attributes={"user.a": "1"}), "gone/file", symlink("c", "a"))
    take(host, archive_of(layout_of(lower, tar(".wh.gone", hard_link("d", "a/b"))).files()))
    expected = contents_of(tree_of(host, "image"))
    host.cordon("image", "rm", "image")

    for call in calls.split():
        statuses = []
        for number in 1, 2, 4, 9, 20:
            strace = ["strace", "-f", "-o", "/dev/null", "-e", f"trace={call}"]
            strace += ["-e", f"inject={call}:{fault}:when={number}"]
            done = host.execute(*strace, host.program, "image", "import", "archive", "image",
                                status=None)
            assert assert_whole_or_absent(host, expected) or done.returncode != 0
            statuses.append(done.returncode)
            if done.returncode == 0 and any(statuses):
                break
        assert any(statuses), call


def test_a_killed_removal_leaves_the_image_whole_or_absent(user):
    take(user, SMALL, "earlier")
    outcomes = set()
    for call, number in ("pwrite64", 1), ("unlinkat", 1), ("unlinkat", 8):
        take(user, SMALL)
        assert user.struck(call, number, "signal=KILL", "image", "rm", "image").returncode != 0
        outcomes.add(assert_whole_or_absent(user, SMALL_CONTENTS))
    assert outcomes == {True, False}


@needs_root
def test_a_disk_that_fills_up_leaves_the_image_whole_or_absent(host):
    def mount(*options):
        subprocess.run(["mount", "-n", "-t", "tmpfs", *options, "none", host.state], check=True)

    host.mkdir(host.state)
    mount("-o", f"mode=700,uid={host.uid},gid={host.gid}")
    try:
        take(host, SMALL, "earlier")
        take(host, archive_of(layout_of(NOISY).files()))
        expected = contents_of(tree_of(host, "image"))
        host.cordon("image", "rm", "image")

        messages = []
        for room in range(0, 640_000, 64_000):
            usage = os.statvfs(host.state)
            mount("-o", f"remount,size={(usage.f_blocks - usage.f_bfree) * usage.f_bsize + room}")
            done = take(host, "archive", status=None)
            messages.append(done.stderr)
            assert layer_count(host) == (2 if done.returncode == 0 else 1)
            mount("-o", "remount,size=100m")
            assert assert_whole_or_absent(host, expected) == (done.returncode == 0)
    finally:
        subprocess.run(["umount", "-n", "--lazy", host.state], check=True)
    assert "No space left" in messages[2] and "imported" in messages[-1]
