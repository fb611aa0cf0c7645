"""The landlock tier: calls on files. See mediated.py."""

import os

import pytest

import mediated
from host import open_host
from mediated import furnished, start
from test_landlock import contain

forbid = mediated.forbid
task = mediated.task
beside = mediated.beside

CHANGES = [
    "os.chmod(path, 0o600)",
    "os.chmod(os.open(path, os.O_RDONLY), 0o640)",
    "os.chmod(f'/proc/self/fd/{os.open(path, os.O_PATH)}', 0o644)",
    "os.chmod('file', 0o644, dir_fd=os.open(os.path.dirname(path), os.O_PATH))",
    "os.symlink(path, link := f'link-{time.time_ns()}'); os.chmod(link, 0o644)",
    "os.chown(path, -1, os.getgid())",
    "os.lchown(path, -1, os.getgid())",
    "os.utime(path, (1, 2))",
    "os.utime(os.open(path, os.O_RDONLY))",
    "os.setxattr(path, 'user.mark', b'1'); os.removexattr(path, 'user.mark')",
    "file = os.open(path, os.O_RDONLY); flags = fcntl.ioctl(file, 0x80086601, bytes(8));"
    "assert fcntl.ioctl(file, 0x40086602, flags)",
]


def test_metadata_changes_only_in_writable_places(task, beside):
    host = task.host
    outside = host.shown / "file"
    inside = host.write("metadata/file", "text")
    before = outside.stat()
    for change in CHANGES:
        assert task(f"path = '{outside}'; {change}") == "EPERM", change
    assert outside.stat().st_ctime_ns == before.st_ctime_ns

    for change in CHANGES:
        expected = beside(f"path = '{outside}'; {change}")
        assert expected in (None, "ENOTSUP", "ENOTTY")
        assert task(f"path = '{inside}'; {change}") == expected, change

    # Setting a file's generation stands for the ioctls that only some file systems have.
    assert task(f"fcntl.ioctl(os.open('{outside}', os.O_RDONLY), 0x40087602, bytes(8))") == "ENOTTY"
    lease = f"fcntl.fcntl(file := open('{outside}'), fcntl.F_SETLEASE, fcntl.F_RDLCK); file.close()"
    assert task(lease) == "EINVAL" and beside(lease) is None


def test_tools_keep_modes_and_times(task):
    assert task.shell("""
        mkdir -p from/inner; echo text >from/inner/file; ln -s /nowhere from/link
        chmod 751 from/inner/file; touch -h -d @1000 from/inner/file from/link
        cp -a from copied; mkdir unpacked; tar -cC from . | tar -xpC unpacked
        stat -c '%a %Y' copied/inner/file unpacked/inner/file copied/link unpacked/link
    """).split() == ["751", "1000"] * 2 + ["777", "1000"] * 2


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_makes_no_setuid_file(forbid, task):
    makings = ["open('a', 'w').close(); os.chmod('a', 0o4755)",
               "os.close(os.open('b', os.O_CREAT, 0o2755))", "os.mknod('c', 0o104755)",
               "os.close(os.open('.', os.O_TMPFILE | os.O_WRONLY, 0o4755))"]
    with furnished(forbid, as_root=True) as host:
        roots = start(host, "--workspace", "direct")
        assert [roots(each) for each in makings] == ["EPERM"] * 4
        assert roots("os.chmod('a', 0o755); os.mkdir('d'); os.chmod('d', 0o2775)") is None
        assert roots(f"os.chmod('{host.closed}/file', 0o600)") == "EPERM"
        roots.finish()
    assert [task(each) for each in makings] == [None] * 4


def test_watches_and_attributes_tell_only_of_what_can_be_read(task, beside):
    host = task.host
    assert task(f"watch('{host.closed}')") == task(f"watch('{host.state}')") == "EACCES"
    task(f"instance = watch('{host.shown}')")
    (host.shown / "new").touch()
    assert task("watched_names(instance, 1)") == ["new"]

    # More than the socket holds, so that the mediator must wait for the reader.
    assert task("""
        os.mkdir("watched")
        instance = watch("watched")
        for number in range(600):
            os.mkdir(f"watched/{number}")
        watched_names(instance, 600)""") == [str(number) for number in range(600)]

    for folder in host.shown, host.closed:
        beside(f"os.setxattr('{folder}/file', 'user.note', b'text')")
    for reading in "os.getxattr('{}/file', 'user.note')", "os.listxattr('{}/file')":
        assert task(reading.format(host.shown)) == beside(reading.format(host.shown))
        assert task(reading.format(host.closed)) == "ENOTSUP"


def test_no_file_opens_for_neither_reading_nor_writing(task, beside):
    """Landlock lets that pass, and whoever holds a terminal can have it opened again."""
    host = task.host
    name = beside("master, terminal = os.openpty(); os.ttyname(terminal)")
    openings = [f"os.open('{name}', 3 | os.O_NOCTTY)", f"os.open('{host.closed}/file', 3)",
                f"os.open('file', 3, dir_fd=os.open('{host.closed}', os.O_PATH))",
                f"os.open('{host.closed}', 3 | os.O_TMPFILE)"]
    if os.uname().machine == "x86_64":
        openings.append(f"call('syscall', 2, b'{host.closed}/file', 3)")
    results = [task(each) for each in openings]
    assert task(f"os.open('{name}', os.O_RDWR | os.O_NOCTTY)") == "EACCES"
    assert results == ["EACCES"] * len(openings)

    how = "struct.pack('3Q', 3, 0, 0), ctypes.c_long(24)"
    openings.append(f"call('syscall', 437, -100, b'{host.closed}/file', {how})")
    assert task(openings[-1]) == "ENOSYS"
    assert [beside(f"os.close({each})") for each in openings] == [None] * len(openings)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_watches_nothing_private_of_the_systems(forbid):
    with open_host(as_root=True) as host:
        opt, empty, grant = (host.mkdir(host.top / name) for name in ("opt", "empty", "grant"))
        for file in "open/file", "open/secret", "closed/inner/file":
            os.setxattr(host.write(opt / file, "text"), "user.note", b"text")
        for path in opt / "open/secret", opt / "closed", grant:
            path.chmod(0o700)
        contain(host, forbid, prepare=f"mount --bind {opt} /opt; for each in share local include "
                                      f"src; do mount --bind {empty} /usr/$each; done")
        roots = start(host, "--read", grant)
        assert roots("os.getuid()") == 0
        assert roots(f"watch('/opt/open') and watch('{grant}') and None") is None
        assert roots("watch('/opt/closed')") == roots("watch('/opt/closed/inner')") == "EACCES"
        assert [roots(f"os.getxattr('/opt/{file}', 'user.note')") for file in (
            "open/file", "open/secret", "closed/inner/file")] == [b"text", "ENOTSUP", "ENOTSUP"]
        roots.finish()


def test_a_call_that_was_given_up_touches_no_other_file(task):
    """After EINTR the program may use its buffer and its descriptor for something else."""
    interruptions, mode = task("""
        meant, other = (os.open(name, os.O_CREAT, 0o644) for name in ("meant", "other"))
        path = ctypes.create_string_buffer(8)
        slot = os.dup(meant)
        interruptions = 0
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
        for turn in range(4000):
            path.value = b"meant"
            os.dup2(meant, slot)
            if (libc.chmod(path, 0o600) if turn % 2 else libc.fchmod(slot, 0o600)) < 0:
                path.value = b"other"
                os.dup2(other, slot)
                interruptions += 1
                time.sleep(0.00005)
        signal.setitimer(signal.ITIMER_REAL, 0)
        interruptions, os.stat(other).st_mode & 0o777""")
    assert interruptions > 0 and mode == 0o644


def test_shells_open_files_while_their_children_end(task):
    task.host.write("loop", """set -e; n=0
        while [ $n -lt 50 ]; do : & : & read x </etc/passwd; echo >f; . ./f; n=$((n + 1)); done
        wait; echo done""")
    assert task.shell("sh loop; bash loop") == "done\ndone\n"


def test_no_link_leads_the_mediator_out(task, beside):
    host = task.host
    outside = host.write(host.shown / "linked", "text")
    before = outside.stat().st_ctime_ns
    pid, fd = beside(f"os.getpid(), os.open('{outside}', os.O_RDONLY)")
    attempts = {
        f"os.link('{outside}', 'hard')": "EXDEV",
        f"os.chmod('/proc/self/root{outside}', 0o600)": "ELOOP",
        f"os.chmod('/proc/{pid}/fd/{fd}', 0o600)": "EACCES",
        "os.chmod('/dev/fd/%d/../%s' % (os.open('.', os.O_PATH), "
        f"os.path.relpath('{outside}', '..')), 0o600)": "EPERM",
    }
    assert {each: task(each) for each in attempts} == attempts
    assert outside.stat().st_ctime_ns == before
    assert [beside(each) for each in attempts] == [None] * len(attempts)
