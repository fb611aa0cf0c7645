"""For `make test-sanitized`: a report from any process fails the test during which it came.

tests/sanitized/runtime.c is the other half.
"""

import os
import re
import subprocess

import pytest

from checkout import INSTALLED

IS_SANITIZED = b"__asan_default_options" in (INSTALLED / "bin/cordon").read_bytes()

# A count of the bytes written, and then the text.
LOG = INSTALLED / "sanitizer-log"
LOG_SIZE = 1 << 20
COUNT_SIZE = 8


def pytest_configure(config):
    config.addinivalue_line("markers", "unsanitized(reason): cannot hold on a sanitizer build")
    if IS_SANITIZED:
        LOG.write_bytes(bytes(LOG_SIZE))
        LOG.chmod(0o666)


def pytest_collection_modifyitems(items):
    for item in items:
        if IS_SANITIZED and (marker := item.get_closest_marker("unsanitized")):
            item.add_marker(pytest.mark.skip(f"under sanitizers, {marker.args[0]}"))


def name_frame(frame):
    program, offset = frame.groups()
    command = "addr2line", "--functions", "--inlines", "--pretty-print", "--exe", program, offset
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or frame[0]


def take_reports():
    with LOG.open("r+b", buffering=0) as log:
        count = int.from_bytes(log.read(COUNT_SIZE), "little")
        if count == 0:
            return ""
        text = log.read(min(count, LOG_SIZE)).decode(errors="replace")
        os.pwrite(log.fileno(), bytes(COUNT_SIZE), 0)
    return re.sub(r"\((/\S+)\+(0x[0-9a-f]+)\)", name_frame, text)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call):
    report = (yield).get_result()
    if IS_SANITIZED and call.when == "teardown" and (reports := take_reports()):
        report.outcome = "failed"
        report.longrepr = f"A sanitizer reported:\n{reports}\n{report.longrepr or ''}"
