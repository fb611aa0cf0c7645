"""What a sandbox's root, with `sudo` and a writable root directory, still cannot do."""

import tarfile

from test_accounts import AS_ROOT, create, host_users
from test_sockets import CONNECT, Guard, count_visits

# The last close of such a socket waits for a reader, and the one that holds it then is PID 1.
LINGERING = """
import ctypes, socket, struct, subprocess
server = socket.create_server(("127.0.0.1", 0))
for header in struct.pack("4I", 1, 0, 0, 0), struct.pack("4I", 2 ** 30, 0, 0, 0):
    slow = socket.create_connection(server.getsockname())
    slow.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 1000))
    slow.send(bytes(2 ** 24), socket.MSG_DONTWAIT)
    petition = socket.socket(fileno=ctypes.CDLL(None).ioctl(-1, 0x5355444F, 0))
    socket.send_fds(petition, [header[:1]], [slow.fileno()])
    slow.close()
    petition.send(header[1:])
    petition.close()
    subprocess.run(["sudo", "echo", "awake"], timeout=30)
"""

# Stops each new process of the guest's as early as it can, and leaves it so.
STOPPING = """
import os, signal, subprocess
for _ in range(20):
    sudo = subprocess.Popen(["sudo", "sleep", "100"])
    while True:
        try:
            os.kill(sudo.pid + 1, signal.SIGSTOP)
            break
        except ProcessLookupError:
            assert sudo.poll() is None
    subprocess.run(["sudo", "true"], timeout=30)
    sudo.kill()
print("awake")
"""

# Goes on in a child that holds the root as `top`, where no directory is a mount point for it.
UNMOUNTED = """
import ctypes, os
libc = ctypes.CDLL(None)
if os.fork() == 0:
    assert libc.unshare(0x10020000) == 0  # a user and a mount namespace
    for name, text in ("setgroups", "deny"), ("uid_map", "0 0 1"), ("gid_map", "0 0 1"):
        open("/proc/self/" + name, "wb", 0).write(text.encode())
    top = os.open("/", os.O_PATH)
    assert libc.mount(b"none", b"/tmp", b"tmpfs", 0, None) == 0
    os.chdir("/tmp")
    assert libc.pivot_root(b".", b".") == 0 and libc.umount2(b".", 2) == 0
"""


def python(box, code, *flags):
    return box.do("exec", *AS_ROOT, *flags, "--", "python3", "-Sc", code).stdout


def test_sudo_cannot_put_the_guest_to_sleep(host):
    box = create(host)
    assert python(box, LINGERING) == "awake\n" * 2
    assert python(box, STOPPING) == "awake\n"
    box.do("stop")


def test_a_false_proc_deceives_neither_the_guest_nor_the_evidence(root):
    guard = Guard(root, "nested")
    canary = guard.serve(root.home / "shared/canary")
    box = create(root, "box", "--read", root.home / "shared", more="nested: true")

    # The overlay renames only a directory that the sandbox made. The next start mounts on that.
    python(box, UNMOUNTED + """
    os.rmdir("proc", dir_fd=top)
    os.mkdir("proc", dir_fd=top)
    os._exit(0)
assert os.wait()[1] == 0
""")
    box.do("stop")

    code = CONNECT + UNMOUNTED + f"""
    os.rename("proc", "real", src_dir_fd=top, dst_dir_fd=top)
    os._exit(0)
assert os.wait()[1] == 0
os.makedirs("/proc/self/fd")
os.symlink(f"/real/{{os.getpid()}}", f"/proc/{{os.getpid()}}")
for number in range(32):
    os.symlink("{root.home}/shared/canary", f"/proc/self/fd/{{number}}")
own = listen("/tmp/own")
print(connect("/tmp/own"))
"""
    assert python(box, code) == "connected\n"
    assert count_visits(canary) == 0
    canary.close()

    box.do("quarantine", "--evidence", root.top / "bundle")
    assert "cordon-guest" in (root.top / "bundle/processes.jsonl").read_text()
    box.do("quarantine", "--lift")


def test_a_closed_root_directory_hides_nothing(anyone):
    box = create(anyone)
    box.run("""echo tool >/tmp/b; mkdir -m 700 own; head -c 2000000 /dev/zero >own/big
        sleep 100 & sudo chmod 0 /""")
    assert box.inspect()["usage"]["disk_bytes"] > 2000000
    bundle = anyone.top / "bundle"
    box.do("quarantine", "--evidence", bundle)
    assert len((bundle / "processes.jsonl").read_text().splitlines()) == 2
    with tarfile.open(bundle / "files.tar") as files, tarfile.open(bundle / "scratch.tar") as more:
        assert any(name.endswith("home/user/own/big") for name in files.getnames())
        assert more.extractfile("tmp/b").read() == b"tool\n"
    box.do("quarantine", "--lift")
    box.do("stop")
    assert box.output("ls") == "own\n"


def test_roots_ranges_leave_out_the_ids_of_others(root, subordinate):
    """The fixture has put files of its own in the place of the host's."""
    first, width = 0x72000000, 65536
    with open(subordinate.top / "subuid", "a") as users:
        users.write(f"other:{first - 1}:{3578 * width + 1}\n")
    with open(subordinate.top / "subgid", "a") as groups:
        groups.write(f"other:{first + 3579 * width - 1}:1\n")
    with open(subordinate.top / "passwd", "a") as accounts:
        accounts.write(f"other:x:{first + 3579 * width + 7}:{first + 3581 * width}::/:/bin/sh\n")
    assert min(host_users(create(root))) == first + 3580 * width


def test_the_log_names_the_account(user):
    box = create(user)
    box.run("true")
    box.run("true", *AS_ROOT)
    user.inside("true", *user.policy("accounts: true\nfiles: {workspace: none}"))
    user.inside("true")
    details = [each["detail"] for each in user.records("audit") if each["action"] == "exec"]
    assert details == [{"account": "user"}, {"account": "root"}, {"account": "user"}, {}]
