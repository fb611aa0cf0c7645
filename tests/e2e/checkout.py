"""Where the source and the build under test are."""

import os
import subprocess
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CORDON_BUILD", SOURCE / "build"))
INSTALLED = Path(os.environ["CORDON_PROGRAM"]).parents[1]


def output(*command, status=0, **options):
    """Runs a tool in the source tree as whoever started the tests."""
    done = subprocess.run(command, cwd=SOURCE, capture_output=True, text=True, **options)
    assert done.returncode == status, (done.returncode, done.stdout, done.stderr)
    return done.stdout
