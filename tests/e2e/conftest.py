import os
import resource
import signal
import socket
from pathlib import Path

import pytest

from host import open_host

# Each comes after those that it imports, or pytest cannot explain their failed assertions.
pytest_plugins = ["buckets", "conformance", "owners", "parts", "sanitizers", "serving", "trips",
                  "upstreams", "workers", "sites"]


def pytest_sessionstart(session):
    interfaces = {name for _, name in socket.if_nameindex()}
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    if "CORDON_PROGRAM" not in os.environ or "lo" not in interfaces or routes:
        pytest.exit("start these tests with tests/e2e/run, which cuts them off from the network", 2)

    # A shell's background job or nohup ignores these, and every command would inherit that.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)

    # The servers in this process take more connections than a login's usual 1,024 descriptors.
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))


def make_host(request, as_root):
    with open_host(as_root) as host:
        if "authority" in request.fixturenames:
            host.env["SSL_CERT_FILE"] = str(request.getfixturevalue("authority").file)
        yield host


@pytest.fixture(params=["root", "user"])
def host(request):
    """A fresh home and project, once for root and once for an ordinary user."""
    yield from make_host(request, request.param == "root")


@pytest.fixture
def root(request):
    yield from make_host(request, as_root=True)


@pytest.fixture
def user(request):
    yield from make_host(request, as_root=False)
