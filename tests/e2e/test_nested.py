"""User namespaces inside: off by default, and no way out when a policy turns them on."""

import os

import pytest

BROWSER = "chromium --headless --disable-gpu --no-first-run --dump-dom"


@pytest.fixture
def nested(host):
    return host.policy("nested: true")


def test_user_namespaces_need_the_policy(host, nested):
    # The first calls unshare(2), and the second clone(2).
    for script in "unshare --map-root-user id -u", "bwrap --dev-bind / / --uid 0 id -u":
        assert host.inside(script, status=1).stdout == ""
        assert host.inside(script, *nested).stdout == "0\n"


def test_another_sandbox_runs_inside(host, nested):
    script = """bwrap --unshare-user --unshare-pid --unshare-net --unshare-ipc --unshare-uts \
        --hostname inner --ro-bind / / --proc /proc --dev /dev --tmpfs /tmp \
        sh -c 'uname -n; echo $$ > /tmp/pid; cat /tmp/pid'"""
    assert host.inside(script, *nested).stdout.split() == ["inner", "2"]


def test_chromium_renders_a_page_in_its_own_sandbox(host, nested):
    host.write("page.html", "<body><script>document.write('sum ' + 6 * 7)</script></body>")
    script = f"{BROWSER} file://$PWD/page.html"
    assert "sum 42" in host.inside(script, *nested, timeout=180).stdout

    # It refuses to run without its sandbox, so the page above was rendered in one.
    refused = host.inside(script, status=None, timeout=180)
    assert refused.returncode != 0 and "sum 42" not in refused.stdout
    assert "sandbox" in refused.stderr


def as_nested_root(host, script, *flags):
    command = "unshare", "--map-root-user", "--mount", "sh", "-c", script
    return host.cordon("run", *flags, "--", *command, status=None)


def test_a_read_only_grant_cannot_be_made_writable(host, nested):
    canary = host.write(host.home / "data/canary", "canary")
    script = f"""
        mkdir /tmp/own /tmp/bound; mount -t tmpfs own /tmp/own && echo mounted
        mount -o remount,bind,rw {canary.parent}; echo changed > {canary}
        mount --bind {canary.parent} /tmp/bound && echo bound
        mount -o remount,bind,rw /tmp/bound; echo changed > /tmp/bound/canary
    """
    done = as_nested_root(host, script, *nested, "--read", canary.parent)
    assert (done.stdout.split(), canary.read_text()) == (["mounted", "bound"], "canary")
    as_nested_root(host, script, *nested, "--write", canary.parent)
    assert canary.read_text() == "changed\n"


@pytest.mark.parametrize("mode", ["staged", "direct", "readonly"])
def test_a_hidden_file_cannot_be_uncovered(host, nested, mode):
    host.write(".env", "canary\n")
    script = """
        mkdir /tmp/plain /tmp/whole /tmp/layers /tmp/empty
        umount .env; umount --lazy .env; mount --move .env /tmp/plain; cat .env
        mount --bind . /tmp/plain; cat /tmp/plain/.env
        mount --rbind . /tmp/whole && echo bound; umount /tmp/whole/.env; cat /tmp/whole/.env
        mount -t overlay -o "lowerdir=$PWD:/tmp/empty" layers /tmp/layers; cat /tmp/layers/.env
    """
    flags = *nested, "--workspace", mode
    assert as_nested_root(host, script, *flags).stdout == "bound\n"
    assert "canary" in as_nested_root(host, script, *flags, "--show", ".env").stdout


def test_no_cgroup_can_be_mounted(host, nested):
    """An ordinary user owns the files of their cgroups, which hold the limits."""
    script = "mount -t cgroup2 none /tmp || unshare --cgroup mount -t cgroup2 none /tmp"
    assert "Operation not permitted" in as_nested_root(host, script, *nested).stderr
    host.execute("unshare", "--map-root-user", "--mount", "sh", "-c", script)


def test_nested_root_has_no_power_over_the_sandbox(host, nested):
    script = """
        hostname changed; uname -n
        cat /proc/1/environ || nsenter --target 1 --mount true || echo refused
        unshare --uts sh -c 'hostname changed; uname -n'
    """
    assert as_nested_root(host, script, *nested).stdout.split() == ["cordon", "refused", "changed"]


def test_roots_sandbox_leaves_no_file_capabilities(root):
    code = """
import os, struct
open("program", "w").close()
os.setxattr("program", "security.capability", struct.pack("<5I", 0x2000001, 1 << 7, 0, 0, 0))
"""
    command = "unshare", "--map-root-user", "python3", "-c", code
    nested = root.policy("nested: true")
    root.cordon("run", *nested, "--workspace", "direct", "--", *command, status=1)
    assert os.listxattr(root.workspace / "program") == []

    (root.workspace / "program").unlink()
    root.cordon("run", *nested, "--apply", "--", *command)
    assert os.listxattr(root.workspace / "program") == []

    root.execute(*command)
    assert os.listxattr(root.workspace / "program") == ["security.capability"]
