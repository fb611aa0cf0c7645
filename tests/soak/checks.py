"""What must hold afterwards. Each check returns a list of faults, and has a control beside it: a
fault that is planted, and that the check must find."""

import contextlib
import random
import sqlite3
import subprocess
import time
from collections import Counter
from pathlib import Path

from driver import status_of
from faults import open_files, others, role_of
from upstreams import TOKEN
from work import MARK, Ledger, Named

PASSING = "running", "staged", "live", "layers", "sockets", "tickets", "inlets"


def mounts():
    lines = Path("/proc/self/mountinfo").read_text().splitlines()
    return Counter(line.split()[4] for line in lines)


def descriptors(site):
    """By role and kind. The timekeeper has the database open at most times, so one use is free."""
    counts = Counter()
    for pid in others():
        role = role_of(site, pid)
        names = Counter(open_files(pid))
        for name in names:
            counts[role, name.partition(":")[0]] += names[name] - ("/cordon.db" in name)
    return +counts


def descriptors_at_rest(site):
    """Processes that have just started take a tick or two to open all that they keep."""
    earlier = None
    while earlier != (now := descriptors(site)):
        earlier = now
        time.sleep(0.5)
    return now


class Checks:
    """Made while the site is at rest and has no sandbox."""

    def __init__(self, site, ledger):
        self.site = site
        self.ledger = ledger
        self.usual_mounts = mounts()
        self.usual_descriptors = descriptors_at_rest(site)

    def _write_and(self, script):
        """Puts the findings on a sandbox, in which that script follows a write, in the ledger."""
        job = Named(self.site, self.ledger, random.Random(0))
        job.begin()
        job.append()
        job.run(script.format(job.marks[0]))
        job.finish()

    def lost_writes(self):
        seen = {request.target[1:] for request in self.site.upstream.requests
                if request.headers["Authorization"] == TOKEN}
        unseen = self.ledger.requests - seen
        return self.ledger.lost + [f"the upstream never got {mark}" for mark in unseen]

    @contextlib.contextmanager
    def plant_lost_writes(self):
        self._write_and("rm ~/log")
        yield

    def repeated_commands(self):
        requests = Ledger()
        targets = " ".join(request.target for request in self.site.upstream.requests)
        requests.compare("the upstream", [], targets)
        return self.ledger.repeated + requests.repeated

    @contextlib.contextmanager
    def plant_repeated_commands(self):
        self._write_and("echo {} >>~/log")
        yield

    def leaked_descriptors(self):
        more = descriptors(self.site) - self.usual_descriptors
        return [f"{role}: {count} more of {kind}" for (role, kind), count in more.items()]

    @contextlib.contextmanager
    def plant_leaked_descriptors(self):
        with contextlib.closing(self.site.server.connect()) as connection:
            connection.request("GET", "/health")
            connection.getresponse().read()
            yield

    def leaked_files(self):
        """Layers that a kill has orphaned wait for `gc`."""
        for state in self.site.states():
            if any(state.glob("layers/*")):
                self.site.cordon_in(state, "gc", status=None)
        return [str(path) for state in self.site.states() for name in PASSING
                for path in state.glob(f"{name}/*")]

    @contextlib.contextmanager
    def plant_leaked_files(self):
        path = self.site.host.mkdir(self.site.host.state / "running/planted")
        yield
        path.rmdir()

    def leaked_processes(self):
        return [f"{pid} {status_of(pid).get('Name')} ({role_of(self.site, pid)})"
                for pid in others()]

    @contextlib.contextmanager
    def plant_leaked_processes(self):
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE):
            yield

    def leaked_mounts(self):
        return list(mounts() - self.usual_mounts)

    @contextlib.contextmanager
    def plant_leaked_mounts(self):
        path = self.site.host.mkdir("planted")
        subprocess.run(["mount", "-t", "tmpfs", "planted", path], check=True)
        yield
        subprocess.run(["umount", path], check=True)

    def leaked_cgroups(self):
        return [str(path) for own in self.site.cgroups for path in own.iterdir() if path.is_dir()]

    @contextlib.contextmanager
    def plant_leaked_cgroups(self):
        path = self.site.cgroups[0] / "planted"
        path.mkdir()
        yield
        path.rmdir()

    def unlogged_commands(self):
        logged = set()
        for state in self.site.states():
            logged.update(MARK.findall(self.site.cordon_in(state, "audit", "--json").stdout))
        return sorted(self.ledger.commands - logged)

    @contextlib.contextmanager
    def plant_unlogged_commands(self):
        self.ledger.commands.add(self.ledger.new_mark())
        yield

    def broken_chains(self):
        answers = [self.site.cordon_in(state, "audit", "verify", status=None)
                   for state in self.site.states()]
        return [done.stderr for done in answers if done.returncode != 0]

    @contextlib.contextmanager
    def plant_broken_chains(self):
        with contextlib.closing(sqlite3.connect(self.site.host.state / "cordon.db")) as database:
            database.execute("UPDATE audit SET target = 'planted' WHERE seq = 2")
            database.commit()
        yield
