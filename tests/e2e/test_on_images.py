"""On an image the sandbox is its own root, with rights that end at the boundary."""

import os
import shutil
from pathlib import Path

import pytest

from lasting import Box, layers
from owners import SUBORDINATE_ID
from trees import changes, leftovers
from upstreams import wheel

DEBIAN = Path(os.environ["CORDON_BUILD"], "debian.tar")
IMAGE = ("--image", "small")


def import_small(host):
    """Only busybox, with links where a start must put things of its own."""
    root = host.mkdir(host.top / "image")
    host.write(root / "etc/passwd", "root:x:0:0::/root:/bin/sh\nweb:x:33:33::/:/bin/sh\n")
    host.write(root / "bin/busybox", Path(shutil.which("busybox")).read_bytes(), 0o755)
    host.mkdir(host.top / "target")
    host.outside(
        f"""for name in $(bin/busybox --list | grep -vx busybox); do ln -s busybox bin/$name; done
        ln -s {host.top}/target/resolv.conf etc/resolv.conf; ln -s {host.top}/target dev""",
        cwd=root,
    )
    host.cordon("image", "import", str(root), "small")


def has_users(host):
    return host.is_root or host.uid == SUBORDINATE_ID


def test_the_root_is_the_images_and_each_run_has_its_own(anyone):
    import_small(anyone)
    anyone.write("file", "host\n")
    script = "test ! -e /usr; test ! -e /new; touch /new; rm /bin/vi; id -u; echo ~; cat file"
    for _ in range(2):
        done = anyone.inside(script, *IMAGE)
        assert done.stdout == "0\n/root\nhost\n"
    assert ("no subordinate IDs" in done.stderr) != has_users(anyone)
    assert leftovers(anyone) == [] and list((anyone.top / "target").iterdir()) == []


def test_a_named_sandbox_keeps_its_root_though_the_image_goes(anyone):
    import_small(anyone)
    box = Box.create(anyone, "box", *IMAGE)
    box.run("mv /etc /settings; echo kept >/settings/new; rm /bin/vi")
    anyone.cordon("image", "rm", "small")
    later = Box.create(anyone, "later", "--from", box.snapshot())
    assert later.output("cat /settings/new; test ! -e /bin/vi") == "kept\n"

    anyone.cordon("rm", "box", "later")
    anyone.cordon("snapshot", "rm", "saved")
    assert layers(anyone) == []


@pytest.mark.parametrize("who", ["root", "subordinate"])
def test_other_users_exist_inside_and_their_files_can_be_handled(request, who):
    host = request.getfixturevalue(who)
    import_small(host)
    script = """for top in . /; do
        mkdir -m 700 $top/own; echo x >$top/own/file; chown -R 33:33 $top/own
    done; chmod 700 own/file"""
    host.inside(script, *IMAGE, "--apply")
    assert (host.workspace / "own/file").stat().st_uid == host.uid
    shutil.rmtree(host.workspace / "own")

    box = Box.create(host, "box", *IMAGE)
    box.run(script + "; sleep 100 &")
    fork = box.fork("fork")
    assert fork.output("stat -c %u /own/file; su web -c 'cat /own/file'") == "33\nx\n"
    assert "denied" in fork.run("su web -c 'touch /bin/a'", status=1).stderr
    assert changes(host, "fork") == {"own/file": "added"}
    fork.snapshot()
    box.do("apply")
    box.do("stop")
    box.run("cat own/file")
    host.cordon("rm", "box", "fork")
    host.cordon("snapshot", "rm", "saved")
    assert len(layers(host)) == 1 and leftovers(host) == []


def test_its_capabilities_mean_nothing_outside(anyone):
    import_small(anyone)
    granted = anyone.write(anyone.top / "granted/file", "whole")
    attempts = [
        f"echo x >{granted}",
        f"chmod 777 {granted}",
        f"mount -o remount,rw {granted.parent}",
        "mount -t tmpfs none /root",
        "mknod /disk b 8 0",
        "echo x >/proc/sys/kernel/core_pattern",
        "ip link set lo down",
        "hostname other",
        "cat /proc/1/environ",
        "readlink /proc/1/fd/3",
        "echo >>/run/cordon/guest",
    ]
    script = "".join(f"if ({each}) 2>/dev/null; then echo '{each}'; fi\n" for each in attempts)
    done = anyone.inside(script + "grep CapBnd /proc/self/status", *IMAGE, "--read", granted.parent)
    assert done.stdout == "CapBnd:\t00000000000005fb\n"
    assert granted.read_text() == "whole"
    if anyone.is_root:
        assert int(anyone.inside("head -1 /proc/self/uid_map", *IMAGE).stdout.split()[1]) > 65535


def test_another_users_files_count_against_the_disk_limit(subordinate):
    import_small(subordinate)
    script = """mkdir -m 700 /own; chown 33 /own
        for n in 1 2 3; do head -c 3000000 /dev/zero >/own/$n; done; sleep 100"""
    assert "disk limit" in subordinate.inside(script, *IMAGE, "--disk", "4M", status=137).stderr


def test_wrong_images_are_refused(user):
    assert "there is no image" in user.inside("true", *IMAGE, status=125).stderr
    import_small(user)
    user.cordon("volume", "create", "data")
    done = user.inside("true", *IMAGE, "--volume", "data:/bin/sh/a", status=125)
    assert "through a link" in done.stderr
    user.inside("true", "--name", "box")
    assert "cannot move" in user.inside("true", "--name", "box", *IMAGE, status=125).stderr
    assert "not in the image" in user.cordon("run", *IMAGE, "python3", status=127).stderr


def publish_package(host, has_owner):
    """An apt repository with one package, whose script makes a user if it may."""
    tree = host.top / "package"
    control = "Package: greeter\nVersion: 1\nArchitecture: all\nMaintainer: -\nDescription: -\n"
    script = "useradd --system greeter; install -d -o greeter /var/lib/greeter" if has_owner else ""
    host.write(tree / "DEBIAN/control", control)
    host.write(tree / "DEBIAN/postinst", f"#!/bin/sh -e\n{script}\n", 0o755)
    host.write(tree / "usr/bin/greet", "#!/bin/sh\necho hello\n", 0o755)
    site = host.mkdir(host.top / "site")
    host.outside(f"dpkg-deb --root-owner-group -b {tree} greeter.deb", cwd=site)
    host.outside("dpkg-scanpackages . >Packages", cwd=site)
    return site


def test_apt_and_pip_install(anyone):
    if not DEBIAN.exists():
        pytest.skip(f"{DEBIAN} is missing; `make test` makes it, as root")
    shutil.copy(DEBIAN, anyone.top)
    anyone.cordon("image", "import", str(anyone.top / DEBIAN.name), "debian")
    site = publish_package(anyone, has_users(anyone))
    anyone.write(site / "greeting-1.0-py3-none-any.whl", wheel())
    server = anyone.start("python3", "-um", "http.server", "-b", "127.0.0.1", "0", cwd=site)
    port = server.stdout.readline().split()[5]

    box = Box.create(anyone, "box", "--image", "debian", "--forward", port)
    box.do("put", str(next(Path("/usr/share/python-wheels").glob("pip-*.whl"))), "/tmp/pip.whl")
    box.run(
        f"""echo 'deb [trusted=yes] http://127.0.0.1:{port} ./' >/etc/apt/sources.list
        apt-get update; apt-get install -y greeter
        python3 /tmp/pip.whl/pip install --break-system-packages --no-index \\
            --find-links http://127.0.0.1:{port} greeting"""
    )
    assert box.fork("fork").output("greet; python3 -c 'import greeting'") == "hello\n"
    if has_users(anyone):
        assert box.output("stat -c %U /var/lib/greeter") == "greeter\n"
