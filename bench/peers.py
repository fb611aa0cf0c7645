"""A start against that of other sandboxes, each as near to its defaults as will run `true`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Iterator

from gvisor import make_root
from timing import CORDON, Figure, compare, enter_project, series, time_once

# Where the Makefile leaves each in the build directory.
FETCHED = {"sandbox-runtime": "peers", "codex": "agents/lib/node_modules/@openai/codex"}


def lend(build: Path, top: Path) -> None:
    """The ordinary user may have no way into the build directory."""
    for name, place in FETCHED.items():
        if (build / place).exists() and not (top / name).exists():
            shutil.copytree(build / place, top / name, symlinks=True)


def prepare_runc(bundle: Path) -> list[str]:
    """The configuration is `runc spec`'s, whose rootless form would share the caller's network."""
    make_root(bundle / "rootfs")
    rootless = [] if os.getuid() == 0 else ["--rootless"]
    subprocess.run(["runc", "spec", *rootless], cwd=bundle, check=True)

    configuration = json.loads((bundle / "config.json").read_text())
    configuration["process"].update(args=["true"], terminal=False)
    configuration["mounts"].append(
        {"destination": "/usr", "type": "bind", "source": "/usr", "options": ["rbind", "ro"]}
    )
    if rootless:
        configuration["linux"]["namespaces"].append({"type": "network"})
    (bundle / "config.json").write_text(json.dumps(configuration))
    return ["runc", f"--root={bundle}/state", "run", f"--bundle={bundle}", f"bench-{os.getpid()}"]


def measure_peers() -> Iterator[Figure]:
    top = Path.home().parent
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    peers = {"runc": prepare_runc(Path.home() / "runc")}

    # Codex's own program, without the Node.js that npm's `codex` starts first.
    codex = next(top.glob("codex/node_modules/*/*/vendor/*/bin/codex"), None)
    runtime = next(top.glob("sandbox-runtime/bin/srt"), None)
    if codex and runtime:
        peers["Codex"] = [str(codex), "sandbox", "--", "true"]
        peers["sandbox-runtime"] = [str(runtime), "true"]
    else:
        print("bench: `make bench` first fetches Codex and sandbox-runtime", file=sys.stderr)

    enter_project("peers", 10)
    for name, peer in peers.items():
        time_once(peer)
        yield compare(f"start, to {name}", 1, 4, series([*CORDON, "true"], 10), series(peer, 4))
