"""What a sandbox with no network costs: its start, work inside it, and pipes across it."""

import os
import shutil
from pathlib import Path
from typing import Iterator, Sequence

from timing import CORDON, PAUSE, Figure, Sampler, compare, enter_project, series, shell, time_once

BUBBLEWRAP = (
    "bwrap --unshare-all --die-with-parent --new-session --ro-bind /usr /usr "
    "--symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64 "
    "--proc /proc --dev /dev --tmpfs /tmp --bind . /w /bin/true"
).split()

START_TARGET = 0.85


def measure_start() -> Iterator[Figure]:
    true = [*CORDON, "true"]
    enter_project("small", 10)
    yield compare("start, back to back", START_TARGET, 20, series(true, 25), series(BUBBLEWRAP, 25))
    yield compare(
        "start, with pauses", START_TARGET, 20, series(true, 4, PAUSE), series(BUBBLEWRAP, 4, PAUSE)
    )


def measure_large() -> Iterator[Figure]:
    true = [*CORDON, "true"]
    enter_project("large", 100_000)
    yield compare(
        "start, 100,000 files", START_TARGET, 20, series(true, 25), series(BUBBLEWRAP, 25)
    )


def measure_build() -> Iterator[Figure]:
    def build(command: Sequence[str], clear: str) -> Sampler:
        def sample() -> list[float]:
            elapsed = time_once(command)
            shell(f"{clear}; sync")
            return [elapsed]

        return sample

    os.chdir(shutil.copytree(Path.home().parent / "source", Path.home() / "source"))
    # Without CC, meson would use ccache, whose cache lasts only outside.
    command = ["sh", "-c", "CC=cc meson setup build && ninja -C build cordon-guest"]
    inside = build([*CORDON, *command], "cordon discard 2>/dev/null")
    yield compare("building cordon-guest", 1.05, 4, inside, build(command, "rm -r build"))


def measure_pipe() -> Iterator[Figure]:
    def pipeline(line: str, sandbox: str) -> Sampler:
        return series(["bash", "-o", "pipefail", "-c", line.format(sandbox)], 1)

    enter_project("pipe", 10)
    lines = {
        "1 GiB through": "head -c 1G /dev/zero | {} cat | cat",
        "1 GiB out, 128 KiB writes": "{} dd if=/dev/zero bs=128K count=8K | cat",
        "1 GiB out, 8 KiB writes": "{} head -c 1G /dev/zero | cat",
        "1 GiB in, 8 KiB writes": "head -c 1G /dev/zero | {} cat",
    }
    for name, line in lines.items():
        yield compare(name, 1.2, 8, pipeline(line, " ".join(CORDON)), pipeline(line, ""))


def measure_landlock() -> Iterator[Figure]:
    landlock = ["cordon", "run", "--isolation", "landlock", "--", "true"]
    namespace = [*CORDON, "true"]
    empty = Path.home() / "empty"
    empty.mkdir()
    os.chdir(empty)
    time_once(landlock)
    yield compare("landlock to namespace", 1, 20, series(landlock, 25), series(namespace, 25))
    yield compare(
        "the same, with pauses", 1, 20, series(landlock, 4, PAUSE), series(namespace, 4, PAUSE)
    )
