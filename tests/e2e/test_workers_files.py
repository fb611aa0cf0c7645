"""The files of sandboxes on workers. The server is an ordinary user with no user namespace."""

import copy
import itertools
import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest

from findings import TOKEN
from host import open_host
from served_builds import Build, run
from serving import until
from shipping import DESCRIBE, FURNISH, Client, changes_of, resume, shelve, snapshot
from test_landlock import contain, forbid  # noqa: F401
from workers import ENVIRONMENT, FleetServer

REMOTE = f"version: 1\nruns_in: {ENVIRONMENT}\n"
NUMBERS = itertools.count()
SECRET = "plain words that no pattern finds"


@pytest.fixture(scope="module")
def confined(forbid):  # noqa: F811
    with open_host(as_root=False) as host:
        server = FleetServer(contain(host, forbid))
        yield server
        server.close()


def start_worker_of(host, server, key, **env):
    """One of another user's, who may have user namespaces."""
    stranger = copy.copy(server)
    stranger.host = host
    stranger.authority = host.write(host.top / "ca.pem", server.authority.read_text())
    worker = stranger.prepare_worker(name=f"worker-{next(NUMBERS)}", key=key, env=env).start()

    def is_connected():
        assert worker.process.poll() is None, worker.log.read_text()
        return (worker.name, "connected") in [
            (one["name"], one["state"]) for one in server.host.records("worker", "list")]
    until(is_connected)
    return worker


def dismiss(server, worker):
    worker.close()
    server.workers.remove(worker)


@pytest.fixture(scope="module")
def mighty(confined):
    """A worker that is root, in an environment of its own."""
    with open_host(as_root=True) as host:
        key = confined.make_environment("yard")
        worker = start_worker_of(host, confined, key, CORDON_WORKER_KEEP="0.2s")
        yield worker
        dismiss(confined, worker)


def in_yard(server, name, policy=""):
    return Client(server, name, policy=f"version: 1\nruns_in: yard\n{policy}")


def layers_on(worker, tenant):
    return sorted(path.name for path in worker.state.glob(f"tenants/{tenant.name}/layers/*"))


def test_all_works_with_no_privilege_on_the_landlock_tier(confined):
    first = confined.start_worker(tier="landlock")
    acme = Client(confined, "plain", policy=f"{REMOTE}isolation: landlock")
    box = acme.create()
    box.run("cd; mkdir -p a/b; echo one >a/b/file; ln -s a/b/file link; echo x >doomed; "
            "echo y >fixed; chmod 555 a/b; chmod 400 fixed")
    process = box.run("sleep 600 >/dev/null 2>&1 & echo $!")
    assert changes_of(acme.diff(box)) == dict.fromkeys(["a/b/file", "doomed", "fixed", "link"],
                                                       "added")
    [artifact] = acme.export(box, "a/b/file")["artifacts"]
    assert acme.download(artifact) == b"one\n"

    placements = confined.entries("placement")
    saved = snapshot(box)
    box.run(f"kill -0 {process}")
    assert confined.entries("placement") == placements
    heir = acme.create(saved)
    heir.run("cd; rm doomed; echo two >a/b/file; echo new >new")
    diff = acme.diff(heir)
    assert changes_of(diff) == {"a/b/file": "modified", "doomed": "deleted", "new": "added"}
    assert diff["against"].startswith("snapshot")

    describe = "cd; find * -printf '%p %y %m %l\\n' | sort; cat link"
    before = heir.run(describe)
    box.control("DELETE")
    shelve(heir)
    assert heir.id not in str(confined.entries("placement"))
    assert acme.download(acme.export(heir, "new")["artifacts"][0]) == b"new\n"
    dismiss(confined, first)
    second = confined.start_worker(tier="landlock")
    resume(heir)
    assert heir.run(describe) == before and "doomed" not in before

    confined.make_tenant("plain", policy=REMOTE)
    assert "landlock tier" in acme.refusal(saved, 400)
    confined.make_tenant("plain", policy="version: 1\nisolation: landlock")
    assert "came from a worker" in acme.refusal(saved, 400)
    [record] = confined.records("snapshot", "list", tenant="plain")
    assert "cannot be pushed" in confined.cordon("snapshot", "push", record["name"], "depot",
                                                 tenant="plain", status=1).stderr
    dismiss(confined, second)
    assert "lost" in acme.diff(heir, status=range(400, 600))["message"]
    heir.control("POST", "/snapshots", {}, status=range(400, 600))
    assert confined.records("snapshot", "list", tenant="plain") == [record]


def test_owners_modes_links_and_deletions_survive_a_trip(confined, root, subordinate):
    key = confined.make_environment("relay")
    acme = Client(confined, "owners", policy="version: 1\nruns_in: relay")
    worker = start_worker_of(root, confined, key)
    source = acme.create()
    source.run("echo x >doomed; echo inherited >kept")
    box = acme.create(snapshot(source))
    source.control("DELETE")
    before = box.run(f"{FURNISH}; {DESCRIBE}", user="root")
    assert "tool f 4750 1000:0" in before and "doomed" not in before

    # Such a user's sandbox gets other IDs at each start, and its layers are made one.
    for host in subordinate, root:
        shelve(box)
        files = [path.lstat() for path in acme.state.glob("layers/*/upper/**/*")]
        assert {(one.st_uid, one.st_mode & 0o7000) for one in files} == {(confined.host.uid, 0)}
        dismiss(confined, worker)
        worker = start_worker_of(host, confined, key)
        resume(box)
        assert box.run(DESCRIBE, user="root") == before
    assert changes_of(acme.diff(box))["doomed"] == "deleted"

    [fork] = box.control("POST", "/fork", {}).json
    assert type(box)(confined, fork["sandbox"], acme.key).run(DESCRIBE, user="root") == before
    dismiss(confined, worker)


def test_the_servers_gate_holds_what_a_remote_sandbox_planted(confined, mighty):
    value = confined.host.write(confined.host.top / "value", SECRET)
    acme = in_yard(confined, "gated", "network: {allow: [api.test]}\n"
                   f"secrets: {{WORDS: {{from: 'file:{value}', hosts: [api.test]}}}}")
    box = acme.create()
    box.run(f"echo 7 >report; echo {TOKEN} >token")
    box.request("POST", "/files?path=leak", SECRET.encode(),
                {"Content-Type": "application/octet-stream"})

    diff = acme.diff(box)
    assert diff["against"] == "nothing"
    assert {Path(change["path"]).name: change["held"] for change in diff["changes"]} == {
        "leak": True, "report": False, "token": True}
    for name in "leak", "token":
        assert acme.export(box, name, status=403)["artifacts"] == []
    box.run("echo harmless >leak")
    assert acme.download(acme.export(box, "leak")["artifacts"][0]) == b"harmless\n"

    box.run("echo loot >late")
    assert "+loot" in confined.cordon("diff", box.id, tenant="gated").stdout
    box.run("echo more >>late")
    bundle = confined.host.top / "bundle"
    confined.cordon("quarantine", box.id, "--evidence", bundle, tenant="gated")
    with tarfile.open(bundle / "files.tar") as files:
        members = {Path(member.name).name: member for member in files}
        assert files.extractfile(members["late"]).read() == b"loot\nmore\n"
        assert "inventory" in members
    assert "incomplete.json" not in json.loads((bundle / "manifest.json").read_text())["sha256"]


def test_a_workers_cargo_is_bounded_and_tame(confined, mighty):
    acme = in_yard(confined, "bounded", "limits: {disk: 4M}")
    box = acme.create()
    box.run("echo kept >file")
    acme.diff(box)
    earlier = set(acme.state.glob("layers/*"))

    # Whoever runs the worker writes behind the sandbox's back.
    [home] = mighty.state.glob("tenants/bounded/layers/*/upper/home/user")
    bulk = home / "bulk"
    bulk.write_bytes(bytes(24 << 20))
    assert "disk limit" in acme.diff(box, status=503)["message"]
    assert "disk limit" in shelve(box, status=503).json["message"]
    assert set(acme.state.glob("layers/*")) == earlier

    bulk.unlink()
    (home / "shell").write_text("#!/bin/sh\n")
    (home / "shell").chmod(0o6777)
    os.setxattr(home / "shell", "security.capability", bytes([1, 0, 0, 2, 0x80]) + bytes(15))
    os.setxattr(home / "shell", "user.overlay.redirect", b"/etc/passwd")
    shelve(box)
    [shell] = acme.state.glob("layers/*/upper/home/user/shell")
    assert shell.stat().st_mode & 0o7777 == 0o777 and os.listxattr(shell) == []
    resume(box)
    assert box.run("cat file") == "kept\n"


def test_a_tree_that_is_too_deep_spoils_no_diff_and_loses_nothing(confined, mighty):
    acme = in_yard(confined, "deep")
    box = acme.create()
    box.run("echo kept >file; mkdir -p $(printf 'd/%.0s' $(seq 300))")
    notes = ["what is in 1 directory is left out: it lies too deep"]
    assert acme.diff(box)["notes"] == notes
    assert "too deep" in acme.export(box, "file", status=409)["message"]
    assert "256 deep" in shelve(box, status=503).json["message"]
    assert acme.diff(box)["notes"] == notes

    assert box.run("rm -r d; cat file") == "kept\n"
    shelve(box)
    acme.export(box, "file")


def test_the_gate_holds_a_remote_setuid_file_though_its_copy_has_no_such_bit(confined, mighty):
    def held(box):
        return {Path(change["path"]).name for change in acme.diff(box)["changes"] if change["held"]}

    acme = in_yard(confined, "special")
    source = acme.create()
    source.run("echo 1 | tee tool other plain; ln tool twin; chmod u+s tool; chmod g+s other")
    assert held(source) == {"tool", "twin", "other"}
    assert "setuid" in json.dumps(acme.export(source, "twin", status=403))

    box = acme.create(snapshot(source))
    source.control("DELETE")
    box.run("chmod g-s other; echo 2 >own; chmod u+s own")
    assert held(box) == {"own"}
    acme.export(box, "tool", status=403)
    assert len(acme.export(box, "other", "plain")["artifacts"]) == 2
    box.control("DELETE")


def test_an_image_and_a_template_travel_once_and_are_collected(confined, mighty):
    host = confined.host
    acme, other = in_yard(confined, "imaged"), in_yard(confined, "stranger")
    tree = host.top / "image"
    host.write(tree / "bin/sh", Path(shutil.which("busybox")).read_bytes(), 0o755)
    host.write(tree / "bin/bash", '#!/bin/sh\nexec /bin/sh "$@"\n', 0o755)
    host.write(tree / "etc/motd", "from the image\n")
    host.execute(host.plain, "tenant", "base", "imaged", "--import", tree)

    build = Build(confined, "tools", acme.key)
    assert build.finish(run("echo built >/built", "root"))["status"] == "ready"
    first = acme.create("tools")
    shared = layers_on(mighty, acme)
    second = acme.create("tools")
    assert len(set(layers_on(mighty, acme)) - set(shared)) == 1 and layers_on(mighty, other) == []
    assert second.run("cat /etc/motd /built; echo more >>/etc/motd", user="root") == (
        "from the image\nbuilt\n")
    assert changes_of(acme.diff(second)) == {"etc/motd": "modified"}

    for box in first, second:
        box.control("DELETE")
    until(lambda: layers_on(mighty, acme) == [])
    assert acme.create("tools").run("cat /built") == "built\n"
