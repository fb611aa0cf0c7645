"""Searches processes and directories that a test has made for values that must not be there."""

import base64
import contextlib
import os
from pathlib import Path

import pytest

from driver import family_of, status_of

PIECE = 1 << 20

# ASan's shadows hold nothing of the program's. Only a process with them can write to a terabyte.
SMALLEST_SHADOW = 256 << 20
TERABYTE = 1 << 40


def spellings(value):
    """Its bytes, and the part of its base64 that no neighbour changes, at each alignment."""
    raw = value.encode() if isinstance(value, str) else value
    return [raw, *(base64.b64encode(b"." * shift + raw)[4:-4] for shift in range(3))]


def _stream_holds(read, needles):
    overlap, tail = max(map(len, needles)), b""
    while piece := read():
        window = tail + piece
        if any(needle in window for needle in needles):
            return True
        tail = window[-overlap:]
    return False


def _mapping_holds(memory, start, end, needles):
    offsets = iter(range(start, end, PIECE))

    def read():
        offset = next(offsets, None)
        return offset is not None and os.pread(memory, min(PIECE, end - offset), offset)
    return _stream_holds(read, needles)


def _list_mappings(pid):
    mappings = []
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        span, rights, _, _, _, *name = line.split(maxsplit=5)
        start, end = (int(address, 16) for address in span.split("-"))
        mappings.append((start, end, rights, "".join(name)))
    if any("w" in rights and end - start >= TERABYTE for start, end, rights, _ in mappings):
        return [mapping for mapping in mappings if mapping[1] - mapping[0] < SMALLEST_SHADOW]
    return mappings


def _memory_holds(pid, needles):
    """All of it, with its arguments and variables, but for the code of programs and libraries."""
    memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
    try:
        for start, end, rights, name in _list_mappings(pid):
            is_code = "w" not in rights and rights.endswith("p") and name.startswith("/")
            if rights.startswith("r") and not is_code and not name.startswith("[v"):
                # It may have been unmapped since, or reach beyond the end of its file.
                with contextlib.suppress(OSError):
                    if _mapping_holds(memory, start, end, needles):
                        return True
        return False
    finally:
        os.close(memory)


def search_processes(pids, *values):
    """Returns the names of those that hold any of the values. One that cannot be read fails it."""
    if os.geteuid() != 0:
        pytest.skip("only root can read the memory of a process that is not dumpable")
    needles = [needle for value in values for needle in spellings(value)]
    found = set()
    for pid in pids:
        name = status_of(pid).get("Name")
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            environment = Path(f"/proc/{pid}/environ").read_bytes()
            if any(needle in environment for needle in needles) or _memory_holds(pid, needles):
                found.add(name)
    return found


def search_files(top, *values):
    """Returns the regular files beneath a directory that hold any of the values."""
    needles = [needle for value in values for needle in spellings(value)]
    found = []
    for folder, _, names in os.walk(top):
        for path in (Path(folder, name) for name in names):
            with contextlib.suppress(FileNotFoundError):
                if path.is_file() and not path.is_symlink():
                    with path.open("rb") as file:
                        if _stream_holds(lambda: file.read(PIECE), needles):
                            found.append(path)
    return found


def _processes_where(belongs):
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if belongs(process):
                found.update(family_of(int(process.name)))
    return sorted(found)


def processes_of_island(island):
    """All in that network namespace, and all that those have started, such as sandboxes."""
    namespace = os.readlink(f"/proc/{island.holder.pid}/ns/net")
    return _processes_where(lambda process: os.readlink(process / "ns/net") == namespace)


def processes_of_state(state):
    """All that have something of that state directory open, and all that those have started."""
    def has_it_open(process):
        if int(process.name) == os.getpid():
            return False
        for link in (process / "fd").iterdir():
            with contextlib.suppress(OSError):
                if f"{os.readlink(link)}/".startswith(f"{state}/"):
                    return True
        return False
    return _processes_where(has_it_open)


def named(pids, name):
    return [pid for pid in pids if status_of(pid).get("Name") == name]
