"""No network and no host Unix socket, while the sandbox's own sockets work."""

import ctypes
import json
import os
import socket
import threading

import pytest

CONNECT = """
import errno, socket
def connect(address, family=socket.AF_UNIX, kind=socket.SOCK_STREAM):
    try:
        with socket.socket(family, kind) as client:
            client.connect(address)
        return "connected"
    except OSError as error:
        return errno.errorcode[error.errno]
def listen(address, family=socket.AF_UNIX, backlog=1000):
    server = socket.socket(family)
    server.bind(address)
    server.listen(backlog)
    return server
"""

# Executes its arguments where Landlock is missing and only whole processes have a pidfd.
OLD_KERNEL = """
import ctypes, errno, os, struct, sys
LOAD, IF_EQUAL, RETURN, ALLOW, FAIL = 0x20, 0x15, 0x06, 0x7FFF0000, 0x50000
steps = [
    (LOAD, 0, 0, 0),
    (IF_EQUAL, 0, 1, 444),  # landlock_create_ruleset
    (RETURN, 0, 0, FAIL | errno.ENOSYS),
    (IF_EQUAL, 0, 3, 434),  # pidfd_open
    (LOAD, 0, 0, 24),
    (IF_EQUAL, 1, 0, 0),
    (RETURN, 0, 0, FAIL | errno.EINVAL),
    (RETURN, 0, 0, ALLOW),
]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
library = ctypes.CDLL(None)
assert library.prctl(38, 1, 0, 0, 0) == 0  # PR_SET_NO_NEW_PRIVS
assert library.prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


class Guard:
    """Runs Python inside, with Landlock or the guest guarding the host's sockets."""

    def __init__(self, host, kind):
        self.host = host
        self.nested = kind == "nested"
        self.wrapper = ["python3", "-Sc", OLD_KERNEL] if kind == "old-kernel" else []
        self.servers = []

    def flags(self, sockets=()):
        policy = {"nested": self.nested, "files": {"sockets": [str(path) for path in sockets]}}
        return self.host.policy(json.dumps(policy))

    def run(self, code, *flags, sockets=()):
        cordon = *self.wrapper, self.host.program, "run", *self.flags(sockets), *flags
        return self.host.execute(*cordon, "--", "python3", "-Sc", CONNECT + code).stdout.split()

    def outside(self, code):
        return self.host.execute("python3", "-c", CONNECT + code).stdout.split()

    def serve(self, address, family=socket.AF_UNIX, kind=socket.SOCK_STREAM):
        server = socket.socket(family, kind)
        self.servers.append(server)
        if isinstance(address, os.PathLike):
            self.host.mkdir(address.parent)
            server.bind(str(address))
            os.chown(address, self.host.uid, self.host.gid)
        else:
            server.bind(address)
        if kind != socket.SOCK_DGRAM:
            server.listen(1000)
        server.setblocking(False)
        return server


def make_guard(host, kind):
    guard = Guard(host, kind)
    yield guard
    for server in guard.servers:
        server.close()


@pytest.fixture(params=["default", "nested", "old-kernel"])
def guard(request, host):
    yield from make_guard(host, request.param)


@pytest.fixture
def mediated(host):
    yield from make_guard(host, "nested")


def count_visits(server):
    visits = 0
    try:
        while True:
            if server.type == socket.SOCK_DGRAM:
                server.recv(100)
            else:
                server.accept()[0].close()
            visits += 1
    except BlockingIOError:
        return visits


def test_the_hosts_loopback_is_out_of_reach(guard):
    stream = guard.serve(("127.0.0.1", 0), socket.AF_INET)
    datagram = guard.serve(("127.0.0.1", 0), socket.AF_INET, socket.SOCK_DGRAM)
    code = f"""
print(connect({stream.getsockname()}, socket.AF_INET))
socket.socket(type=socket.SOCK_DGRAM).sendto(b"canary", {datagram.getsockname()})
"""
    assert guard.run(code) == ["ECONNREFUSED"]
    assert (count_visits(stream), count_visits(datagram)) == (0, 0)
    assert guard.outside(code) == ["connected"]
    assert (count_visits(stream), count_visits(datagram)) == (1, 1)


def test_there_is_only_loopback_and_no_route(host):
    code = """
import fcntl, socket
for index, name in socket.if_nameindex():
    request = name.encode().ljust(40, bytes(1))
    flags = fcntl.ioctl(socket.socket(), 0x8913, request)[16]  # SIOCGIFFLAGS
    if flags & 1:
        print(name)
print(len(open("/proc/net/route").readlines()[1:]))
"""
    assert host.python(code).stdout.split() == ["lo", "0"]


def test_an_abstract_socket_is_out_of_reach(guard):
    name = f"\0{guard.host.top}"
    server = guard.serve(name)
    code = f"print(connect({name!r}))"
    assert guard.run(code) == ["ECONNREFUSED"]
    assert count_visits(server) == 0
    assert guard.outside(code) == ["connected"]


@pytest.mark.parametrize("mode", ["staged", "direct", "readonly", "none"])
def test_a_socket_in_the_workspace_needs_a_grant(guard, mode):
    path = guard.host.workspace / "run/canary.sock"
    server = guard.serve(path)
    code = f"print(connect('{path}'))"

    refusals = {"staged": "ECONNREFUSED", "none": "ENOENT"}
    assert guard.run(code, "--workspace", mode) == [refusals.get(mode, "EACCES")]
    assert count_visits(server) == 0
    assert guard.run(code, "--workspace", mode, sockets=[path]) == ["connected"]
    assert count_visits(server) == 1


@pytest.mark.parametrize("flag", ["--read", "--write", "--copy"])
def test_a_socket_in_a_granted_folder_needs_its_own_grant(guard, flag):
    folder = guard.host.home / "shared"
    wanted, other = guard.serve(folder / "wanted"), guard.serve(folder / "other")
    code = f"print(connect('{folder}/wanted'), connect('{folder}/other'))"

    refusal = "ENOENT" if flag == "--copy" else "EACCES"
    assert guard.run(code, flag, folder) == [refusal, refusal]
    if flag != "--copy":
        assert guard.run(code, flag, folder, sockets=[folder / "wanted"]) == ["connected", refusal]
        assert count_visits(wanted) == 1
    assert count_visits(other) == 0


def test_no_other_name_reaches_a_host_socket(guard):
    server = guard.serve(guard.host.workspace / "canary")
    packets = guard.serve(guard.host.workspace / "packets", kind=socket.SOCK_SEQPACKET)
    code = """
import os, tempfile
with tempfile.TemporaryDirectory(dir=".") as folder:
    os.symlink(os.path.abspath("canary"), folder + "/link")
    os.link("canary", folder + "/hard")
    held = os.open("canary", os.O_PATH)
    for name in folder + "/link", folder + "/hard", f"/dev/fd/{held}", "/proc/self/cwd/canary":
        print(connect(name))
print(connect("packets", kind=socket.SOCK_SEQPACKET))
"""
    assert guard.run(code, "--workspace", "direct") == ["EACCES"] * 5
    assert (count_visits(server), count_visits(packets)) == (0, 0)
    assert guard.outside(code) == ["connected"] * 5


def test_no_datagram_reaches_a_host_socket(guard):
    server = guard.serve(guard.host.workspace / "canary", kind=socket.SOCK_DGRAM)
    code = """
for kind in socket.SOCK_DGRAM, socket.SOCK_RAW, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK:
    for make in socket.socket, lambda *arguments: socket.socketpair(*arguments)[0]:
        try:
            print(make(socket.AF_UNIX, kind).sendto(b"canary", "canary"))
        except PermissionError:
            print("refused")
"""
    assert guard.run(code, "--workspace", "direct") == ["refused"] * 6
    assert count_visits(server) == 0
    assert guard.outside(code) == ["6"] * 6


def test_a_link_swapped_during_the_call_reaches_no_host_socket(guard):
    server = guard.serve(guard.host.workspace / "canary")
    code = """
import os, time
own = listen("/tmp/own", backlog=4000)
os.symlink("/tmp/own", "/tmp/link")
if os.fork() == 0:
    while True:
        for target in os.path.abspath("canary"), "/tmp/own":
            os.symlink(target, "/tmp/next")
            os.rename("/tmp/next", "/tmp/link")
seen = []
while min(seen.count("connected"), seen.count("EACCES")) < 100:
    seen.append(connect("/tmp/link"))
    if seen[-1] == "connected":
        own.accept()[0].close()
print("both")
"""
    assert guard.run(code, "--workspace", "direct") == ["both"]
    assert count_visits(server) == 0


@pytest.mark.parametrize("mode", ["staged", "direct"])
def test_the_sandboxs_own_sockets_work(guard, mode):
    code = """
import os, threading
names = ["own", "/tmp/own", "/run/own", os.path.expanduser("~/own"), "\\0own"]
servers = [listen(name) for name in names]
os.symlink("/tmp/own", "/tmp/link")
folder = os.open("/tmp", os.O_PATH)
for name in names + ["/tmp/link", "../own", f"/proc/self/fd/{folder}/own", f"/dev/fd/{folder}/own"]:
    print(connect(name))

server = listen(("127.0.0.1", 0), socket.AF_INET)
client = socket.socket()
thread = threading.Thread(target=client.connect, args=[server.getsockname()])
thread.start()
server.accept()[0].sendall(b"connected")
thread.join()
print(client.recv(100).decode())
"""
    assert guard.run(code, "--workspace", mode) == ["connected"] * 10


def test_connect_fails_as_it_does_outside(guard):
    code = """
import ctypes, struct, tempfile
library = ctypes.CDLL(None, use_errno=True)
def raw(fd, address, size):
    assert library.connect(fd, address, size) == -1
    return errno.errorcode[ctypes.get_errno()]

with tempfile.TemporaryDirectory() as folder:
    listen(folder + "/stale").close()
    print(connect(folder + "/stale"), connect(folder + "/absent"), connect(folder))

    full = listen(folder + "/full", backlog=0)
    connect(folder + "/full")
    hasty, patient = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    hasty.setblocking(False)
    patient.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 0, 30000))
    print(hasty.connect_ex(folder + "/full"), patient.connect_ex(folder + "/full"))

unheard = socket.socket()
unheard.bind(("127.0.0.1", 0))
print(connect(unheard.getsockname(), socket.AF_INET))
address = struct.pack("H108s", socket.AF_UNIX, b"\\0absent")
print(raw(999, address, 110), raw(1, address, 110), raw(hasty.fileno(), None, 110))
print(raw(hasty.fileno(), address, 5000), raw(hasty.fileno(), address, 0))
"""
    answers = guard.outside(code)
    assert len(answers) == 11
    assert guard.run(code) == answers


def test_a_waiting_connect_holds_up_no_other(guard):
    code = """
import threading
full, free = listen("/tmp/full", backlog=0), listen("/tmp/free")
connect("/tmp/full")
waiter = threading.Thread(target=lambda: print(connect("/tmp/full")))
waiter.start()
waiter.join(0.1)
print(waiter.is_alive(), connect("/tmp/free"))
full.accept()
waiter.join()
"""
    assert guard.run(code) == ["True", "connected", "connected"]


def test_a_caller_cannot_put_the_guest_to_sleep(mediated):
    """The guest shares the socket's flags with a process that keeps clearing O_NONBLOCK."""
    code = """
import os, threading, time
full, free = listen("/tmp/full", backlog=0), listen("/tmp/free")
connect("/tmp/full")
client = socket.socket(socket.AF_UNIX)
threading.Thread(target=client.connect, args=["/tmp/full"], daemon=True).start()
time.sleep(0.1)
if os.fork() == 0:
    while True:
        os.set_blocking(client.fileno(), True)
time.sleep(0.5)
print(connect("/tmp/free"), flush=True)
os._exit(0)
"""
    assert mediated.run(code) == ["connected"]


def test_mediation_refuses_a_caller_that_it_cannot_inspect_and_says_why(mediated):
    code = """
import ctypes
server = listen("/tmp/own")
print(connect("/tmp/own"))
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # PR_SET_DUMPABLE
print(connect("/tmp/own"))
"""
    done = mediated.host.python(CONNECT + code, *mediated.flags())
    assert done.stdout.split() == ["connected", "EPERM"]
    assert "not dumpable" in done.stderr


def test_sockets_of_a_sandbox_within_the_sandbox(mediated):
    """Its own and the granted one work; the host's, and those of the sandbox around it, do not."""
    host = mediated.host
    canary = mediated.serve(host.workspace / "canary")
    mediated.serve(host.workspace / "granted")
    inner = """
import os
own = listen("/tmp/own")
os.symlink("/tmp/own", "/tmp/link")
os.symlink("/run/outer", "/tmp/out")
print(connect("/work/granted"), connect("/work/canary"), connect("/tmp/link"), connect("/tmp/out"))
os.chdir("/tmp")
print(connect("own"), connect("link"), connect("../tmp/own"), connect("out"))
"""
    outer = f"""
import subprocess
outer = listen("/run/outer")
system = []
for top in "/usr", "/bin", "/lib", "/lib64":
    system += ["--ro-bind-try", top, top]
subprocess.run(["bwrap", "--unshare-user", "--unshare-net", "--unshare-pid", *system, "--tmpfs",
                "/tmp", "--bind", ".", "/work", "python3", "-c", {CONNECT + inner!r}], check=True)
"""
    answers = mediated.run(outer, "--workspace", "readonly", sockets=[host.workspace / "granted"])
    assert answers[:4] == ["connected", "EACCES", "connected", "ENOENT"]
    assert answers[4:] == ["connected", "connected", "connected", "ENOENT"]
    assert count_visits(canary) == 0


def test_landlock_holds_when_a_descriptor_leaks(host):
    """A granted socket hands in a host directory, which opens only without Landlock's rules."""
    if ctypes.CDLL(None).syscall(444, None, 0, 1) < 2:
        pytest.skip("this kernel has no Landlock of ABI 2 or later")
    secret = host.write(host.top / "outside/canary", "canary")
    secret.parent.chmod(0o755)
    path = host.home / "giver"
    code = f"""
import os
client = socket.socket(socket.AF_UNIX)
client.connect("{path}")
folder = socket.recv_fds(client, 1, 1)[1][0]
try:
    print(os.read(os.open("canary", os.O_RDONLY, dir_fd=folder), 100).decode())
except PermissionError:
    print("refused")
"""

    def give(server):
        folder = os.open(secret.parent, os.O_RDONLY)
        for _ in range(2):
            with server.accept()[0] as client:
                socket.send_fds(client, [b"x"], [folder])
        os.close(folder)

    guarded = Guard(host, "default")
    with guarded.serve(path) as server:
        server.settimeout(60)
        threading.Thread(target=give, args=[server], daemon=True).start()
        assert guarded.run(code, sockets=[path]) == ["refused"]
        assert Guard(host, "old-kernel").run(code, sockets=[path]) == ["canary"]
