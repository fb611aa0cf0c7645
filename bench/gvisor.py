"""The gvisor tier against runsc alone."""

import json
import os
from pathlib import Path
from typing import Iterator

from timing import Figure, compare, series, time_once


def make_root(root: Path) -> None:
    """The least in which the host's `true` runs, once /usr is mounted."""
    for name in "usr", "proc", "tmp", "dev", "sys":
        (root / name).mkdir(parents=True)
    for name in "bin", "lib", "lib64":
        (root / name).symlink_to(f"usr/{name}")


def make_bundle(bundle: Path) -> None:
    make_root(bundle / "rootfs")
    configuration = {
        "ociVersion": "1.0.0",
        "root": {"path": "rootfs", "readonly": True},
        "process": {"args": ["true"], "cwd": "/", "env": ["PATH=/usr/bin"]},
        "mounts": [
            {"destination": "/usr", "type": "bind", "source": "/usr", "options": ["rbind", "ro"]}
        ],
        "linux": {},
    }
    (bundle / "config.json").write_text(json.dumps(configuration))


def measure_gvisor() -> Iterator[Figure]:
    top = Path.home() / "gvisor"
    make_bundle(top / "bundle")
    (top / "empty").mkdir()
    os.chdir(top / "empty")

    rootless = [] if os.getuid() == 0 else ["--rootless"]
    runsc = ["runsc", f"--root={top}/state", "--network=none", "--ignore-cgroups", *rootless]
    bare = [*runsc, "run", f"--bundle={top}/bundle", f"bench-{os.getpid()}"]
    cordon = ["cordon", "run", "--isolation", "gvisor", "--", "true"]
    time_once(cordon)
    time_once(bare)
    yield compare("gvisor to bare runsc", 1.15, 8, series(cordon, 4), series(bare, 4))
