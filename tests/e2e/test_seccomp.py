"""The system call filters, tried with real calls and compared with the kernel's own answers."""

import json
import platform
import re
import subprocess

import pytest

CALL = """
import ctypes, errno, os
library = ctypes.CDLL(None, use_errno=True)
def call(*words):
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in words]
    return "done" if library.syscall(*words) >= 0 else errno.errorcode[ctypes.get_errno()]
"""
UPPER_HALF = 1 << 32

# The arguments are invalid, so that nothing happens where a call gets through.
UNLISTED = {
    "add_key": (0, 0, 0, 0, 0),
    "clone3": (0, 0),
    "fanotify_init": (-1, -1),
    "io_uring_enter": (-1, 0, 0, 0, 0, 0),
    "io_uring_register": (-1, 0, 0, 0),
    "io_uring_setup": (0, 0),
    "kcmp": (0, 0, 0, 0, 0),
    "keyctl": (-1,),
    "name_to_handle_at": (-1, 0, 0, 0, -1),
    "personality": (0x0400000,),
    "request_key": (0, 0, 0, 0),
    "userfaultfd": (-1,),
}
PRIVILEGED = {
    "adjtimex": (0,),
    "bpf": (-1, 0, 0),
    "clock_settime": (-1, 0),
    "open_by_handle_at": (-1, 0, 0),
    "perf_event_open": (0, 0, 0, 0, -1),
    "quotactl": (-1, 0, 0, 0),
    "syslog": (-1, 0, 0),
}
FOR_NESTING = {
    "chroot": (0,),
    "mount": (0, 0, 0, 0, 0),
    "mount_setattr": (-1, 0, -1, 0, 0),
    "open_tree": (-1, 0, -1),
    "setns": (-1, 0),
    "umount2": (0, -1),
}


@pytest.fixture(scope="module")
def numbers():
    macros = subprocess.run(
        ["cc", "-E", "-dM", "-include", "sys/syscall.h", "-x", "c", "/dev/null"],
        capture_output=True, text=True, check=True,
    ).stdout
    values = dict(re.findall(r"#define (__NR\w+) (\w+)", macros))
    return {name[5:]: int(values.get(value, value)) for name, value in values.items()
            if name.startswith("__NR_") and values.get(value, value).isdigit()}


@pytest.fixture(params=[False, True], ids=["default", "nested"])
def flags(request, host):
    return host.policy(json.dumps({"nested": request.param}))


def program(numbers, calls):
    return CALL + "".join(f"print(call({numbers[name]}, *{words}))\n" for name, words in calls)


def inside(host, code, *flags):
    return host.python(code, *flags).stdout.split()


def outside(host, code):
    return host.execute("python3", "-c", code).stdout.split()


def test_unlisted_calls_do_not_exist(host, flags, numbers):
    code = program(numbers, UNLISTED.items())
    assert inside(host, code, *flags) == ["ENOSYS"] * len(UNLISTED)
    # A kernel may be built without a few of them.
    assert outside(host, code).count("ENOSYS") < len(UNLISTED) / 2


def test_privileged_calls_are_refused_before_the_kernel_looks(host, flags, numbers):
    code = program(numbers, PRIVILEGED.items())
    assert inside(host, code, *flags) == ["EPERM"] * len(PRIVILEGED)
    assert {"EFAULT", "EINVAL"} <= set(outside(host, code))


def test_mount_calls_need_nested(host, numbers):
    code = program(numbers, FOR_NESTING.items())
    assert inside(host, code) == ["EPERM"] * len(FOR_NESTING)
    assert "EPERM" not in inside(host, code, *host.policy("nested: true"))


def test_only_ordinary_sockets_can_be_made(host, flags, numbers):
    unix, inet, netlink, packet, can, alg, vsock, xdp = 1, 2, 16, 17, 29, 38, 40, 44
    stream, datagram, raw, packets = 1, 2, 3, 5
    allowed = [(unix, stream, 0), (unix, packets, 0), (inet, stream, 0), (inet, datagram, 17),
               (netlink, raw, 0)]
    families = [(packet, raw, 0), (can, raw, 1), (alg, packets, 0), (vsock, stream, 0),
                (xdp, raw, 0), (UPPER_HALF | vsock, stream, 0)]
    # Raw IP, SCTP, multipath TCP; netlink for netfilter, device events and generic families.
    protocols = [(inet, raw, 1), (inet, stream, 132), (inet, stream, 262), (netlink, raw, 12),
                 (netlink, raw, 15), (netlink, raw, 16)]

    def code(kinds):
        return program(numbers, [("socket", kind) for kind in kinds])

    assert inside(host, code(allowed), *flags) == ["done"] * len(allowed)
    assert inside(host, code(families), *flags) == ["EAFNOSUPPORT"] * len(families)
    assert inside(host, code(protocols), *flags) == ["ENOSYS"] * len(protocols)
    assert outside(host, code(protocols[-2:])) == ["done", "done"]


def test_dangerous_ioctls_are_refused_whatever_the_upper_bits(host, flags, numbers):
    # TIOCSTI, TIOCLINUX, TIOCSETD, and Btrfs's two snapshots; all on /dev/null or a pipe.
    requests = [0x5412, 0x541C, 0x5423, 0x50009401, 0x50009417]
    calls = [("ioctl", (0, high | request, 0)) for request in requests for high in (0, UPPER_HALF)]
    code = program(numbers, calls)
    assert inside(host, code, *flags) == ["EPERM"] * len(calls)
    assert outside(host, code) == ["ENOTTY"] * len(calls)


def test_a_later_filter_cannot_loosen_them(host, flags, numbers):
    code = CALL + f"""
import struct
allow_all = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
library.prctl(38, 1, 0, 0, 0)  # PR_SET_NO_NEW_PRIVS
print(call({numbers["seccomp"]}, 1, 0, struct.pack("HP", 1, ctypes.addressof(allow_all))))
print(call({numbers["clone3"]}, 0, 0))
"""
    assert inside(host, code, *flags) == ["done", "ENOSYS"]
    assert outside(host, code) == ["done", "EINVAL"]


def test_a_command_cannot_answer_its_own_intercepted_calls(host, numbers):
    """The newest filter's listener would be asked in place of the guest."""
    code = CALL + f"""
import struct
allow_all = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
library.prctl(38, 1, 0, 0, 0)
print(call({numbers["seccomp"]}, 1, 8, struct.pack("HP", 1, ctypes.addressof(allow_all))))
"""
    assert inside(host, code, *host.policy("nested: true")) == ["EBUSY"]
    assert outside(host, code) == ["done"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86-64's other conventions")
@pytest.mark.parametrize("statement", [
    "syscall(0x40000000 | 39)",
    '__asm__ volatile("int $0x80" : "+a"(number) : : "r8", "r9", "r10", "r11")',
], ids=["x32", "i386"])
def test_other_calling_conventions_are_fatal(host, statement):
    source = f"#include <unistd.h>\nint main(void) {{ int number = 20; {statement}; return 0; }}"
    host.execute("cc", "-x", "c", "-o", "getpid", "-", input=source)
    if host.execute("./getpid", status=None).returncode != 0:
        pytest.skip("this kernel has no such convention")
    assert "32-bit" in host.cordon("run", "--", "./getpid", status=128 + 31).stderr


def test_ordinary_programs_fall_back_and_work(host):
    code = """
import asyncio, concurrent.futures, multiprocessing, subprocess
with multiprocessing.Pool(2) as pool:
    print(*pool.map(abs, [-1, -2]))
print(concurrent.futures.ThreadPoolExecutor().submit(abs, -3).result())
asyncio.run(asyncio.sleep(0))
subprocess.run("setarch -R strace -o /dev/null true".split(), check=True)
"""
    assert inside(host, code) == ["1", "2", "3"]


def test_the_filter_itself_refuses_a_second_listener(host, numbers):
    """The kernel's own refusal ends while the guest dies. It would call a null filter a fault."""
    set_filter, new_listener = 1, 8
    code = program(numbers, [("seccomp", (set_filter, new_listener, 0)),
                             ("seccomp", (set_filter, UPPER_HALF | new_listener, 0)),
                             ("seccomp", (set_filter, 0, 0))])
    flags = [*host.policy("nested: true"), "--workspace", "readonly"]
    assert inside(host, code, *flags) == ["EBUSY", "EBUSY", "EFAULT"]
