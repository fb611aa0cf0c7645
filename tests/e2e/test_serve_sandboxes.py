"""A served sandbox from its start to its end, by plain HTTP and by E2B's own client."""

import http.client

import pytest

from serving import output_of, until


def test_the_sdk_takes_a_sandbox_through_its_life(server):
    server.script("""
        const box = await Sandbox.create({metadata: {"a b": "c&d=%"}, envs: {GREETING: "hello"}});
        const run = async (line, on = box) => (await on.commands.run(line)).stdout;
        assert.equal(await run("echo $GREETING $E2B_SANDBOX_ID"), `hello ${box.sandboxId}\\n`);
        const info = await box.getInfo();
        assert.deepEqual([info.state, info.metadata], ["running", {"a b": "c&d=%"}]);
        assert.equal(Math.round((info.endAt - info.startedAt) / 1000), 300);
        await box.setTimeout(100_000);
        assert.ok((await box.getInfo()).endAt < info.endAt);

        const sleeper = await box.commands.run("echo kept >~/file; sleep 100", {background: true});
        await run("until test -s ~/file; do sleep 0.01; done");
        assert.deepEqual([await box.pause(), await box.pause()], [true, false]);
        assert.equal(await box.isRunning(), false);
        await box.connect();
        assert.equal(await run(`kill -0 ${sleeper.pid} && cat ~/file`), "kept\\n");

        const [fork] = await box.fork();
        assert.equal(await run("cat ~/file; echo own >~/file", fork), "kept\\n");
        assert.equal(await run("cat ~/file"), "kept\\n");
        const found = await Sandbox.list({query: {metadata: {"a b": "c&d=%"}}}).nextItems();
        assert.deepEqual(found.map(one => one.sandboxId), [fork.sandboxId, box.sandboxId]);
        await fork.kill();

        const waiting = assert.rejects(sleeper.wait(), /killed/);
        assert.deepEqual([await box.kill(), await Sandbox.kill(box.sandboxId)], [true, false]);
        await waiting;
        await assert.rejects(Sandbox.connect(box.sandboxId), sdk.SandboxNotFoundError);
    """)


def test_the_old_routes_work_too(server):
    made = server.request("POST", "/sandboxes", {"templateID": "base"}, status=201).json
    path = f"/sandboxes/{made['sandboxID']}"
    first = server.request("GET", path).json["endAt"]
    assert server.request("POST", f"{path}/connect", {"timeout": 1}, status=200).json == made
    assert server.request("GET", path).json["endAt"] == first
    server.request("POST", f"{path}/connect", {"timeout": 60})
    assert server.request("GET", path).json["endAt"] > first
    server.request("DELETE", path, status=204)
    assert server.request("DELETE", path, status=404).json["code"] == 404


def test_a_list_comes_in_pages_and_is_filtered(user_server):
    key = user_server.make_tenant("lister")
    boxes = [user_server.create(key, metadata={"odd": str(number % 2)}) for number in range(3)]
    ids = [box.id for box in boxes]
    boxes[1].control("POST", "/pause")

    def listed(query):
        answer = user_server.request("GET", f"/v2/sandboxes?{query}", key=key)
        return [one["sandboxID"] for one in answer.json], answer.headers["X-Next-Token"]

    page, token = listed("limit=2")
    assert page == [ids[2], ids[1]]
    boxes[2].control("DELETE")
    assert listed(f"limit=2&nextToken={token}") == ([ids[0]], None)
    assert listed("order=asc&state=running,paused&template=base")[0] == ids[:2]
    assert listed("state=paused")[0] == listed("metadata=odd%3D1")[0] == [ids[1]]
    assert listed("template=other")[0] == listed("startedAfter=2200-01-01T00:00:00Z")[0] == []
    for query in "state=gone", "order=up", "limit=-1", "nextToken=x", "startedAfter=x", "a=%00":
        user_server.request("GET", f"/v2/sandboxes?{query}", key=key, status=400)


def test_a_timeout_kills_and_leaves_nothing(server, box):
    stream = box.start("sleep 100")
    next(stream)
    box.control("POST", "/timeout", {"timeout": 0})
    with pytest.raises(http.client.IncompleteRead):
        list(stream)
    box.request("GET", "/health", status=502)
    until(lambda: box.id not in [record["name"] for record in server.records("ls")])
    actions = [record["action"] for record in server.records("audit") if record["target"] == box.id]
    assert {"sandbox.lease", "sandbox.expire", "sandbox.remove"} <= set(actions)


@pytest.mark.parametrize("keeps_memory", [True, False])
def test_a_timeout_can_pause_and_traffic_then_resumes(user_server, keeps_memory):
    box = user_server.create(autoPause=True, autoPauseMemory=keeps_memory,
                             autoResume={"enabled": True})
    stream = box.start("echo kept >~/file; echo ready; exec sleep 100")
    next(stream)
    assert output_of([next(stream)["event"]]) == b"ready\n"
    box.control("POST", "/timeout", {"timeout": 0})
    until(lambda: box.control("GET").json["state"] == "paused")
    box.request("GET", "/health", status=502)

    assert box.run("cat ~/file; pgrep -c sleep", None) == f"kept\n{int(keeps_memory)}\n"
    assert box.control("GET").json["state"] == "running"
    box.control("DELETE")


def test_a_paused_sandbox_takes_no_command_and_can_start_afresh(box):
    next(box.start("exec sleep 100"))
    box.control("POST", "/pause")
    assert box.rpc("process.Process/List", {}, status=502)["code"] == 502
    box.control("POST", "/connect", {"memory": False}, status=201)
    assert box.rpc("process.Process/List", {}) == {"processes": []}


@pytest.mark.parametrize("fields, status, words", [
    ({"templateID": None}, 400, "templateID must be a string"),
    ({"templateID": "nothing"}, 404, "no template"),
    ({"timeout": -1}, 400, "timeout must be"),
    ({"timeout": 90000}, 400, "--longest-timeout"),
    ({"envVars": {"A=B": ""}}, 400, "envVars must be"),
    ({"envVars": {"A": "\0"}}, 400, "NUL"),
    ({"metadata": {"a": 1}}, 400, "metadata must be"),
    ({"metadata": {"a": "x" * 300000}}, 413, "256K"),
    ({"network": {"maskRequestHost": "a\r\nb: c"}}, 400, "maskRequestHost"),
    ({"mcp": {}}, 501, "MCP gateway"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_wrong_creation_is_refused(user_server, fields, status, words):
    body = {"templateID": "base", **fields}
    answer = user_server.request("POST", "/v2/sandboxes", body, status=status).json
    assert answer["code"] == status and words in answer["message"]


def test_a_pool_that_is_more_than_half_full_is_refilled_too(user_server):
    key = user_server.make_tenant("stocked", "--pool", "3")

    def count_running():
        return sum(one["state"] == "running" for one in user_server.records("ls", tenant="stocked"))

    until(lambda: count_running() == 3)
    user_server.create(key)
    until(lambda: count_running() == 4)


def test_a_pooled_sandbox_is_fresh_and_follows_its_tenants_settings(server):
    key = server.make_tenant("pooled", "--pool", "1", policy="env: {set: {AGE: old}}")

    def spares(*known):
        records = server.records("ls", tenant="pooled")
        return {one["name"] for one in records if one["state"] == "running"} - set(known)

    def take_spare(*known):
        """Until the pool has told of it, a spare that runs is passed over."""
        while True:
            names = until(lambda: spares(*known))
            box = server.create(key)
            if box.id in names:
                return box
            box.control("DELETE")

    first = take_spare()
    assert first.run("echo $AGE; echo used >/tmp/mark") == "old\n"
    second = take_spare(first.id)
    assert second.run("test -e /tmp/mark || echo fresh") == "fresh\n"
    until(lambda: spares(first.id, second.id))
    server.make_tenant("pooled", policy="env: {set: {AGE: new}}")
    assert server.create(key).run("echo $AGE") == "new\n"
