"""
How long a task lives on once it has passed a limit. It is no part of the suite; run it by name:

    tests/e2e/run build measure_watchdog.py -s
"""

import random
import statistics
import time

import pytest

RUNS = 15

# Each comes close to the limit, rests for a random time, and passes the limit in one small step.
CASES = {
    "memory": ("--memory 48M", "a = b'x' * (32 << 20)", "b = b'x' * (16 << 20)"),
    "processes": ("--processes 1", "", "os.fork() or time.sleep(60)"),
    "disk": ("--disk 4M", "fill('a')", "fill('b')"),
    "disk, direct": ("--disk 4M --workspace direct", "fill('a')", "fill('b')"),
    "disk, nameless": ("--disk 4M", "fill('a')", "fill('b', is_nameless=True)"),
}

TASK = """
import os, time
def fill(name, is_nameless=False):
    file = os.open(name, os.O_CREAT | os.O_WRONLY)
    if is_nameless:
        os.remove(name)
    os.write(file, bytes(3 << 20))
{approach}
time.sleep({pause})
print(time.monotonic(), flush=True)
{step}
time.sleep(60)
"""


@pytest.mark.parametrize("case", CASES)
def test_time_to_act(user, case):
    flags, approach, step = CASES[case]
    chance = random.Random(1)
    delays = []
    for _ in range(RUNS):
        code = TASK.format(approach=approach, pause=chance.uniform(0.1, 0.4), step=step)
        done = user.python(code, "--timeout", "20s", *flags.split(), status=137)
        delays.append(1000 * (time.monotonic() - float(done.stdout)))
        user.outside("rm -f a b")
    print(f"\n{case}: median {statistics.median(delays):.0f} ms, longest {max(delays):.0f} ms")
