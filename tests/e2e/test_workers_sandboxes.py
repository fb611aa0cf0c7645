"""A sandbox on a worker is the same to its clients, and the server decides what it runs."""

import json
import os
import shlex
import signal
import socket
import struct
import threading

import pytest

import test_serve_files as files
import test_serve_interpreter as interpreter
import test_serve_monitoring as monitoring
import test_serve_ports as ports
import test_serve_processes as processes
import test_serve_sandboxes as sandboxes
from forensics import search_files
from serving import output_of, until
from workers import serving_fleet

REMOTE = "runs_in: lab\n"
TENDER_DONE, TENDER_OUTPUT, TENDER_ENDED = 406, 407, 408


def serving_remotely(as_root):
    with serving_fleet(as_root) as server:
        server.start_worker("--sandboxes", "50")
        server.host.cordon("tenant", "set", "default", *server.host.policy(REMOTE))
        yield server


@pytest.fixture(scope="module")
def server():
    """Its tenant "default" runs every sandbox on the one worker."""
    yield from serving_remotely(as_root=False)


@pytest.fixture(scope="module")
def root_server():
    yield from serving_remotely(as_root=True)


def tenant_with(server, name, policy):
    return server.make_tenant(name, policy=REMOTE + policy)


def audit(server, action, tenant="default"):
    return server.records("audit", "--action", action, tenant=tenant)


def portrait(box, tenant="default"):
    return box.server.records("inspect", box.id, tenant=tenant)[0]


def error_of(stream):
    list(stream)
    return stream.last["error"]["code"], stream.last["error"]["message"]


def start_reader(box, script="read word; echo $word"):
    stream = box.start(script)
    return stream, {"process": next(stream)["event"]["start"]}


def finish_reader(box, process, stream=None):
    stream = stream or box.stream("process.Process/Connect", process)
    box.rpc("process.Process/SendInput", process | {"input": {"stdin": "aGkK"}})
    return output_of([message["event"] for message in stream])


def names_on(worker, tenant="default"):
    return {path.name for path in worker.state.glob(f"tenants/{tenant}/sockets/*")}


def kill_all_of(server, *boxes, tenant="default"):
    """As the end of its container does."""
    deputies = [portrait(box, tenant)["usage"]["supervisor"] for box in boxes]
    server.kill()
    for pid in deputies + server.berths():
        os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("check", [
    processes.test_much_input_and_output_arrive_whole,
    processes.test_a_wrong_start_is_refused_in_the_last_frame,
    sandboxes.test_the_old_routes_work_too,
], ids=lambda check: check.__name__)
def test_a_check_of_the_server_holds(server, check):
    check(server)


@pytest.mark.parametrize("check", [
    processes.test_a_command_outlives_its_client_but_not_its_deadline,
    ports.test_requests_and_answers_of_every_framing_pass,
    interpreter.test_a_kernel_that_dies_or_is_restarted_is_replaced,
    monitoring.test_metrics_are_measured_and_kept,
    sandboxes.test_a_paused_sandbox_takes_no_command_and_can_start_afresh,
], ids=lambda check: check.__name__)
def test_a_check_of_a_sandbox_holds(server, box, check):
    assert box.id in names_on(server.workers[0])
    check(box)


def test_files_and_watches(server, box):
    files.test_a_polled_watcher_keeps_events_between_connections(server, box)
    contents = os.urandom(3 << 20)
    files.write(box, "large", contents)
    assert files.read(box, "large").content == contents


def test_the_sdk_runs_commands_and_terminals_under_root(root_server):
    processes.test_the_sdk_runs_commands_and_terminals(root_server)
    [start] = audit(root_server, "sandbox.start")
    assert (start["detail"]["environment"], start["detail"]["worker"]) == (
        "lab", root_server.workers[0].record["id"])
    assert names_on(root_server.workers[0]) == set() and root_server.entries("placement") == {}


def test_the_server_decides_and_the_worker_learns_only_what_is_allowed(server):
    secret = server.host.write(server.host.top / "token", "hunter-" + os.urandom(12).hex())
    key = tenant_with(server, "gated", f"""
gate:
  - {{tool: exec, match: {{command: '*marigold*'}}, then: deny, reason: not here}}
  - {{tool: exec, match: {{command: '*held*'}}, then: ask}}
env: {{pass: [LANG]}}
approvals: {{notify: 'true nasturtium-in-a-notice'}}
network: {{allow: [api.example.com]}}
secrets: {{TOKEN: {{from: 'file:{secret}', hosts: [api.example.com]}}}}""")
    box = server.create(key)
    assert box.run("echo $LANG ${TOKEN%_*}") == "C.UTF-8 cordon\n"
    assert error_of(box.start("touch ~/marigold-in-a-command"))[0] == "permission_denied"
    assert "TOKEN" in error_of(box.start(f"echo {secret.read_text()} >~/leak"))[1]
    assert search_files(server.workers[0].state, "marigold-in-a-command", "nasturtium-in-a-notice",
                        str(secret), secret.read_text()) == []
    assert box.run("ls ~") == ""

    # What the network refused is known only on the server, and is told as ever.
    assert "other.example.com" in box.run("curl -s https://other.example.com", status=None)

    held = server.host.start(server.host.program, "tenant", "do", "gated", "exec", box.id, "--",
                             "echo", "held")
    [question] = until(lambda: server.records("approvals", tenant="gated"))
    server.cordon("approve", question["id"], tenant="gated")
    assert held.communicate()[0] == "held\n"


def test_each_program_is_decided_and_logged_on_the_server(server):
    tenant_with(server, "watched", """
audit: {programs: true}
gate: [{tool: exec, match: {command: '*/id *'}, then: deny, reason: no names}]""")
    key = server.make_key("watched", "--agent", "coder")
    box = server.create(key)
    assert box.run("/usr/bin/uname") == "Linux\n"
    assert "no names" in box.run("p=id; /usr/bin/$p -u", status=126)

    # Its next program waits for a server, and is logged under the one who started the command.
    stream, process = start_reader(box, "read word; /usr/bin/echo $word")
    kill_all_of(server, box, tenant="watched")
    server.start()
    assert finish_reader(box, process) == b"hi\n"
    programs = {one["target"]: (one["caller"], one["agent"], one["decision"])
                for one in audit(server, "program", "watched")}
    caller = f"key:{key[4:16]}"
    assert programs["/usr/bin/id -u"] == (caller, "coder", "deny")
    assert programs["/usr/bin/uname"] == programs["/usr/bin/echo hi"] == (caller, "coder", "allow")

    own = {"CORDON_HOME": str(server.workers[0].state / "tenants/watched")}
    there = {one["action"] for one in server.host.records("audit", env=own)}
    assert "sandbox.start" in there and not there & {"exec", "program"}


def test_a_command_outlives_all_of_the_server_and_the_workers_own_process(server, box):
    stream, process = start_reader(box)
    kill_all_of(server, box)
    server.start()
    assert [one["pid"] for one in processes.running(box)] == [process["process"]["pid"]]

    stream = box.stream("process.Process/Connect", process)
    server.workers[0].kill()
    server.workers[0].start()
    code, message = error_of(stream)
    assert code == "unavailable" and "may still run" in message
    assert finish_reader(box, process) == b"hi\n"
    assert box.run("echo again") == "again\n"
    id = portrait(box)["id"]
    assert [one["action"] for one in audit(server, "sandbox.st*") if one["sandbox"] == id] == [
        "sandbox.start"]


def test_one_tenant_cannot_take_all_the_streams_of_a_worker():
    with serving_fleet(as_root=False) as server:
        # The berth inherits this, and then has 32 streams.
        server.host.execute("prlimit", f"--pid={server.process.pid}", "--nofile=64")
        server.start_worker()
        greedy, other = server.create_remote(), server.create_remote(key=server.make_tenant("two"))
        first, process = start_reader(greedy)
        streams = [first, greedy.stream("process.Process/Connect", process)]
        while next(streams[-1], None):
            streams.append(greedy.stream("process.Process/Connect", process))

        assert "share of the worker's" in streams[-1].last["error"]["message"]
        assert 16 < len(streams) < 26
        assert "share of the worker's" in error_of(greedy.start("true"))[1]
        assert other.run("echo room") == "room\n"

        for stream in streams:
            stream.close()
        until(lambda: list(greedy.start("true")))


def test_a_launch_whose_fate_is_unknown_is_not_made_again(server, box):
    box.run("true")
    server.workers[0].process.send_signal(signal.SIGSTOP)
    ending = []
    caller = threading.Thread(target=lambda: ending.append(error_of(box.start("echo >>~/ran"))))
    caller.start()
    until(lambda: ">>~/ran" in audit(server, "exec")[-1]["target"])
    os.kill(*server.berths(), signal.SIGKILL)
    caller.join()
    server.workers[0].process.send_signal(signal.SIGCONT)
    assert "may have run, and was not sent again" in ending[0][1]
    assert box.run("touch ~/ran; wc -l <~/ran") in ("0\n", "1\n")


def test_a_limit_ends_it_as_on_the_server_and_its_files_stay(server):
    box = server.create(tenant_with(server, "small", "limits: {memory: 32M}"))
    box.run("echo kept >~/note")
    assert "the memory limit (32M) ended the sandbox" in box.run("tail /dev/zero", status=137)
    assert box.run("cat ~/note") == "kept\n"
    assert [one["detail"]["limit"] for one in audit(server, "sandbox.stop", "small")] == ["memory"]


def test_one_whose_warden_was_killed_starts_again_with_its_files(server, box):
    box.run("echo kept >~/note")
    own = {"CORDON_HOME": str(server.workers[0].state / "tenants/default")}
    [there] = server.host.records("inspect", box.id, env=own)
    os.kill(there["usage"]["supervisor"], signal.SIGKILL)
    until(lambda: portrait(box)["ending"] == "killed")
    assert box.run("cat ~/note") == "kept\n"


def test_files_that_cannot_be_fetched_stay_on_the_worker(server, box):
    box.run("echo kept >~/note; mkdir -p ~/" + "d/" * 300)
    box.control("POST", "/pause", {"memory": False}, status=503)
    assert [one["target"] for one in audit(server, "sandbox.stranded")] == [box.id]
    box.run("rm -r ~/d")
    box.control("POST", "/pause", {"memory": False})
    box.control("POST", "/connect", {})
    assert box.run("cat ~/note") == "kept\n"


def test_setup_runs_once_in_a_start_of_its_own(server):
    key = tenant_with(server, "prepared", "setup: ['echo once >>~/log; sleep 600 &']")
    box = server.create(key)
    assert box.run("! pgrep sleep") == ""
    server.cordon("stop", box.id, tenant="prepared")
    assert box.run("cat ~/log") == "once\n"
    assert [len(one["detail"]["setup"]) for one in audit(server, "sandbox.start", "prepared")] == [
        1, 0, 0]

    tenant_with(server, "prepared", "setup: ['exit 3']")
    failure = server.request("POST", "/v2/sandboxes", {"templateID": "base"}, key=key, status=500)
    assert "setup ended with status 3" in failure.json["message"]
    assert names_on(server.workers[0], "prepared") == {box.id}


def test_quarantine_freezes_it_as_soon_as_the_worker_can_be_reached(server, box):
    box.start("while :; do echo >>~/ticks; sleep 0.02; done").close()
    kill_all_of(server, box)
    id = portrait(box)["id"]
    order = server.host.start(server.host.program, "tenant", "do", "default", "quarantine", id)
    until(lambda: audit(server, "quarantine"))
    server.start()
    assert order.wait() == 0, order.stderr.read()
    [there] = [one for one in server.workers[0].sandboxes() if one["name"] == box.id]
    assert there["state"] == "paused"
    assert error_of(box.start("true"))[0] == "permission_denied"
    server.cordon("quarantine", "--lift", id)
    box.run("before=$(wc -l <~/ticks); while [ $(wc -l <~/ticks) = $before ]; do sleep 0.02; done")


def test_a_timeout_that_waits_for_its_worker_delays_no_other(server):
    key = server.make_tenant("timed")
    slow, here = server.create_remote(key=key, autoPause=True), server.create(key)
    server.workers[0].process.send_signal(signal.SIGSTOP)
    try:
        slow.control("POST", "/timeout", {"timeout": 0})
        until(lambda: server.entries("lease")[slow.id].get("halt"))
        here.control("POST", "/timeout", {"timeout": 0})
        until(lambda: here.id not in server.entries("lease"))
        assert slow.id not in server.log.read_text(), "its pause was given up first"
    finally:
        server.workers[0].process.send_signal(signal.SIGCONT)
    until(lambda: not server.entries("lease")[slow.id].get("halt"))
    assert [one["target"] for one in audit(server, "sandbox.pause", "timed")] == [slow.id]


def test_the_operators_commands(server):
    box = server.create(tenant_with(server, "operated", ""))
    worker = server.workers[0]

    def do(*words, **options):
        return server.cordon(*words, tenant="operated", **options)

    [listed] = server.records("ls", tenant="operated")
    assert (listed["state"], listed["environment"], listed["worker"]) == (
        "running", "lab", worker.record["id"])
    done = do("exec", box.id, "--", "sh", "-c", "tee ~/kept; getent hosts x.example; exit 7",
              input="typed", status=7)
    assert done.stdout == "typed" and "x.example" in done.stderr
    assert [one["target"] for one in audit(server, "net.resolve", "operated")] == ["x.example"]
    master, slave = os.openpty()
    assert "no terminal" in do("exec", box.id, "--", "test", "!", "-t", "0", stdin=slave).stderr
    os.close(master), os.close(slave)

    do("stop", box.id)
    assert names_on(worker, "operated") == set()
    assert do("exec", box.id, "--", "cat", "kept").stdout == "typed"
    do("rm", box.id)
    assert names_on(worker, "operated") == set()


def test_a_pool_waits_on_workers_and_goes_with_its_tenant(server):
    key = server.make_tenant("pooled", "--pool", "1", policy=REMOTE)
    [spare] = until(lambda: [name for name, body in server.entries("spare").items()
                             if body["state"] == "running"])
    box = server.create(key)
    assert box.id == spare and box.id in names_on(server.workers[0], "pooled")
    assert box.run("echo ready") == "ready\n"
    server.host.cordon("tenant", "rm", "pooled")
    until(lambda: names_on(server.workers[0], "pooled") == set())


def test_what_a_worker_cannot_give_is_refused_by_name(server):
    def refusal(status, key="", **fields):
        body = {"templateID": "base", **fields}
        return server.request("POST", "/v2/sandboxes", body, key=key, status=status).json["message"]

    server.make_environment("others", tenant="somebody")
    for name in "nowhere", "others":
        assert name in refusal(400, metadata={"cordon.environment": name})

    key = server.make_tenant("local")
    server.request("POST", "/volumes", {"name": "data"}, key=key)
    mounts = [{"name": "data", "path": "/data"}]
    assert "volumes" in refusal(501, key, volumeMounts=mounts,
                                metadata={"cordon.environment": "lab"})
    server.create(key, volumeMounts=mounts)

    # A worker's own refusal would be a 503.
    for word, policy in {"audit.programs": "isolation: landlock\naudit: {programs: true}",
                         "nested": "isolation: gvisor\nnested: true",
                         "'~/data'": "files: {read: [~/data]}",
                         "'data'": "files: {write: [data]}"}.items():
        assert word in refusal(501, tenant_with(server, "wanting", policy))
    box = server.create(tenant_with(server, "wanting", "files: {read: [/var/lib/dpkg]}"))
    box.run("test -e /var/lib/dpkg/status")

    flags = server.host.policy(REMOTE)
    for words in ("run", *flags, "--", "true"), ("create", "here", *flags):
        assert "runs_in" in server.host.cordon(*words, status=None).stderr


def test_a_tenders_frames_are_checked(server, box):
    """The test stands in for a tender on the worker."""
    def frame(kind, value=0, payload=b""):
        return struct.pack(">4I", len(payload), kind, 0, value) + payload

    def answer(reply, call):
        def serve():
            with listener.accept()[0] as peer:
                peer.recv(16)
                peer.sendall(reply)
        thread = threading.Thread(target=serve)
        thread.start()
        result = call()
        thread.join()
        return result

    def connect():
        stream = box.stream("process.Process/Connect", {"process": {"pid": 9999}})
        return [message["event"] for message in stream], stream.last

    box.run("true")
    place = server.workers[0].state / "tenants/default/live" / portrait(box)["id"] / "processes"
    directory = os.open(place, os.O_PATH)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"/proc/self/fd/{directory}/9999")
        listener.listen()
        os.chmod("9999", 0o777, dir_fd=directory)
        for config, status in ({}, 200), ("text", 503):
            words = json.dumps({"pid": 9999, "has_ended": False, "config": config}).encode()
            answer(frame(TENDER_DONE, 0, words),
                   lambda: box.rpc("process.Process/List", {}, status=status))

        events, last = answer(frame(TENDER_DONE) + frame(TENDER_OUTPUT, 2**32 - 1, b"out") +
                              frame(TENDER_ENDED, 2**32 - 1, b"\xff\x1b[2J"), connect)
        assert (output_of(events), events[-1]["end"]["status"], last) == (
            b"out", "signal: terminated", {})
        refusal = answer(frame(7, 0, b"\x1b[2J"), lambda: box.rpc(
            "process.Process/CloseStdin", {"process": {"pid": 9999}}, status=400))
        assert "[2J" in refusal["message"] and refusal["message"].isprintable()
        for junk in frame(7), struct.pack(">4I", 2**31, TENDER_OUTPUT, 0, 0):
            assert answer(frame(TENDER_DONE) + junk, connect)[1]["error"]["code"] == "unavailable"
    os.close(directory)


def test_a_cut_link_loses_nothing_and_a_lost_worker_is_reported(server):
    key = server.make_environment("far")
    worker = server.start_worker("--sandboxes", "3", key=key, apart=True)
    box, doomed = server.create_remote("far"), server.create_remote("far")
    stream, process = start_reader(box)
    worker.island.cut()
    doomed.control("DELETE")
    assert doomed.id in names_on(worker)
    worker.island.mend()
    assert finish_reader(box, process, stream) == b"hi\n"
    until(lambda: names_on(worker) == {box.id})

    stream, process = start_reader(box)
    worker_id = worker.record["id"]
    server.host.cordon("environment", "set", "far", "--lost-after", "1s")
    worker.kill()
    code, message = error_of(stream)
    assert code == "unavailable" and f"sandbox {box.id} was lost: " in message
    assert message == box.control("GET", status=404).json["message"]
    assert message == files.read(box, "x", status=502).json["message"]
    assert box.id not in [one["sandboxID"] for one in server.request("GET", "/v2/sandboxes").json]

    [record] = until(lambda: audit(server, "sandbox.lost"))
    shown = server.request("GET", f"/cordon/v1/sandboxes/{box.id}", key=server.admin_key).json
    assert (shown["state"], shown["environment"], shown["worker"], shown["lost"]) == (
        "lost", "far", worker_id, record["detail"]["reason"])
    assert "was lost" in server.cordon("exec", box.id, "--", "true", status=125).stderr
    box.control("DELETE")
    until(lambda: shown["id"] not in server.entries("placement"))


def test_a_worker_that_is_lost_before_a_resume_has_started_takes_nothing_along(server, box):
    """The test keeps the record that the server has for a moment after such a loss."""
    box.run("echo kept >~/note")
    box.control("POST", "/pause", {"memory": False})
    id = portrait(box)["id"]
    body = {"tenant": "default", "sandbox": box.id, "environment": "lab", "lost": "it fell silent"}
    server.query("CREATE TRIGGER keep BEFORE DELETE ON entries WHEN OLD.owner = 'gone' "
                 "BEGIN SELECT RAISE(IGNORE); END")
    server.query("INSERT INTO entries (kind, name, owner, created, due, body) "
                 "VALUES ('placement', ?, 'gone', 1, 1, ?)", id, json.dumps(body))
    box.control("GET")
    diff = server.request("GET", f"/cordon/v1/sandboxes/{box.id}/diff", key=server.admin_key)
    assert "note" in json.dumps(diff.json)

    server.query("DROP TRIGGER keep")
    box.control("POST", "/connect", {})
    assert box.run("cat ~/note") == "kept\n"


def test_the_ceiling_of_the_workers_machine_applies(root_server):
    top = root_server.host.top
    root_server.host.write(top / "etc/cordon/policy.yaml", """
limits: {memory: 1G}
gate: [{tool: exec, match: {command: '*/id *'}, then: deny, reason: not on this machine}]""")
    script = f'mount -t overlay -o lowerdir={top}/etc:/etc overlay /etc; exec "$@"'
    worker = root_server.prepare_worker(key=root_server.make_environment("strict"))
    worker.start(["unshare", "--mount", "sh", "-ec", script, "sh"]).await_state("connected")

    body = {"templateID": "base", "metadata": {"cordon.environment": "strict"}}
    refusal = root_server.request("POST", "/v2/sandboxes", body, status=503).json["message"]
    assert "limits.memory: at most 1G" in refusal
    key = root_server.make_tenant("modest", policy="limits: {memory: 1G}")
    box = root_server.create_remote("strict", key=key)
    assert box.run("/usr/bin/uname") == "Linux\n"
    assert "not on this machine" in box.run("p=id; /usr/bin/$p -u", status=126)
    assert "not on this machine" in error_of(box.start("/usr/bin/id -u"))[1]


def test_landlock_needs_no_user_namespace_on_either_side():
    with serving_fleet(as_root=False) as server:
        host, program = server.host, server.host.program
        script = ("echo 0 >/proc/sys/user/max_user_namespaces; "
                  f'exec setpriv --inh-caps=-all --ambient-caps=-all {program} "$@"')
        host.program = str(host.write(
            host.top / "cordon", "#!/bin/sh\nexec unshare --user --map-current-user --keep-caps "
            f'sh -ec {shlex.quote(script)} sh "$@"\n', 0o755))
        server.kill()
        server.start()
        server.start_worker(tier="landlock")
        host.program = program

        box = server.create(server.make_tenant("plain", policy=REMOTE + "isolation: landlock"))
        files.write(box, "note", b"kept")
        box.control("POST", "/pause", {"memory": False})
        box.control("POST", "/connect", {})
        assert box.run("cat ~/note") == "kept"
        assert ports.visit(ports.host_guest(box), "/close").content == b"to the end"
        *events, _ = box.start("tty", pty={"size": {"cols": 80, "rows": 24}})
        assert b"/dev/pts/" in output_of([message["event"] for message in events])
        box.control("DELETE")
