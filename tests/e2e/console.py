"""A person at a terminal: types keys, and waits for text to appear."""

import fcntl
import os
import re
import select
import shlex
import termios
import time

from host import PATIENCE

PROMPT = "ready> "


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)


class Console:
    def __init__(self, host, *command, ahead=""):
        """Starts the command as the leader of a new terminal's session, with keys typed ahead."""
        self.host = host
        self.master, self.slave = os.openpty()
        os.fchown(self.slave, host.uid, host.gid)
        self.resize(24, 80)
        self.first_settings = self.settings()
        self.unread = b""
        self.type(ahead)
        self.process = host.start(
            *command,
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            env={"TERM": "xterm", "PS1": PROMPT, "HISTFILE": "", "LESSHISTFILE": "-"},
        )

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.master, (rows, columns))

    def settings(self):
        return termios.tcgetattr(self.slave)

    def is_raw(self):
        return not self.settings()[3] & (termios.ICANON | termios.ISIG)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, pattern):
        """Returns what appeared, up to the end of the match."""
        deadline = time.monotonic() + PATIENCE
        while not (match := re.search(pattern.encode(), self.unread)):
            patience = max(0, deadline - time.monotonic())
            assert select.select([self.master], [], [], patience)[0], (pattern, self.unread[-2000:])
            self.unread += os.read(self.master, 65536)
        shown, self.unread = self.unread[:match.end()], self.unread[match.end():]
        return shown.decode(errors="replace")

    def enter(self, line):
        """Types a line at bash's prompt, and skips its echo."""
        self.expect(PROMPT)
        self.type(line + "\n")
        self.expect(r"\x1b\[\?2004l\r")

    def status(self):
        self.enter("echo status $?")
        return int(self.expect(r"status \d+\r").split()[-1])

    def script(self, text):
        """A command line that runs a script in a sandbox."""
        path = self.host.write(f"script-{time.monotonic_ns()}", text)
        return f"{shlex.quote(self.host.program)} run -- sh {path.name}"

    def hang_up(self):
        if self.master is not None:
            os.close(self.master)
            os.close(self.slave)
            self.master = None
