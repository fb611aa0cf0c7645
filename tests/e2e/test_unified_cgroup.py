"""Limits under cgroup v2, with and without systemd, in an emulated machine on Debian's kernel."""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from checkout import BUILD, SOURCE

sys.path.append(str(SOURCE / "tests/vm"))
from machine import Machine  # noqa: E402

KERNEL = BUILD / "guest-kernel"
KERNEL_FOR_LANDLOCK = BUILD / "guest-kernel-6.12"
TOP = "/sys/fs/cgroup"
AS = {"root": "", "user": "env HOME=/home/user setpriv --reuid 1000 --regid 1000 --clear-groups"}
HOG = "dd if=/dev/zero of=/dev/null bs=96M count=1"
FORKS = "for i in 1 2 3 4 5 6; do sleep 60 & done; wait"


class Guest:
    def __init__(self, machine):
        self.machine = machine

    def shell(self, script):
        status, output = self.machine.run(f"PATH=/opt/bin:$PATH; cd /home/user/project\n{script}")
        assert status == 0, output
        return output

    def run(self, launcher, script, flags=""):
        """The --result of a script, with all that was printed."""
        output = self.shell(f"rm -f ../result; {launcher} cordon run --result /home/user/result "
                            f"--timeout 60s {flags} -- sh -ec {shlex.quote(script)} || true")
        return {**json.loads(self.shell("cat ../result")), "output": output}

    def start(self, launcher, flags=""):
        """Leaves a task running, and its cordon's process ID in /run/pid."""
        self.shell(f"""rm -f /run/out; mkfifo /run/out
            {launcher} cordon run --timeout 100s {flags} -- sh -c 'echo; sleep 100' >/run/out 2>&1 &
            echo $! >/run/pid; read ready </run/out; test -z "$ready" """)

    def wait_until(self, condition):
        self.shell(f"until {condition}; do sleep 0.1; done")

    def cgroups(self):
        return self.shell(f"find {TOP} -ignore_readdir_race -name 'cordon-*' || true").split()

    def wait_for_no_cgroups(self):
        self.wait_until(f"! find {TOP} -name 'cordon-*' | grep -q .")


def boot(directory, has_systemd, kernel=KERNEL):
    if os.uname().machine != "x86_64" or not shutil.which("qemu-system-x86_64"):
        pytest.skip("needs an x86-64 machine with qemu-system-x86")
    if not (kernel / "initrd").exists():
        pytest.skip(f"there is no {kernel}; `make test` fetches it")

    prefix = Path(os.environ["CORDON_PROGRAM"]).parent.parent
    machine = Machine(kernel, prefix, directory, has_systemd)
    try:
        machine.run("mkdir -p /home/user/project; chown -R user: /home/user")
        yield Guest(machine)
    finally:
        machine.close()


def mechanisms(result):
    return {result["limits"][key]["mechanism"] for key in ("memory", "cpus", "processes")}


def check_limits(guest, launcher, tier="namespace"):
    flags = f"--isolation {tier} --memory 48M --processes 4"
    for script, limit in [("sleep 0 & wait", None), (HOG, "memory"), (FORKS, "processes")]:
        result = guest.run(launcher, script, flags)
        assert (result["limit"], result["exit_code"]) == (limit, 137 if limit else 0), result
        assert mechanisms(result) == {"cgroup-v2"}
        assert 0 < result["usage"]["peak_memory_bytes"] <= 49 << 20
    guest.wait_for_no_cgroups()


def settings(guest):
    """Those of the one running task, which must have its guest and its command inside."""
    [path] = [path for path in guest.cgroups() if not path.endswith((".scope", "-supervisor"))]
    assert len(guest.shell(f"cat {path}/cgroup.procs").split()) >= 2
    return guest.shell(f"cd {path}; cat memory.max pids.max cpu.max").splitlines()


def check_settings_and_kill(guest, launcher, meanwhile="true"):
    guest.start(launcher, "--memory 64M --processes 9 --cpus 0.9")
    guest.shell(meanwhile)
    assert settings(guest) == [str(64 << 20), "10", "90000 100000"]
    guest.shell("kill -KILL $(cat /run/pid)")
    guest.wait_until(f"! find {TOP} -path '*/cordon-*/cgroup.procs' | xargs -r cat | grep -q .")


class Service:
    """The package's units, set up as docs/serve-systemd.md says."""

    CGROUP = f"{TOP}/system.slice/cordon-sandboxes.service"
    PORT = 7500

    def __init__(self, guest):
        self.guest = guest
        self.key = guest.shell(f"""cd /opt/share/cordon/systemd
            for unit in *.service; do sed s,/usr/share,/opt/share, $unit >/etc/systemd/system/$unit
            done
            systemd-sysusers $PWD/sysusers.conf
            echo cordon:200000:65536 | tee /etc/subuid >/etc/subgid
            mkdir -p /etc/default
            echo 'CORDON_OPTIONS=--listen 127.0.0.1:{self.PORT}' >/etc/default/cordon
            echo 'limits: {{memory: 64M}}' >/etc/agents.yaml
            systemctl start cordon
            cordon="env HOME=/var/lib/cordon setpriv --reuid cordon --regid cordon --init-groups"
            $cordon cordon tenant set agents --policy /etc/agents.yaml
            $cordon cordon key create agents 2>/dev/null""").split()[-1]

    def post(self, path, body, headers):
        words = ["curl", "-sS", "--data", json.dumps(body), f"http://127.0.0.1:{self.PORT}{path}"]
        words += [f"-H{name}: {value}" for name, value in headers.items()]
        self.await_port()
        output = self.guest.shell(shlex.join(words))
        return [json.loads(line) for line in output.splitlines()]

    def create(self):
        [box] = self.post("/v2/sandboxes", {"templateID": "base"}, {"X-API-Key": self.key})
        assert "sandboxID" in box, box
        return {"E2b-Sandbox-Id": box["sandboxID"], "E2b-Sandbox-Port": 49999,
                "X-Access-Token": box["envdAccessToken"]}

    def run(self, box, code):
        """In a context, whose variables last only while its process and its tender do."""
        events = self.post("/execute", {"code": code, "language": "bash"}, box)
        return "".join(event.get("text") or event.get("message", "") for event in events)

    def limits(self):
        return self.guest.shell(f"cat {self.CGROUP}/cordon-????????????/memory.max").split()

    def await_port(self):
        self.guest.wait_until(f"grep -q ':{self.PORT:04X} 00000000:0000 0A' /proc/net/tcp")

    def kill_and_await_restart(self):
        self.await_port()
        self.guest.shell("systemctl kill --signal KILL cordon")
        self.guest.wait_until("test $(systemctl show -P NRestarts cordon) = 1")


class TestWithoutSystemd:
    @pytest.fixture(scope="class")
    def guest(self, tmp_path_factory):
        directory = tmp_path_factory.mktemp("guest")
        yield from boot(directory, has_systemd=False, kernel=KERNEL_FOR_LANDLOCK)

    @pytest.fixture
    def alone(self, guest):
        """A launcher for the user, as the one process of a cgroup that was handed to them."""
        guest.shell(f"""cd {TOP}; echo +memory +pids +cpu >cgroup.subtree_control
            mkdir -p own; chown user own own/cgroup.procs own/cgroup.subtree_control""")
        return f"""sh -ec 'echo 0 >{TOP}/own/cgroup.procs; exec "$@"' sh {AS["user"]}"""

    def test_root_in_the_top_cgroup(self, guest):
        check_limits(guest, "")
        check_settings_and_kill(guest, "")
        assert guest.cgroups()
        guest.run("", "true")
        assert guest.cgroups() == []

    def test_user_alone_in_a_cgroup(self, guest, alone):
        check_limits(guest, alone)
        assert guest.shell(f"cat {TOP}/own/cgroup.subtree_control").strip() == ""

    def test_the_landlock_tier(self, guest, alone):
        check_limits(guest, alone, "landlock")
        guest.start("", "--isolation landlock --memory 64M --processes 9 --cpus 0.9")
        memory, _, processors = settings(guest)
        assert (memory, processors) == (str(64 << 20), "90000 100000")
        guest.shell("kill $(cat /run/pid)")
        guest.wait_for_no_cgroups()

    @pytest.mark.parametrize("tier", ["landlock", "namespace"])
    def test_disk_and_time(self, guest, alone, tier):
        flags = f"--isolation {tier} --disk 1M"
        assert guest.run(alone, "head -c 700K /dev/zero | tee a >b", flags)["limit"] == "disk"
        assert guest.run(alone, "sleep 60", f"{flags} --timeout 200ms")["limit"] == "time"
        guest.wait_for_no_cgroups()

    def test_a_killed_runs_cgroup_can_be_joined_again(self, guest, alone):
        check_settings_and_kill(guest, alone)
        guest.run(AS["user"], "true")
        assert guest.cgroups() == []
        assert mechanisms(guest.run(alone, "true")) == {"cgroup-v2"}

    def test_user_without_a_cgroup(self, guest):
        result = guest.run(AS["user"], FORKS, "--processes 4")
        assert (result["limit"], mechanisms(result)) == ("processes", {"watchdog", "rlimit"})
        result = guest.run(AS["user"], f"while :; do {HOG}; done", "--memory 48M")
        assert result["limit"] == "memory"


class TestWithSystemd:
    @pytest.fixture(scope="class")
    def guest(self, tmp_path_factory):
        for guest in boot(tmp_path_factory.mktemp("guest"), has_systemd=True):
            guest.shell(f"""systemctl start user@1000.service
                {AS["user"]} env XDG_RUNTIME_DIR=/run/user/1000 busctl --user status""")
            yield guest

    @pytest.mark.parametrize("who", AS)
    def test_a_scope_is_requested(self, guest, who):
        check_limits(guest, AS[who])
        check_settings_and_kill(guest, AS[who])
        guest.wait_for_no_cgroups()

    def test_limits_survive_a_reload_in_a_unit_that_is_not_delegated(self, guest):
        check_settings_and_kill(guest, "systemd-run -q --scope", "systemctl daemon-reload")
        guest.wait_for_no_cgroups()

    def test_a_delegated_unit_is_not_left(self, guest):
        guest.start("systemd-run -q --scope --unit given -p Delegate=yes")
        assert [Path(path).parent.name for path in guest.cgroups()] == ["given.scope"] * 2
        guest.shell("systemctl stop given.scope")
        guest.wait_for_no_cgroups()

    def test_a_named_sandbox_has_a_scope_that_outlives_its_starter(self, guest):
        cordon = f"{AS['user']} cordon"
        guest.shell(f"{cordon} create box --memory 64M --processes 9 --cpus 0.9")
        guest.shell(f"{cordon} exec box -- sh -c 'sleep 100 &'; {cordon} pause box")
        assert settings(guest) == [str(64 << 20), "11", "90000 100000"]
        guest.shell(f"{cordon} rm box")
        guest.wait_for_no_cgroups()

    def test_the_servers_unit_loses_no_sandbox(self, guest):
        if os.geteuid() != 0:
            pytest.skip("only root can lend the guest a newuidmap that is setuid root")
        service = Service(guest)
        first = service.create()
        owners = service.run(first, "x=kept; sudo touch /tmp/a; stat -c %U /tmp/a ~")
        assert owners == "root\nuser\n"
        status = guest.shell("cat /proc/$(systemctl show -P MainPID cordon)/status")
        assert "CapEff:\t0000000000000000" in status and "Seccomp:\t2" in status
        assert "Uid:\t0" not in status

        guest.shell("systemctl daemon-reload; systemctl restart cordon")
        service.kill_and_await_restart()
        assert service.limits() == [str(64 << 20)]

        # One that starts now has a limit too, and passing that harms no other.
        service.run(service.create(), HOG)
        guest.wait_until(f"grep -q 'oom_kill [1-9]' {service.CGROUP}/memory.events")
        assert service.run(first, "echo $x") == "kept\n"

        guest.shell("systemctl stop cordon-sandboxes; test -z \"$(pgrep -u cordon)\"")
        guest.wait_for_no_cgroups()


def test_what_a_named_sandbox_synced_survives_a_power_cut(tmp_path):
    for guest in boot(tmp_path, has_systemd=False):
        guest.shell("echo host >file; chown user: file; sync")
        for who, launcher in AS.items():
            guest.shell(f"""{launcher} cordon create first; {launcher} cordon exec first -- touch a
                {launcher} cordon fork first box; {launcher} cordon exec box -- sh -ec '
                    echo {who} | tee -a file >~/note; sync file ~/note; sleep 100 &'""")

    for guest in boot(tmp_path, has_systemd=False):
        for who, launcher in AS.items():
            shown = guest.shell(f"{launcher} cordon exec box -- sh -c 'cat a file ~/note'")
            assert shown == f"host\n{who}\n{who}\n"
