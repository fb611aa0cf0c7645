"""With `accounts: true` a sandbox has `user`, `root` and `sudo`, which count only inside."""

import json
import signal
import tarfile

import pytest

from console import Console, wait_until
from findings import TOKEN as CREDENTIAL
from lasting import Box, layers
from owners import SUBORDINATE_ID, on_disk
from test_on_images import IMAGE, import_small
from trips import SYSTEM, Trip
from upstreams import ADDRESSES, TOKEN

POLICY = "accounts: true\nfiles: {workspace: none}\n"
AS_ROOT = ("--as", "root")


def create(host, name="box", *flags, more=""):
    return Box.create(host, name, *host.policy(POLICY + more), *flags)


def refuses(box, *commands, account="user"):
    script = "".join(f"if {each}; then echo {each!r}; fi\n" for each in commands)
    assert box.run(script, "--as", account).stdout == ""


def has_owners(host):
    return host.is_root or host.uid == SUBORDINATE_ID


def test_both_accounts_on_the_hosts_system(anyone):
    box = create(anyone)
    facts = 'id -u; id -un; id -gn; echo "$HOME $USER $LOGNAME $PWD"; pwd'
    assert box.output(facts) == "1000\nuser\nuser\n/home/user user user /home/user\n/home/user\n"
    assert box.run(facts, *AS_ROOT).stdout == "0\nroot\nroot\n/root root root /root\n/root\n"

    box.run("mkdir /workspace; chown user:user /workspace; echo mine >/root/note", *AS_ROOT)
    for account in "user", "root":
        refuses(box, "touch /usr/new", "touch /etc/new", "cat /etc/shadow", "unshare --user true",
                "cat /proc/1/environ", "echo 1 >/proc/sys/vm/drop_caches", account=account)
    box.run("""mkdir inner; touch /tmp/a /workspace/a
        grep -q 'CapEff:.0*$' /proc/self/status; grep -q 'NoNewPrivs:.1' /proc/self/status
        python3 -c 'import os; os.setxattr("inner", "user.note", b"kept")'""")
    assert box.run("pwd", "--workdir", "inner").stdout == "/home/user/inner\n"
    assert "No such file" in box.run("true", "--workdir", "absent", status=125).stderr
    assert "no account 'ghost'" in box.run("true", "--as", "ghost", status=125).stderr
    if has_owners(anyone):
        refuses(box, "cat /root/note", "mkdir /other", "chown root inner")

    fork = box.fork("fork")
    box.do("stop")
    later = create(anyone, "later", "--from", box.snapshot())
    for each in box, fork, later:
        assert each.output("stat -c %U /workspace/a inner; touch /workspace/b") == "user\nuser\n"
    assert fork.run("stat -c %U note", *AS_ROOT).stdout == "root\n"
    anyone.cordon("rm", "box", "fork", "later")
    anyone.cordon("snapshot", "rm", "saved")
    assert layers(anyone) == []


def test_what_replaces_a_link_of_the_system_gives_way(anyone):
    box = create(anyone)
    expected = box.output("readlink /bin /sbin")
    box.run("rm /sbin; mkdir /sbin; touch /sbin/own; ln -sfn /tmp /bin", *AS_ROOT)
    box.do("stop")
    for each in box, box.fork("fork"):
        assert each.output("readlink /bin /sbin; ls /sbin.moved-*") == expected + "own\n"


def test_a_link_on_the_way_to_a_mount_point_is_not_followed(user):
    """A fork makes its mount points in its own layer, where it can move them."""
    fork = create(user).fork("fork")
    fork.run("mkdir /decoy; mv /var /former; ln -s /decoy /var", *AS_ROOT)
    fork.do("stop")
    shown = fork.output("ls -A /decoy; stat -c %F /var /var/tmp; readlink /var.moved-*")
    assert shown == "directory\ndirectory\n/decoy\n"


def test_an_image_keeps_its_accounts_and_gains_user(anyone):
    import_small(anyone)
    box = create(anyone, "box", *IMAGE)
    assert box.output("id -un; touch a; pwd") == "user\n/home/user\n"
    changed = {path for path in box.changes() if not path.startswith("dev.moved")}
    assert changed == {"etc/group", "etc/passwd", "home/user/a"}
    assert box.run("id -u; pwd", "--as", "web").stdout == "33\n/\n"
    box.run("rm /etc/passwd; mkfifo /etc/passwd", *AS_ROOT)
    assert "no account 'user'" in box.run("true", status=125).stderr
    box.run("rm /etc/passwd", *AS_ROOT)
    box.do("stop")
    assert box.output("stat -c %U a") == "user\n"


def test_a_task_has_accounts_too(user):
    done = user.inside("id -un; pwd", *user.policy(POLICY))
    assert done.stdout == "user\n/home/user\n" and "no subordinate IDs" in done.stderr
    done = user.inside("true", *user.policy("accounts: true"), status=125)
    assert "--workspace none" in done.stderr


def test_sudo_takes_the_usual_options(anyone):
    box = create(anyone)
    expected = {
        "sudo -n id -un": "root",
        "bash -lc 'sudo id -u'": "0",
        "sudo sudo -u user id -un": "user",
        "sudo sh -c 'echo $HOME $USER $SUDO_USER $PWD'": "/root root user /home/user",
        "A=1 sudo B=2 -H -- sh -c 'echo $A$B'": "2",
        "A=1 sudo -E sh -c 'echo $A $HOME'": "1 /home/user",
        "A=1 sudo -EH A=2 sh -c 'echo $A $HOME'": "2 /root",
        "A=1 B=2 sudo --preserve-env=B sh -c 'echo $A$B'": "2",
        "sudo -i pwd": "/root",
        "sudo -s printf '%s|' 'a; b' '' '$USER'; echo": "a; b||root|",
        "echo whoami | sudo -s": "root",
        "echo piped | sudo tee /file >/dev/null; sudo cat /file <&-": "piped",
        "sudo sh -c 'echo wrong >&2; exit 7' 2>&1 || echo $?": "wrong\n7",
        "sudo absent 2>&1 || echo $?": "sudo: absent: command not found\n127",
        "sudo -u ghost true 2>&1 || echo $?": "sudo: the sandbox has no account 'ghost'\n1",
        "sudo -x true 2>/dev/null || echo $?": "1",
        "sudo grep -c 'NoNewPrivs:.1' /proc/self/status": "1",
        "sudo unshare --user true 2>/dev/null || echo refused": "refused",
    }
    answers = box.output("; echo =; ".join(expected)).removesuffix("\n").split("\n=\n")
    assert dict(zip(expected, answers)) == expected


def test_sudo_passes_signals_and_ends_with_its_caller(host):
    box = create(host)
    script = "trap 'exit 9' TERM; echo set; sleep 100 & wait"
    process = box.start(f'exec sudo sh -c "{script}" 2>/dev/null')
    assert process.stdout.readline() == "set\n"
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 9

    process = box.start("exec sudo sh -c 'echo $$; exec sleep 100'")
    pid = process.stdout.readline().strip()
    process.kill()
    wait_until(lambda: box.run(f"test -e /proc/{pid}", status=None).returncode == 1)


def test_sudo_gives_a_terminal_with_job_control(anyone):
    create(anyone)
    console = Console(anyone, anyone.program, "exec", "box", "--env", "PS1", "--", "bash", "--norc")
    console.enter("sudo sh -c 'stty size </dev/tty; read a; echo got $a; read a; echo and $a; cat'")
    console.expect("24 80")
    console.type("one\n")
    console.expect("got one")
    console.type("\x1a")
    console.expect("Stopped")
    console.enter("fg")
    console.type("two\r")
    console.expect("and two")

    # The shell would put off an interrupt that came while it was starting cat.
    console.type("three\r")
    console.expect(r"three\s+three")
    console.type("\x03")
    assert console.status() == 130
    console.hang_up()


def test_what_sudo_starts_passes_the_gate(host):
    rule = {"tool": "exec", "agent": "coder", "match": {"command": "touch *"}, "then": "deny"}
    box = create(host, more=f"gate: [{json.dumps(rule)}]")
    box.run("sudo touch /one")
    box.run("sudo touch /two", "--agent", "coder", status=126)
    box.run("sudo sudo sh -c 'touch /two'", "--agent", "coder", status=126)
    box.run("test -e /one; test ! -e /two")


def test_sudo_is_not_for_those_who_gave_up_their_rights(root):
    box = create(root, more="nested: true")
    assert "only user and root" in box.run("sudo true", "--as", "nobody", status=1).stderr
    assert "only user and root" in box.run("unshare -rm sudo true", status=1).stderr


def host_users(box):
    lines = box.output("sudo cat /proc/self/uid_map").splitlines()
    ranges = [map(int, line.split()) for line in lines]
    return {user for _, first, count in ranges for user in range(first, first + count)}


@pytest.mark.parametrize("who", ["root", "subordinate"])
def test_no_two_sandboxes_share_a_host_user(request, who):
    host = request.getfixturevalue(who)
    box = create(host)
    box.run("mkdir -m 700 own; echo mine >own/file; touch gone; sudo touch /root/note; sleep 100 &")
    fork = box.fork("fork")
    assert not host_users(box) & host_users(fork) and host.uid not in host_users(box)

    trip = Trip(host)
    trip.push(box.snapshot())
    trip.pull("saved")
    [layer] = trip.layers("saved", SYSTEM)
    assert (layer / "home/user/own").stat().st_uid == on_disk(host, 1000)
    far = Box.create(host, "far", "--from", "saved", *host.policy(POLICY), **trip.far)
    seen = far.run("cat own/file; head -1 /proc/self/uid_map", **trip.far).stdout.split()
    assert seen[0] == "mine" and int(seen[2]) not in host_users(box) | host_users(fork)
    far.do("rm", **trip.far)

    fork.do("stop")
    second = fork.fork("second")
    second.run("rm gone; echo more >>own/file")
    assert fork.output("ls; cat own/file; sudo stat -c %U /root/note") == "gone\nown\nmine\nroot\n"
    host.cordon("rm", "box", "fork", "second")
    host.cordon("snapshot", "rm", "saved")
    assert layers(host) == []


def test_a_volume_is_shared_and_user_can_write_it(anyone):
    anyone.cordon("volume", "create", "data")
    origin = create(anyone, "origin")
    origin.run("touch earlier")
    first = create(anyone, "first", "--volume", "data:~/in/data", "--from", origin.snapshot())
    second = create(anyone, "second", "--volume", "data:/data")
    first.run("touch earlier in/beside; mkdir -m 700 in/data/own; echo one >in/data/own/file")
    assert second.output("echo two >>/data/own/file; cat /data/own/file") == "one\ntwo\n"
    if has_owners(anyone):
        assert not host_users(origin) & host_users(first)
    anyone.inside("touch /data/plain", "--volume", "data:/data")
    anyone.cordon("rm", "origin", "first", "second")
    anyone.cordon("volume", "rm", "data")


def test_the_broker_serves_both_accounts(anyone, api, authority):
    anyone.env.update(KEY=TOKEN, SSL_CERT_FILE=str(authority.file))
    flags = "--secret", "KEY@api.test", "--allow", ADDRESSES["api.test"]
    box = create(anyone, "box", *flags)
    box.run("""sudo -E curl -fsS -H "Authorization: Bearer $KEY" https://api.test/
        curl -fsS -H "Authorization: Bearer $KEY" https://api.test/
        sudo sh -c 'test -r "$SSL_CERT_FILE"'; touch .pki/nssdb/* .pki/nssdb/new""")
    assert [each.headers["Authorization"] for each in api.requests] == [f"Bearer {TOKEN}"] * 2


def test_closed_files_are_paused_kept_as_evidence_and_limited(anyone):
    box = create(anyone, "box", "--disk", "4M")
    box.run("umask 077; mkdir own; echo loot >own/a; echo tool >/tmp/b; sudo sleep 100 &")
    box.do("pause")
    box.do("resume")
    bundle = anyone.top / "bundle"
    box.do("quarantine", "--evidence", bundle)
    with tarfile.open(bundle / "files.tar") as files, tarfile.open(bundle / "scratch.tar") as more:
        assert any(name.endswith("home/user/own/a") for name in files.getnames())
        assert more.extractfile("tmp/b").read() == b"tool\n"
    box.do("quarantine", "--lift")

    script = "for n in 1 2 3; do head -c 3000000 /dev/zero >own/$n; done; sleep 100"
    assert "disk limit" in box.run(script, status=137).stderr
    box.run("rm -r own")


def test_files_made_with_accounts_need_them(user):
    saved = create(user).snapshot()
    done = user.cordon("create", "plain", "--from", saved, "--workspace", "none", status=None)
    assert done.returncode != 0 and "accounts: true" in done.stderr
    done = Box.create(user, "other").run("true", "--as", "user", status=125)
    assert "accounts: true" in done.stderr


def test_diff_and_export_take_the_files_of_every_owner(anyone):
    box = create(anyone)
    box.run("umask 077; mkdir own; echo mine >own/file; echo his | sudo tee /root/note")
    assert box.changes() == {"home/user/own/file": "added", "root/note": "added"}
    assert "+mine" in box.do("diff").stdout

    box.do("export", "/home/user/own", "root/note", "--to", anyone.top / "out")
    assert (anyone.top / "out/home/user/own/file").read_text() == "mine\n"
    assert (anyone.top / "out/root/note").stat().st_uid == anyone.uid
    for verb in "apply", "discard":
        assert "no workspace" in box.do(verb, status=1).stderr
    assert list((anyone.state / "blank").iterdir()) == []

    box.run(f"echo {CREDENTIAL} >own/file")
    assert box.do("export", "/home/user/own", status=None).returncode != 0
