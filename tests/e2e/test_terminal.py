"""The sandbox's own terminal, under a real interactive shell."""

import json
import os
import termios

import pytest

from console import PROMPT, Console, wait_until
from host import PATIENCE

ASK = "echo asking; read answer; echo got $answer"


@pytest.fixture
def start():
    consoles = []

    def start_console(*arguments, **options):
        consoles.append(Console(*arguments, **options))
        return consoles[-1]

    yield start_console
    for console in consoles:
        console.hang_up()


@pytest.fixture
def bash(host, start):
    return start(host, "bash", "--norc", "-i")


def run(host, script, *flags):
    return host, host.program, "run", *flags, "--", "sh", "-ec", script


def test_it_has_the_callers_size_and_follows_it(host, start):
    console = start(*run(host, "trap 'stty size' WINCH; stty size; while sleep 0.05; do :; done"))
    console.expect("24 80\r\n")
    console.resize(50, 132)
    console.expect("50 132\r\n")


def test_it_starts_with_the_callers_settings(bash):
    bash.enter("stty erase ^H; stty -g >outside; " + bash.script("stty -g | cmp - outside"))
    assert bash.status() == 0


def test_it_opens_by_each_of_its_names(host, start):
    script = "for name in /dev/stdout /dev/stderr /dev/tty $(tty); do printf x >$name; done; echo"
    assert start(*run(host, script)).expect("\n") == "xxxx\r\n"


def test_all_output_arrives_before_the_end(host, start):
    console = start(*run(host, "seq 20000"))
    assert console.expect("20000\r\n") == "".join(f"{n}\r\n" for n in range(1, 20001))


def test_the_callers_terminal_cannot_be_reconfigured(host, start):
    change = "stty rows 5 cols 7 intr x -echo tostop; " + ASK
    console = start(*run(host, change))
    console.expect("asking")
    assert termios.tcgetwinsize(console.slave) == (24, 80)
    assert console.settings()[6][termios.VINTR] == b"\x03"
    console.type("\n")
    assert console.process.wait(PATIENCE) == 0
    assert console.settings() == console.first_settings

    outside = start(host, "sh", "-c", change)
    outside.expect("asking")
    assert termios.tcgetwinsize(outside.slave) == (5, 7)
    assert outside.settings()[6][termios.VINTR] == b"x"


def test_the_callers_terminal_is_not_handed_in(host, start):
    script = "stat -L -c %d:%i /dev/stdin /dev/stdout /dev/stderr; echo end"
    inside = start(*run(host, script))
    outside = start(host, "sh", "-c", script)
    for console, count in ((inside, 0), (outside, 3)):
        own = os.fstat(console.slave)
        assert console.expect("end").split().count(f"{own.st_dev}:{own.st_ino}") == count


@pytest.mark.parametrize("ending, status", [("kill -KILL $$", 137), ("sleep 100", 124)])
def test_the_callers_terminal_is_restored_after_a_bad_end(user, start, ending, status):
    console = start(*run(user, "stty raw -echo; " + ending, "--timeout", "1s"))
    assert console.process.wait(PATIENCE) == status
    assert console.settings() == console.first_settings


def test_lines_and_ctrl_d_typed_ahead_arrive(host, start):
    console = start(*run(host, "wc -c"), ahead="one\ntwo\n\x04")
    console.expect("8\r\n")
    assert console.process.wait(PATIENCE) == 0


def test_ctrl_c_gives_130(host, start):
    console = start(*run(host, ASK))
    console.expect("asking")
    wait_until(console.is_raw)
    console.type("\x03")
    assert console.process.wait(PATIENCE) == 130


@pytest.mark.parametrize("streams", ["", "</dev/null"])
@pytest.mark.parametrize("loop", ["{}", "bash -c '{}'"])
def test_ctrl_c_ends_the_callers_loop(bash, loop, streams):
    command = bash.script("echo working; exec sleep 100")
    bash.enter(loop.format(f"for n in 1 2; do {command} {streams}; echo next; done"))
    bash.expect("working")
    bash.type("\x03")
    assert "next" not in bash.expect(f"(?={PROMPT})|next")
    assert bash.status() == 130


def test_status_130_alone_does_not_interrupt_the_caller(bash):
    bash.enter(f"bash -c '{bash.script('kill -INT 0')}; echo went on $?'")
    bash.expect("went on 130")


def test_a_command_may_handle_ctrl_c(bash):
    bash.enter(bash.script("trap 'exit 7' INT; echo working; while :; do sleep 0.05; done"))
    bash.expect("working")
    bash.type("\x03")
    assert bash.status() == 7


@pytest.mark.parametrize("form", ["{}", "{} | cat", "sh -c '{}; true'"])
def test_ctrl_z_and_fg(bash, form):
    bash.enter(form.format(bash.script(ASK + "; stty size")))
    bash.expect("asking")
    bash.type("\x1a")
    bash.expect("Stopped")
    bash.resize(30, 90)
    bash.enter("fg")
    bash.expect("script-")
    bash.type("word\n")
    bash.expect("got word\r\n30 90\r\n")
    assert bash.status() == 0


def test_bg_goes_on_and_leaves_the_keys_to_the_shell(bash):
    until_resumed = "sleep 100 & trap 'echo resumed; kill $!' CONT; echo working; wait; "
    bash.enter(bash.script(until_resumed + ASK))
    bash.expect("working")
    bash.type("\x1a")
    bash.expect("Stopped")
    bash.enter("bg")
    bash.expect(r"asking")
    bash.type("echo $((6 * 7))\n")
    bash.expect("42\r")
    bash.enter("fg")
    wait_until(bash.is_raw)
    bash.type("word\n")
    bash.expect("got word")
    assert bash.status() == 0


def test_a_stopped_job_can_be_killed(bash):
    bash.enter(bash.script(ASK))
    bash.expect("asking")
    bash.type("\x1a")
    bash.expect("Stopped")
    bash.enter("set -b; kill %1")
    bash.expect("Exit 143")


def test_a_command_that_is_stopped_and_continued_inside_ends(bash):
    wake = "until grep -q stopped /proc/$$/status; do sleep 0.05; done; sleep 0.1; kill -CONT $$"
    bash.enter(bash.script(f"({wake}) & kill -STOP $$; echo woken") + " | cat")
    bash.expect("woken")
    assert bash.status() == 0


def test_bash_inside_has_job_control(host, start):
    console = start(host, host.program, "run", "--env", "PS1", "--", "bash", "--norc")
    host.write("job", "trap 'echo resumed; exec sleep 100' CONT; echo working; read line")
    console.enter("sh job")
    console.expect("working")
    console.type("\x1a")
    console.expect("Stopped")
    console.enter("fg")
    console.expect("resumed")
    console.type("\x03")
    console.enter("exit $?")
    assert console.process.wait(PATIENCE) == 130


@pytest.mark.parametrize(
    "form", ["{run} sh -c 'seq 999 | less'", "seq 999 | {run} less", "{run} seq 999999 | less"]
)
def test_a_pager_gets_every_key(host, bash, form):
    bash.enter(form.format(run=f"{host.program} run --"))
    bash.expect("23\r")
    for page in range(2, 12):
        bash.type(" ")
        bash.expect(f"{page * 23}\r")
    bash.type("q")
    assert bash.status() == 0


def test_lines_are_echoed_once_in_a_pipeline(bash):
    bash.enter(bash.script("echo asking; wc -c") + " | cat")
    bash.expect("asking\r\n")
    bash.type("word\n")
    shown = bash.expect("\n")
    bash.type("\x04")
    assert shown + bash.expect(r"\d\r\n") == "word\r\n5\r\n"


def test_a_password_is_not_echoed_in_a_pipeline(bash):
    bash.enter(bash.script("stty -echo; echo asking >&2; head -n 1 | wc -c") + " | cat")
    bash.expect("asking\r\n")
    bash.type("secret\n")
    assert bash.expect(r"\d\r\n") == "7\r\n"


def test_keys_for_another_program_of_the_pipeline_stay_outside(bash):
    reader = "sh -c 'stty -echo; echo asking >&2; head -n 1 | wc -c >&2; stty echo'"
    listener = bash.script("stty raw <&2; echo listening >&2; timeout --foreground 1 cat <&2")
    bash.enter(f"mkfifo gate; {reader} | (read go <gate; {listener})")
    bash.expect("asking")
    (bash.host.workspace / "gate").write_text("\n")
    bash.expect("listening")
    bash.type("secret\n")
    assert "secret" not in bash.expect(f"7\r\n(?s:.*){PROMPT}")


def test_only_the_streams_on_the_terminal_are_terminals(host, bash):
    bash.enter(bash.script("for n in 0 1 2; do [ -t $n ] && echo $n; done") + " >found")
    assert bash.status() == 0
    assert host.read("found") == "0\n2\n"


def test_closing_the_terminal_ends_the_command(host, start):
    result = host.top / "result"
    console = start(*run(host, "echo working; exec sleep 100", "--result", result))
    console.expect("working")
    console.hang_up()
    assert console.process.wait(PATIENCE) == 129
    assert json.loads(result.read_text())["exit_code"] == 129
