"""How time and memory grow: each command at a usual size, and at ten times that."""

import http.client
import json
import os
import re
import sqlite3
import statistics
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Iterator

import incidents
import served
from timing import enter_project, shell, time_once

FACTOR, ROUNDS = 10, 3

# The targets: where the work grows with the size, and where it does not.
LINEAR, FLAT = FACTOR, 2

# It has the form of a GitHub token, so the gate holds each file that has it.
TOKEN = "ghp_" + "R7kq2ZxW9mTb4LcV8nYd3HsF6gJp1AeU5oXi"

# Runs inside. `step` is a statement for each `n` below the count, whose file is `f`.
EACH = """
import os, sys
for n in range(int(sys.argv[1])):
    f = f"wide/{n}"
    %s
"""
WRITE = 'os.makedirs("wide", exist_ok=True); open(f, "a").write(f"{n} {os.getpid()}\\n")'


@dataclass
class Sample:
    name: str
    target: int
    seconds: float
    peak: int


@dataclass
class Growth:
    dimension: str
    small: list[Sample] = field(default_factory=list)
    large: list[Sample] = field(default_factory=list)

    def row(self, who: str) -> str:
        sides = self.large, self.small
        large, small = (statistics.median(one.seconds for one in side) for side in sides)
        peak, usual = (statistics.median(one.peak for one in side) for side in sides)
        first = self.small[0]
        verdict = "met" if max(large / small, peak / usual) <= first.target else "missed"
        return (
            f"| {self.dimension}: {first.name} | {who} | {large * 1000:.1f} | {small * 1000:.1f} "
            f"| {large / small:.3g} | memory {peak / usual:.2f}, {peak / 2**20:.0f} MiB "
            f"| {first.target}, {verdict} |"
        )


def probe(name: str, target: int, *words: str) -> Sample:
    """The peak that a child reports starts from its parent's size, so Python is not the parent."""
    peak = Path.home() / "peak"
    os.sync()
    seconds = time_once(["/usr/bin/time", "-f", "%M", "-o", str(peak), "cordon", *words])
    return Sample(name, target, seconds, int(peak.read_text()) * 1024)


def command(line: str, target: int = LINEAR) -> Sample:
    return probe(f"`{line}`", target, *line.split())


def cordon(*words: str) -> None:
    time_once(["cordon", *words])


def each(count: int, step: str) -> list[str]:
    return ["--", "python3", "-IS", "-c", EACH % step, str(count)]


def policy(**settings: object) -> str:
    Path("../policy.yaml").write_text(json.dumps(settings))
    return "../policy.yaml"


def stage_id() -> str:
    return os.listdir(Path(os.environ["CORDON_HOME"], "staged"))[0]


def files(count: int) -> Iterator[Sample]:
    shell(f"mkdir wide; cd wide; seq {count} | xargs touch; git add .")
    yield probe("a start", FLAT, "run", "--", "true")
    yield probe("a start that hides `*.pem`", LINEAR, "run", "--hide", "*.pem", "--", "true")
    cordon("run", *each(3, WRITE))
    yield probe("`diff` of three", FLAT, "diff")
    yield probe("`apply` of three", LINEAR, "apply")


def changes(count: int) -> Iterator[Sample]:
    """Each step starts from what the one before has applied. All lie in one directory."""
    yield probe("a run that adds them", LINEAR, "run", *each(count, WRITE))
    yield command("diff")
    yield command("diff --json")
    yield probe("`export`", LINEAR, "export", stage_id(), "wide")
    yield probe("`apply` of new files", LINEAR, "apply")
    steps = {
        "edits": WRITE,
        "renames": 'os.rename(f, f + ".old")',
        "hard links": 'os.link(f"wide/{n % 10}.old", f)',
        "deletions": 'os.remove(f); os.remove(f + ".old")',
    }
    for kind, step in steps.items():
        yield probe(f"`run --apply` of {kind}", LINEAR, "run", "--apply", *each(count, step))


def levels(count: int) -> Iterator[Sample]:
    step = 'os.mkdir("d"); os.chdir("d"); [open(name, "w").write(name) for name in "01234"]'
    yield probe("a run that nests them", LINEAR, "run", *each(count, step))
    yield command("diff")
    yield command("apply")


def findings(count: int) -> Iterator[Sample]:
    cordon("run", *each(count, WRITE.replace("{os.getpid()}", TOKEN)))
    accepted = [word for number in range(count) for word in ("--accept", f"wide/{number}")]
    yield probe("`apply` with an `--accept` for each", LINEAR, "apply", *accepted)


def named_changes(count: int) -> Iterator[Sample]:
    cordon("run", "--name", "box", *each(count, WRITE))
    yield command("snapshot create box first", FLAT)
    yield command("fork box copy", FLAT)
    yield command("diff box")
    yield command("snapshot push first ../depot")
    cordon("snapshot", "rm", "first")
    yield command("snapshot pull ../depot first")
    yield command("apply box")
    yield probe("the next start", LINEAR, "run", "--name", "box", "--", "true")
    cordon("rm", "box", "copy")


def rules(count: int) -> Iterator[Sample]:
    """As many under `gate` as under `network.allow`. None allows the host that is asked for."""
    gate = [{"tool": "exec", "match": {"command": f"tool-{number} *"}, "then": "deny"}
            for number in range(count)]
    allow = [f"host-{number}.test" for number in range(count - 1)]
    allow.append("origin.test/allowed/**")
    file = policy(gate=gate, network={"allow": allow})
    yield probe("`policy check`", LINEAR, "policy", "check", file)
    yield probe("a start", LINEAR, "run", "--policy", file, "--", "true")
    requests = "curl -s 'http://origin.test/[1-200]' | grep -c refused"
    yield probe("200 requests that the broker refuses", LINEAR,
                "run", "--policy", file, "--", "sh", "-c", requests)


def grants(count: int) -> Iterator[Sample]:
    shell(f"mkdir ../grants; cd ../grants; seq {count} | xargs mkdir")
    flags = [f"--{'write' if number % 2 else 'read'}=../grants/{number + 1}"
             for number in range(count)]
    yield probe("a start", LINEAR, "run", *flags, "--", "true")


def hidden_files(count: int) -> Iterator[Sample]:
    shell(f"mkdir keys; cd keys; seq -f %g.pem {count} | xargs touch")
    hiding = ["run", "--hide", "*.pem"]
    yield probe("a start", LINEAR, *hiding, "--", "true")
    yield probe("a start, direct", LINEAR, *hiding, "--workspace", "direct", "--", "true")
    yield probe("a run with as many changes", LINEAR, *hiding, *each(count, WRITE))


def records(count: int) -> Iterator[Sample]:
    os.environ["CORDON_HOME"] += "-log"
    cordon("audit")
    database = sqlite3.connect(Path(os.environ["CORDON_HOME"], "cordon.db"))
    database.executemany(f"INSERT INTO audit VALUES ({','.join('?' * 13)})", incidents.rows(count))
    database.commit()
    database.close()

    yield command("audit --json")
    yield command("audit verify")
    yield probe("the first `trace`, which indexes them", LINEAR, "trace", "--user", "suspect")
    yield command("trace --user suspect", FLAT)
    yield probe("`impact` of a secret that every run has", LINEAR, "impact", "--secret", "TOKEN")
    yield probe("a start", FLAT, "run", "--", "true")
    yield command("backup ../backup")
    yield command("audit prune --before 1d")


def artifacts(count: int) -> Iterator[Sample]:
    cordon("run", *each(count, WRITE))
    cordon("export", stage_id(), "wide")
    yield command("artifact list")
    yield command("artifact show wide/1", FLAT)
    yield probe("`export` of one", FLAT, "export", stage_id(), "wide/1")
    yield probe("`artifact rm` of all", LINEAR, "artifact", "rm",
                *(f"wide/{number}" for number in range(count)))


def sandboxes(count: int) -> Iterator[Sample]:
    """So many stopped ones, and as many sets of staged changes."""
    cordon("run", "--name", "box", "--", "touch", "file")
    names = [f"copy-{number}" for number in range(count)]
    for name in names:
        cordon("fork", "box", name)
        cordon("run", "--", "touch", "file")
    yield command("ls")
    yield command("gc")
    yield command("diff box", FLAT)
    yield probe("a start", FLAT, "run", "--", "true")
    yield probe("`rm` of all", LINEAR, "rm", "box", *names)


def fetch(path: str, key: str, server: int) -> Sample:
    """The peak is that of the connection's own process."""
    earlier = set(Path(f"/proc/{server}/task/{server}/children").read_text().split())
    connection = http.client.HTTPConnection("127.0.0.1", served.PORT)
    began = time.perf_counter()
    connection.request("GET", path, headers={"X-API-Key": key})
    answer = connection.getresponse()
    assert answer.read() and answer.status == 200
    seconds = time.perf_counter() - began

    [process] = set(Path(f"/proc/{server}/task/{server}/children").read_text().split()) - earlier
    [peak] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    connection.close()
    return Sample(f"`GET {path}`", LINEAR, seconds, int(peak) * 1024)


def served_sandboxes(count: int) -> Iterator[Sample]:
    with served.server("team") as (client, server):
        for _ in range(count):
            client.create()
        made = subprocess.check_output("cordon key create team --role audit --json".split())
        yield fetch("/v2/sandboxes", client.key, server)
        yield fetch("/cordon/v1/sandboxes", json.loads(made)["key"], server)


DIMENSIONS: dict[str, tuple[int, Callable[[int], Iterator[Sample]]]] = {
    "files": (1000, files),
    "changes": (200, changes),
    "levels of directories": (25, levels),
    "findings": (100, findings),
    "changes of a named sandbox": (200, named_changes),
    "rules": (400, rules),
    "grants": (25, grants),
    "hidden files": (400, hidden_files),
    "records": (3000, records),
    "artifacts": (100, artifacts),
    "sandboxes": (20, sandboxes),
    "served sandboxes": (20, served_sandboxes),
}


def measure_dimension(name: str) -> Iterator[Growth]:
    """Each round has a new project and a new state directory. The sizes take turns."""
    usual, scenario = DIMENSIONS[name]
    growths: dict[str, Growth] = {}
    for turn in range(ROUNDS):
        for count in sorted((usual, usual * FACTOR), reverse=turn % 2 == 1):
            place = f"scale/{scenario.__name__}-{turn}-{count}"
            os.environ["CORDON_HOME"] = str(Path.home() / place / "state")
            enter_project(f"{place}/project", 10)
            for sample in scenario(count):
                growth = growths.setdefault(sample.name, Growth(f"{usual * FACTOR:,} {name}"))
                (growth.small if count == usual else growth.large).append(sample)
    yield from growths.values()


def measure_scale() -> Iterator[Growth]:
    for name in DIMENSIONS:
        yield from measure_dimension(name)
