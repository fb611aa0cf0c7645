"""What named sandboxes cost: a command in one, a fork, and a thousand that do nothing."""

import json
import os
import subprocess
import time
from pathlib import Path
from typing import Iterator, Sequence

from boundary import BUBBLEWRAP
from timing import PAUSE, Figure, Sampler, Size, compare, enter_project, series, shell, time_once

IDLE_SANDBOXES = 1000

# 50,000 files of 21 KiB each, in 500 folders.
FILL = """
import os
for folder in range(500):
    os.makedirs(f"tree/{folder}")
    for file in range(100):
        with open(f"tree/{folder}/{file}", "wb") as stream:
            stream.write(os.urandom(21475))
"""


def measure_exec() -> Iterator[Figure]:
    enter_project("exec", 10)
    shell("cordon create live 2>/dev/null")
    true = ["cordon", "exec", "live", "--", "true"]
    try:
        yield compare("exec, back to back", 0.5, 20, series(true, 25), series(BUBBLEWRAP, 25))
        yield compare(
            "exec, with pauses", 0.5, 20, series(true, 4, PAUSE), series(BUBBLEWRAP, 4, PAUSE)
        )
    finally:
        shell("cordon rm live")


def undone(command: Sequence[str], before: str, after: str) -> Sampler:
    def sample() -> list[float]:
        shell(f"{before}; sync")
        elapsed = time_once(command)
        shell(after)
        return [elapsed]

    return sample


def measure_fork() -> Iterator[Figure]:
    enter_project("fork", 10)
    Path("fill.py").write_text(FILL)
    shell("cordon create large 2>/dev/null; cordon exec large -- python3 fill.py")
    [tree] = Path.home().glob(".local/state/cordon/layers/*/upper/tree")

    write = "cordon exec large -- sh -c 'date +%N >tree/0/0'"
    fork = undone(["cordon", "fork", "large", "fork"], write, "cordon rm fork")
    copy = undone(["cp", "-a", str(tree), "../copy"], "true", "rm -r ../copy")
    try:
        yield compare("fork, 1 GiB in 50,000 files", 0.02, 4, fork, copy)
    finally:
        shell("cordon rm large")


def family_size(pid: int) -> int:
    """The proportional set size of a process and its descendants."""
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    own = next(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:"))
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return own + sum(family_size(int(child)) for child in children)


def supervisor_of(name: str) -> int:
    portrait = json.loads(subprocess.check_output(["cordon", "inspect", name, "--json"]))
    return int(portrait["usage"]["supervisor"])


def measure_idle() -> Iterator[Size]:
    enter_project("idle", 10)
    names = [f"idle-{number}" for number in range(IDLE_SANDBOXES)]
    try:
        for name in names:
            time_once(["cordon", "create", name])
            time_once(["cordon", "exec", name, "--", "true"])
        time.sleep(3)
        total = sum(family_size(supervisor_of(name)) for name in names)
        yield Size(f"each of {len(names):,} idle sandboxes", 2**20, total // len(names))
    finally:
        subprocess.run(["cordon", "rm", *names], stderr=subprocess.DEVNULL)
        os.sync()
