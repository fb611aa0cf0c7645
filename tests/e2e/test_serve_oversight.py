"""Cordon's own routes. Each answer is also checked against the OpenAPI document."""

import hashlib
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import IncompleteRead

import jsonschema
import pytest
from prometheus_client.parser import text_string_to_metric_families

from checkout import SOURCE
from findings import TOKEN
from serving import Server, until

DOCUMENT = json.loads((SOURCE / "src/oversight/openapi.json").read_text())
OPERATIONS = {(method.upper(), path): operation
              for path, item in DOCUMENT["paths"].items() for method, operation in item.items()}
POLICY = """
gate:
  - {tool: exec, match: {command: "*deploy*"}, then: ask}
  - {tool: send_email, agent: mailer, match: {to: "*@example.com"}, then: allow}
  - {tool: refund, then: ask}
"""


class Tenant:
    """A tenant with a key for each role, and a second that runs sandboxes."""

    def __init__(self, server, name, *flags, policy=None):
        self.server = server
        self.name = name
        self.keys = {"second": server.make_tenant(name, *flags, policy=policy),
                     "run": server.make_key(name, "--agent", "coder")}
        for role in "approve", "audit", "admin":
            self.keys[role] = server.make_key(name, "--role", role)

    def call(self, role, method, path, body=None, **options):
        path = f"/cordon/v1{path}"
        answer = self.server.request(method, path, body, key=self.keys[role], **options)
        [responses] = [operation["responses"] for (verb, pattern), operation in OPERATIONS.items()
                       if verb == method
                       and re.fullmatch(pattern.replace("{id}", "[^/]*"), path.split("?")[0])]
        refusal = DOCUMENT["components"]["responses"]["Refusal"]
        content = responses.get(str(answer.status), refusal).get("content", {})
        if "application/json" not in content:
            return answer
        schema = content["application/json"]["schema"] | {"components": DOCUMENT["components"]}
        jsonschema.Draft202012Validator(schema).validate(answer.json)
        return answer.json

    def get(self, path, role="audit", **options):
        return self.call(role, "GET", path, **options)

    def export(self, box, *paths, role="run", status=201, **fields):
        return self.call(role, "POST", f"/sandboxes/{box.id}/export",
                         {"paths": paths, **fields}, status=status)

    def create(self, **fields):
        return self.server.create(self.keys["run"], **fields)

    def question(self):
        return until(lambda: self.get("/approvals", "approve"))[0]

    def answer(self, question, **fields):
        return self.call("approve", "POST", f"/approvals/{question['id']}", fields)


@pytest.fixture(scope="module")
def acme(user_server):
    return Tenant(user_server, "acme", policy=POLICY)


def changes_of(diff):
    return {change["path"]: change["change"] for change in diff["changes"]}


def test_the_document_has_exactly_the_routes_and_their_roles(acme):
    source = "".join(path.read_text() for path in (SOURCE / "src/oversight").glob("*.c"))
    source = source.replace("FOR_ANY_KEY", "FOR_ROLES(ROLE_RUN | ROLE_APPROVE | ROLE_AUDIT)")
    rows = re.findall(r'\{"([A-Z]+)", "(/cordon/[^"]*)",(.*?)\},', source, re.DOTALL)

    assert {(method, path): re.findall(r"role_(\w+)", rest.lower()) for method, path, rest in rows
            } == {route: operation.get("x-roles", []) for route, operation in OPERATIONS.items()}
    assert acme.server.request("GET", "/cordon/v1/openapi.json", key=None).json == DOCUMENT
    assert acme.server.request("GET", "/cordon/v1/health", key=None).json == {"status": "ok"}


def test_each_route_refuses_a_key_without_its_role(acme):
    holds = {"run": {"run"}, "approve": {"approve"}, "audit": {"audit"},
             "admin": {"admin", "approve", "audit"}}
    for (method, path), operation in OPERATIONS.items():
        if "x-roles" not in operation:
            continue
        path = path.replace("{id}", "0123456789ab")
        acme.server.request(method, path, key=None, status=401)
        for role, held in holds.items():
            wanted = (200, 400, 404) if held & set(operation["x-roles"]) else 403
            acme.server.request(method, path, key=acme.keys[role], status=wanted)


def test_files_leave_through_the_gate_and_only_a_person_lifts_a_hold(server):
    team = Tenant(server, "exporters")
    box = team.create()
    box.run(f"echo total,7 > report.csv; echo {TOKEN} > notes; ln -s /etc/shadow link")

    diff = team.get(f"/sandboxes/{box.id}/diff")
    assert changes_of(diff) == {f"home/user/{name}": "added"
                                for name in ("link", "notes", "report.csv")}
    assert [change["held"] for change in diff["changes"]] == [True, True, False]
    assert "+total,7\n" in diff["patch"] and "root:" not in diff["patch"]
    own = team.get(f"/sandboxes/{box.id}/diff", "run")
    assert own == diff | {"patch": None} and TOKEN not in json.dumps(own)
    team.keys["both"] = server.make_key(team.name, "--role", "run", "--role", "audit")
    assert team.get(f"/sandboxes/{box.id}/diff", "both") == own

    held = team.export(box, "notes", status=403)
    assert held["artifacts"] == [] and held["findings"][0]["check"] == "secrets"
    team.export(box, "notes", accept=["home/user/notes"], status=403)
    team.export(box, "report.csv", to=str(server.host.workspace), status=400)
    for path in "missing", "/etc/shadow", "../../../etc/passwd", "link/x", "x" * 5000:
        team.export(box, path, status=400)
    assert team.get("/artifacts") == []

    [report] = team.export(box, "report.csv")["artifacts"]
    [notes] = team.export(box, "/home/user/notes", accept=["home/user/notes"],
                          role="admin")["artifacts"]
    assert (report["decision"], notes["decision"]) == ("allow", "approved")
    assert report["agent"] == notes["agent"] == "coder"
    assert team.get("/artifacts", "run") == [notes, report]
    assert team.get("/artifacts?limit=1&offset=1") == [report]

    path = f"/artifacts/{report['id']}"
    content = team.get(f"{path}/content", "run")
    assert content.content == b"total,7\n"
    assert content.headers["Content-Type"] == "application/octet-stream"
    assert content.headers["Content-Disposition"].startswith("attachment")
    team.get(f"{path}/content", headers={"If-Match": '"tag"'}, status=412)
    assert team.get(f"{path}/statement")["subject"][0]["digest"] == {
        "sha256": hashlib.sha256(b"total,7\n").hexdigest()}
    assert team.get("/artifacts", "second") == []
    team.get(f"{path}/content", "second", status=404)
    team.call("admin", "DELETE", path)
    team.get(path, status=404)

    server.host.cordon("tenant", "set", team.name, "--reads", "gated")
    assert TOKEN not in team.get(f"/sandboxes/{box.id}/diff")["patch"]
    box.control("DELETE")


def test_a_diff_is_against_the_snapshot(subordinate):
    """With subordinate IDs its layers are made one, which leaves no trace of a deletion."""
    with closing(Server(subordinate)) as server:
        team = Tenant(server, "team")
        first = team.create()
        first.run("echo one > edited; echo same > kept; echo gone > removed; chmod 600 *")
        snapshot = first.control("POST", "/snapshots", {}).json["snapshotID"]
        second = team.create(templateID=snapshot)
        second.run("echo two > edited; rm removed; echo new > made")

        diff = team.get(f"/sandboxes/{second.id}/diff")

    assert changes_of(diff) == {"home/user/edited": "modified", "home/user/made": "added",
                                "home/user/removed": "deleted"}
    assert "-one\n+two\n" in diff["patch"] and diff["against"].startswith("snapshot ")


def test_a_diff_is_against_the_image(server):
    team = Tenant(server, "imaged")
    for name in "edited", "kept", "removed":
        server.host.write(f"tiny/srv/{name}", "one\n")
    server.cordon("image", "import", "tiny", "base", tenant=team.name)
    box = team.create()
    box.request("POST", "/files?path=/srv/edited&username=root", "two\n",
                {"Content-Type": "application/octet-stream"})
    box.rpc("filesystem.Filesystem/Remove", {"path": "/srv/removed"})

    diff = team.get(f"/sandboxes/{box.id}/diff")

    assert {path: change for path, change in changes_of(diff).items() if "srv" in path} == {
        "srv/edited": "modified", "srv/removed": "deleted"}
    assert "-one\n+two\n" in diff["patch"] and diff["against"] == "image base"
    box.control("DELETE")


def test_an_export_is_judged_under_the_keys_labels(user_server):
    policy = "gate: [{tool: export, agent: coder, then: ask}]"
    team = Tenant(user_server, "labelled", policy=policy)
    box = user_server.create(team.keys["second"])
    box.run("echo x > file")
    with ThreadPoolExecutor() as pool:
        export = pool.submit(team.export, box, "file", status=403)
        team.answer(team.question(), answer="denied")
        assert "denied" in export.result()["message"]
    team.export(box, "file", role="second")
    box.control("DELETE")


def test_what_waits_for_a_person_locks_nothing_and_ends_with_its_client(user_server):
    team = Tenant(user_server, "patient", "--reads", "gated",
                  policy="gate: [{tool: export, then: ask}]")
    box = team.create()
    box.run("echo x > file")
    export = ("POST", f"/cordon/v1/sandboxes/{box.id}/export", '{"paths": ["file"]}',
              {"X-API-Key": team.keys["run"]})
    download = "GET", "/files?path=file", None, box.headers
    for request in export, download:
        with closing(user_server.connect()) as connection:
            connection.request(*request)
            team.question()
            assert "+x\n" in team.get(f"/sandboxes/{box.id}/diff")["patch"]
        until(lambda: team.get("/approvals") == [])

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(team.export, box, "file")
        question = team.question()
        box.run("echo later > file")
        box.control("POST", "/pause")
        team.answer(question, answer="once")
        assert [artifact["size"] for artifact in waiting.result()["artifacts"]] == [2]
    box.control("DELETE")


def test_a_hold_is_accepted_only_for_the_contents_that_were_seen(acme):
    box = acme.create()
    box.run(f"echo {TOKEN} > notes")
    [seen] = acme.get(f"/sandboxes/{box.id}/diff", "admin")["changes"]
    order = {"role": "admin", "accept": ["/home/user/notes"], "sha256": seen.get("sha256")}

    for swap in f"echo other {TOKEN} > notes", "ln -sf /etc/shadow notes":
        box.run(swap)
        acme.export(box, "notes", status=409, **order)
    box.run(f"rm notes; echo {TOKEN} > notes")

    assert acme.export(box, "notes", **order)["artifacts"][0]["sha256"] == seen["sha256"]
    acme.export(box, "notes", role="admin", accept=["elsewhere"], status=400)
    box.control("DELETE")


def test_an_artifacts_download_ends_with_its_key(acme):
    size = 24 << 20
    box = acme.create()
    box.run(f"truncate -s {size} large")
    [artifact] = acme.export(box, "large")["artifacts"]
    key = acme.server.make_key(acme.name, "--role", "audit")
    with closing(acme.server.connect()) as connection:
        connection.request("GET", f"/cordon/v1/artifacts/{artifact['id']}/content",
                           headers={"X-API-Key": key})
        response = connection.getresponse()
        assert (response.status, response.length) == (200, size)
        acme.server.host.cordon("key", "revoke", key)
        time.sleep(1)  # A transfer looks at its key once a second.
        with pytest.raises(IncompleteRead):
            response.read()
    acme.call("admin", "DELETE", f"/artifacts/{artifact['id']}")
    box.control("DELETE")


def test_artifacts_have_a_quota(user_server):
    team = Tenant(user_server, "hoarders", "--artifacts", "20K")
    box = team.create()
    box.run("seq 3000 > large; mkdir many; cd many; touch 1 2 3")

    [large] = team.export(box, "large")["artifacts"]
    assert "--artifacts" in team.export(box, "many", status=429)["message"]
    team.call("admin", "DELETE", f"/artifacts/{large['id']}")

    assert len(team.export(box, "many")["artifacts"]) == 3
    box.control("DELETE")


@pytest.mark.parametrize("name, depth", [("d", 300), ("n" * 250, 20)], ids=["deep", "long"])
def test_a_guest_cannot_keep_its_diff_from_being_made(server, box, name, depth):
    box.run(f"""echo seen > plain; mkdir shut; echo in > shut/file; chmod 0 shut/file shut
        mkfifo pipe; echo odd > "$(printf 'a\\377\\n')"
        perl -e 'for (1..{depth}) {{ mkdir "{name}"; chdir "{name}" }} open F, ">last"' """)

    diff = server.request("GET", f"/cordon/v1/sandboxes/{box.id}/diff", key=server.admin_key).json

    assert "+seen\n" in diff["patch"] and "home/user/shut/file" in changes_of(diff)
    assert diff["notes"] == ["what is in 1 directory is left out: it lies too deep"]


def test_the_browsers_trust_store_is_no_change(user_server):
    team = Tenant(user_server, "online",
                  policy="network: {allow: [{host: api.example.com, methods: [GET]}]}")
    box = team.create()
    box.run("test -f .pki/nssdb/cert9.db")

    assert team.get(f"/sandboxes/{box.id}/diff")["changes"] == []
    box.run("echo x > .pki/nssdb/own")
    assert list(changes_of(team.get(f"/sandboxes/{box.id}/diff"))) == ["home/user/.pki/nssdb/own"]
    box.control("DELETE")


def test_the_operators_staged_changes_show_to_those_who_watch(acme):
    acme.server.host.write("plan.txt", "old\n")
    acme.server.cordon("run", "--", "sh", "-c", "echo new > plan.txt; echo x > .envrc",
                       tenant=acme.name)
    [task] = [sandbox for sandbox in acme.get("/sandboxes") if sandbox["state"] == "staged"]
    path = f"/sandboxes/{task['id']}"

    diff = acme.get(f"{path}/diff")

    assert changes_of(diff) == {".envrc": "added", "plan.txt": "modified"}
    assert [finding["check"] for finding in diff["findings"]] == ["runs_later"]
    assert "-old\n+new\n" in diff["patch"] and acme.get(path) == task
    acme.get(f"{path}/diff", "run", status=404)
    acme.call("run", "POST", f"{path}/export", {"paths": ["plan.txt"]}, status=404)
    acme.call("admin", "POST", f"{path}/export", {"paths": ["plan.txt"]}, status=201)
    acme.server.cordon("discard", task["id"], tenant=acme.name)


def test_the_gate_decides_under_the_keys_labels(acme):
    def ask(role, **fields):
        body = {"tool": "send_email", "parameters": {"to": "ana@example.com"}, **fields}
        return acme.call(role, "POST", "/gate", body, status=None)

    assert ask("second", agent="mailer")["decision"] == "allow"
    assert ask("second", agent="mailer", parameters={"to": "x@example.org"})["decision"] == "deny"
    assert ask("run")["decision"] == "deny"
    assert ask("run", agent="mailer")["code"] == 403
    assert ask("run", tool="--help")["decision"] == "deny"
    for fields in {"tool": ""}, {"tool": "net.connect"}, {"parameters": []}, {"task": "x" * 2000}:
        assert ask("run", **fields)["code"] == 400
    [record] = acme.get("/audit?action=gate&decision=allow&agent=mailer")["records"]
    assert "ana@" not in json.dumps(record)


def test_a_person_answers_and_once_covers_only_what_they_saw(acme):
    call = "run", "POST", "/gate", {"tool": "refund", "parameters": {"euros": 40}}
    with ThreadPoolExecutor() as pool:
        first = pool.submit(acme.call, *call)
        seen = acme.question()
        second = pool.submit(acme.call, *call)
        until(lambda: acme.question()["requests"] == 2)
        assert acme.get("/approvals")[0]["with"] is None
        path = f"/approvals/{seen['id']}"
        acme.call("run", "POST", path, {"answer": "once"}, status=403)
        for body in {"answer": "yes"}, {"answer": "timed"}, {"answer": "timed", "for": "1y"}:
            acme.call("approve", "POST", path, body, status=400)

        acme.answer(seen, answer="once", requests=seen["requests"])
        assert first.result()["decision"] == "allow" and seen["with"] == '{"euros":40}'
        acme.answer(acme.question(), answer="denied")
        assert second.result()["decision"] == "deny"
    acme.call("approve", "POST", path, {"answer": "once"}, status=409)

    connection = acme.server.connect()
    connection.request("POST", "/cordon/v1/gate", '{"tool": "refund"}',
                       {"X-API-Key": acme.keys["run"]})
    acme.question()
    connection.close()
    until(lambda: acme.get("/approvals") == [])


def test_an_approval_stands_until_it_is_taken_back(acme):
    box = acme.create()
    with ThreadPoolExecutor() as pool:
        output = pool.submit(box.run, "echo deploy")
        acme.answer(acme.question(), answer="timed", **{"for": "1h"})
        assert output.result() == "deploy\n"

    [standing] = acme.get("/approvals?granted=true")
    acme.answer(standing, answer="denied")

    assert standing["name"] == box.id and acme.get("/approvals?granted=true") == []
    approver = acme.get("/key", "approve")["id"]
    records = acme.get(f"/audit?sandbox={box.id}&action=approval")["records"]
    assert [(record["caller"], record["decision"]) for record in records] == [
        (f"key:{approver}", "deny"), (f"key:{approver}", "allow")]
    box.control("DELETE")


def test_the_log_is_searched_and_paged_from_its_end(acme):
    for number in range(130):
        acme.call("second", "POST", "/gate", {"tool": f"Tool-{number}", "task": "paging"})
    everything = acme.server.records("audit", tenant=acme.name)[::-1]

    page = {"next": everything[0]["seq"] + 1}
    paged = []
    while page["next"]:
        page = acme.server.request("GET", f"/cordon/v1/audit?limit=47&before={page['next']}",
                                   key=acme.keys["audit"]).json
        paged += page["records"]

    assert paged == everything
    found = acme.get("/audit?search=PAGING+tool-12&limit=20")["records"]
    assert [record["target"] for record in found] == [
        f"Tool-{number}" for number in (*range(129, 119, -1), 12)]
    assert acme.get("/audit?target=%27+OR+1%3D1+--") == {"records": [], "next": None}
    assert acme.get("/audit?until=1d")["records"] == []
    assert acme.get("/audit/verify")["intact"]
    for query in "decision=maybe", "since=soon", "limit=1001", "before=-1":
        acme.get(f"/audit?{query}", status=400)


def test_quarantine_holds_a_sandbox_until_an_admin_lifts_it(acme):
    box = acme.create(envVars={"PASSWORD": "hunter2"})
    path = f"/quarantine/{box.id}"
    acme.call("admin", "PUT", path, {"reason": "odd traffic"})

    box.control("DELETE", status=403)
    acme.call("run", "DELETE", path, status=403)
    acme.get(f"/sandboxes/{box.id}/diff", "run", status=403)
    assert "findings" not in acme.export(box, ".", status=403)
    assert acme.get(f"/sandboxes/{box.id}/diff")["changes"] == []
    shown = acme.get(f"/sandboxes/{box.id}")
    assert shown["quarantined"] and shown["policy"]["network"]["mode"] == "disabled"
    assert not re.search(f"hunter2|{box.record['envdAccessToken']}", json.dumps(shown))
    assert [case["reason"] for case in acme.get("/quarantine")] == ["odd traffic"]
    [reached] = acme.get(f"/impact?sandbox={box.id}")["sandboxes"]
    assert reached["id"] == shown["id"]

    acme.call("admin", "DELETE", path)
    acme.call("admin", "DELETE", path, status=404)
    assert box.run("echo back") == "back\n"
    box.control("DELETE")


def test_no_route_reaches_another_tenant(acme):
    rival = Tenant(acme.server, "rival")
    box = acme.create()
    box.run("echo mine > file")
    [artifact] = acme.export(box, "file")["artifacts"]
    with ThreadPoolExecutor() as pool:
        output = pool.submit(box.run, "echo deploy")
        question = acme.question()
        for (method, path), operation in OPERATIONS.items():
            path = path.removeprefix("/cordon/v1")
            role = "run" if operation.get("x-roles") == ["run"] else "admin"
            body = {"paths": ["file"], "answer": "once"} if method == "POST" else None
            words = box.id, artifact["sandbox"], artifact["id"], question["id"]
            for word in words if "{id}" in path else ():
                rival.call(role, method, path.replace("{id}", word), body, status=404)
        for path in "/sandboxes", "/artifacts", "/approvals", "/quarantine":
            assert rival.get(path) == []
        for path in "/audit", "/impact":
            rival.get(f"{path}?sandbox={box.id}", status=404)
        assert rival.get("/audit?agent=coder")["records"] == []
        acme.answer(question, answer="once")
        output.result()

    def metrics(tenant):
        families = text_string_to_metric_families(tenant.get("/metrics").content.decode())
        samples = [sample for family in families for sample in family.samples]
        assert {sample.labels.pop("tenant") for sample in samples} == {tenant.name}
        return {" ".join([sample.name, *sample.labels.values()]): sample.value
                for sample in samples}

    own, other = metrics(acme), metrics(rival)
    assert own["cordon_sandboxes running"] >= 1 and own["cordon_sandbox_memory_bytes"] > 0
    assert other["cordon_sandboxes running"] == 0
    assert other["cordon_requests_total 4xx"] > 30 and 1 <= other["cordon_requests_total 2xx"] <= 5
    assert (other["cordon_request_duration_seconds_bucket +Inf"]
            == other["cordon_request_duration_seconds_count"] > 30)
    box.control("DELETE")
