"""What served sandboxes start from: snapshots, and the template or image that becomes `base`."""

import shutil
from pathlib import Path

from served_builds import HASH, Build, copy, leftovers, run
from serving import until


def test_the_sdk_makes_lists_and_deletes_snapshots(user_server):
    user_server.script("""
        const run = async (on, line) => (await on.commands.run(line)).stdout;
        const ids = async query => (await Sandbox.listSnapshots(query).nextItems())
            .map(one => one.snapshotId);
        const box = await Sandbox.create({envs: {KEPT: "yes"}});
        const sleeper = await box.commands.run("sleep 100", {background: true});
        await run(box, "echo first >file");
        const plain = await box.createSnapshot();
        await run(box, `kill -0 ${sleeper.pid} && echo second >file`);
        await box.pause();
        const named = await Sandbox.createSnapshot(box.sandboxId, {name: "Saved"});
        assert.match(plain.snapshotId, /^[0-9a-f]{20}:default$/);
        assert.deepEqual(named, {snapshotId: "default/saved:default", names: [named.snapshotId]});
        await box.kill();

        const both = [named.snapshotId, plain.snapshotId];
        assert.deepEqual(await ids({sandboxId: box.sandboxId}), both);
        assert.deepEqual(await ids({name: "saved"}), [named.snapshotId]);
        assert.deepEqual([await ids({name: "other"}), await ids({sandboxId: "x"})], [[], []]);
        const pages = Sandbox.listSnapshots({limit: 1});
        await pages.nextItems();
        assert.equal((await pages.nextItems())[0].snapshotId, plain.snapshotId);

        const copy = await Sandbox.create(plain.snapshotId);
        const earlier = await Sandbox.create("saved");
        assert.equal(await run(copy, "cat file; echo $KEPT; echo third >file"), "first\\nyes\\n");
        await copy.createSnapshot({name: "saved"});
        const later = await Sandbox.create(named.snapshotId);
        for (const id of both) {
            assert.deepEqual([await Sandbox.deleteSnapshot(id), await Sandbox.deleteSnapshot(id)],
                             [true, false]);
            await assert.rejects(Sandbox.create(id), /no template/);
        }
        await earlier.pause({keepMemory: false});
        await earlier.connect();
        assert.deepEqual([await run(earlier, "cat file"), await run(later, "cat file")],
                         ["second\\n", "third\\n"]);
        await Promise.all([copy, earlier, later].map(one => one.kill()));
    """)
    until(lambda: leftovers(user_server, "default") == [])


def test_copies_give_no_more_disk_without_end(server):
    """Each one closes the layer that the disk limit counts."""
    key = server.make_tenant("hoarder", policy="limits: {disk: 1M}")
    box = server.create(key)
    for number in range(5):
        box.run(f"mkdir -m 700 {number}; head -c 900000 /dev/zero >{number}/file")
        answer = box.control("POST", "/snapshots", {"name": "same"},
                             status=201 if number < 4 else 429)
    assert "4 times" in answer.json["message"]
    box.control("POST", "/fork", {}, status=429)

    ended = Build(server, "more", key).finish(run("head -c 900000 /dev/zero >file"),
                                              fromTemplate="same")
    assert "4 times" in ended["reason"]["message"]
    assert server.create(key, templateID="same").run("ls") == "0\n1\n2\n3\n"


def test_a_template_called_base_takes_the_place_of_the_hosts_system(user_server):
    key = user_server.make_tenant("own", "--pool", "1")
    build = Build(user_server, "base", key)
    build.upload("given")
    steps = copy("given", "."), {"type": "WORKDIR", "args": ["/work"]}, run("mv ~/given .")
    assert build.finish(*steps)["status"] == "ready"
    for name in "base", "code-interpreter-v1":
        assert user_server.create(key, templateID=name).run("ls") == "given\n"
    until(lambda: [one["from"] is None for one in user_server.records("ls", tenant="own")]
          == [False] * 3)

    user_server.request("DELETE", "/templates/base", key=key, status=204)
    assert user_server.create(key).run("ls; pwd") == "/home/user\n"
    user_server.host.cordon("tenant", "set", "own", "--pool", "0")


def test_the_operators_base_is_replaced_whole_or_not_at_all(user_server):
    host, key = user_server.host, user_server.make_tenant("imaged")
    root = host.mkdir(host.top / "image")
    host.write(root / "bin/sh", Path(shutil.which("busybox")).read_bytes(), 0o755)
    boxes = []
    for version in "first", "second":
        host.write(root / "version", f"{version}\n")
        host.cordon("tenant", "base", "imaged", "--import", root)
        boxes.append(user_server.create(key))
    host.cordon("tenant", "base", "imaged", "--import", root / "version", status=1)
    host.cordon("tenant", "base", "imaged", "--import", root, "--package", "jq", status=2)
    host.cordon("tenant", "base", "absent", status=1)
    boxes.append(user_server.create(key, templateID="code-interpreter-v1"))
    said = [box.run("read word </version; echo $word") for box in boxes]
    assert said == ["first\n", "second\n", "second\n"]


def test_another_tenant_finds_no_template_or_snapshot(user_server):
    owner, other = user_server.make_tenant("owner"), user_server.make_tenant("other")
    box = user_server.create(owner)
    word = box.control("POST", "/snapshots", {"name": "private"}).json["snapshotID"]
    build = Build(user_server, "secret", owner)
    for method, path, body in [
        ("POST", f"/sandboxes/{box.id}/snapshots", {}),
        ("POST", "/v2/sandboxes", {"templateID": word}),
        ("POST", "/v2/sandboxes", {"templateID": "private"}),
        ("POST", "/templates/tags", {"target": "private", "tags": ["x"]}),
        ("DELETE", "/templates/tags", {"name": "private", "tags": ["default"]}),
        ("DELETE", "/templates/owner%2Fprivate%3Adefault", None),
        ("GET", "/templates/aliases/private", None), ("GET", build.template, None),
        ("GET", f"{build.template}/tags", None), ("PATCH", f"/v2{build.template}", {}),
        ("GET", f"{build.path}/status", None), ("GET", f"{build.path}/logs", None),
        ("POST", f"/v2{build.path}", {"fromTemplate": "base"}), ("DELETE", build.template, None),
    ]:
        user_server.request(method, path, body, key=other, status=404)
    user_server.request("GET", f"{build.template}/files/{HASH}", key=other, status=409)
    for path in "/snapshots", "/templates", "/v2/templates":
        assert user_server.request("GET", path, key=other).json == []
        assert len(user_server.request("GET", path, key=owner).json) == 1
    Build(user_server, "thief", other).start(fromTemplate=word, status=404)
