"""Standard input, output and error, on everything that is not a terminal."""

import random
import socket
import subprocess
import threading

import pytest

from host import PATIENCE

DATA = random.Random(1).randbytes(5 * 1024 * 1024 + 17)


def shell(host, script, **options):
    """Runs a bash script outside, in which $RUN starts a sandbox."""
    environment = {"RUN": f"{host.program} run --"}
    return host.execute("bash", "-c", script, env=environment, **options)


@pytest.mark.parametrize("size", [0, 1, 4096, 4097, 256 * 1024, len(DATA)])
def test_binary_data_passes_through_pipes(host, size):
    done = host.cordon("run", "--", "tee", "/dev/stderr", input=DATA[:size], text=False)
    assert done.stdout == DATA[:size]
    assert done.stderr == DATA[:size]


def test_binary_data_passes_between_files(host):
    host.write("../in", DATA)
    shell(host, "echo first >../out; $RUN cat <../in >>../out")
    assert (host.home / "out").read_bytes() == b"first\n" + DATA


def test_binary_data_passes_over_one_socket(host):
    ours, theirs = socket.socketpair()
    with ours, ours.makefile("rb") as replies:
        with theirs:
            process = host.start(host.program, "run", "--", "cat", stdin=theirs, stdout=theirs)

        def send():
            ours.sendall(DATA)
            ours.shutdown(socket.SHUT_WR)

        threading.Thread(target=send, daemon=True).start()
        ours.settimeout(PATIENCE)
        assert replies.read() == DATA
    assert process.wait(PATIENCE) == 0


def test_a_message_on_a_socket_arrives_whole(user):
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        with ours:
            ours.send(DATA[:20000])
        assert user.inside("cat", stdin=theirs, text=False).stdout == DATA[:20000]


def test_descriptors_that_do_not_block_lose_nothing(host):
    host.write("../in", DATA)
    unblock = "python3 -c 'import os; os.set_blocking(0, False); os.set_blocking(1, False)'"
    shell(host, f"cat ../in | ({unblock}; $RUN cat) | (sleep 0.3; cmp - ../in)")


def test_a_command_may_enlarge_its_input_pipe(host):
    code = (
        "import fcntl, select, sys, time; select.select([0], [], []);"
        "fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, 1 << 20); time.sleep(0.1);"
        "sys.stdout.buffer.write(sys.stdin.buffer.read())"
    )
    assert host.python(code, input=DATA, text=False).stdout == DATA


def test_a_stream_longer_than_four_gibibytes_is_counted_right(user):
    done = shell(user, "$RUN dd if=/dev/zero bs=1M count=4097 status=none | $RUN wc -c")
    assert int(done.stdout) == 4097 << 20


def test_each_line_is_answered_at_once(host):
    process = host.start(host.program, "run", "--", "cat", stdin=subprocess.PIPE)
    for number in range(100):
        print(number, file=process.stdin, flush=True)
        assert process.stdout.readline() == f"{number}\n"


@pytest.mark.parametrize("joining", ["2>&1 | cat", ">../out 2>&1; cat ../out"])
def test_joined_output_and_errors_keep_their_order(host, joining):
    host.write("script", "for n in $(seq 300); do echo o$n; echo e$n >&2; done")
    done = shell(host, f"$RUN sh script {joining}")
    assert done.stdout == "".join(f"o{n}\ne{n}\n" for n in range(1, 301))


def test_runs_that_share_a_file_overwrite_nothing(user):
    done = shell(user, "(for n in 1 2 3; do $RUN seq 100000 & done; wait) >../out; wc -l <../out")
    assert done.stdout == "300000\n"


def test_streams_open_by_name(host):
    done = host.inside("cat /dev/stdin >/dev/stdout; echo error >/dev/stderr", input="text\n")
    assert (done.stdout, done.stderr) == ("text\n", "error\n")


@pytest.mark.parametrize("streams", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-", "0>/dev/zero"])
def test_a_closed_stream_acts_as_dev_null(host, streams):
    shell(host, f"$RUN sh -ec 'cat; echo output; echo error >&2; exit 7' {streams}", status=7)
    host.cordon("audit", "verify")


@pytest.mark.parametrize("streams", [">/dev/null", ">>/dev/null"])
def test_output_can_be_thrown_away(user, streams):
    assert shell(user, f"$RUN seq 500000 {streams}").stderr == ""


def test_a_reader_that_leaves_causes_sigpipe(host):
    done = shell(host, "$RUN yes | head -n 1; echo ${PIPESTATUS[0]}")
    assert (done.stdout, done.stderr) == ("y\n141\n", "")


@pytest.mark.parametrize("text, reader", [("line\n", "head -n 1"), ("", "true")])
def test_a_silent_command_learns_that_its_reader_left(user, text, reader):
    user.write("log", text)
    assert shell(user, f"$RUN tail -f log | {reader}").stdout == text


def test_an_endless_writer_does_not_keep_the_run_going(host):
    assert shell(host, "yes | $RUN head -n 1").stdout == "y\n"
    assert shell(host, "$RUN head -c 1M </dev/zero | wc -c").stdout == "1048576\n"


def test_input_that_stays_open_does_not_keep_the_run_going(host):
    process = host.start(host.program, "run", "--", "true", stdin=subprocess.PIPE)
    assert process.wait(PATIENCE) == 0


@pytest.mark.parametrize("form", ["cat ../in | ({})", "({}) <../in"])
def test_unread_input_is_left_for_the_next_program(host, form):
    lines = [f"{number}\n" for number in range(50000)]
    host.write("../in", "".join(lines))
    done = shell(host, form.format("$RUN sleep 0.1; $RUN sh -c 'read line'; cat"))
    assert done.stdout == "".join(lines[1:])


def test_unread_input_is_left_on_a_socket(user):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"one\ntwo\n")
        user.inside("read line", stdin=theirs)
        assert theirs.recv(100, socket.MSG_DONTWAIT) == b"two\n"


@pytest.mark.parametrize("command, status", [("echo text", 125), ("yes", 141)])
def test_a_full_disk_is_reported(host, command, status):
    done = shell(host, f"$RUN {command} >/dev/full", status=status)
    assert done.stderr == "cordon: cannot write the command's output: No space left on device\n"


def test_input_that_cannot_be_read_is_reported(user):
    done = shell(user, "$RUN cat <.", status=125)
    assert done.stderr == "cordon: cannot read the command's input: Is a directory\n"


def test_a_file_given_as_a_stream_gives_no_other_right(host):
    source = host.write("../in", "input\n")
    log = host.write("../log", "earlier\n")
    host.write("script", "echo new >/dev/stdin; chmod 600 /dev/stdin; echo later >/dev/stdout")

    shell(host, "$RUN sh script <../in >>../log")
    assert (source.read_text(), source.stat().st_mode & 0o777) == ("input\n", 0o644)
    assert log.read_text() == "earlier\nlater\n"

    shell(host, "sh script <../in >>../log")
    assert (source.read_text(), source.stat().st_mode & 0o777) == ("new\n", 0o600)
    assert log.read_text() == "later\n"


def test_what_others_write_to_the_same_pipe_cannot_be_read(host):
    host.write("script", "dd if=/proc/self/fd/3 iflag=nonblock status=none 3>&1 >&2")
    pipeline = "(echo canary; {} sh script; touch ../done) | until rm ../done; do sleep 0.05; done"
    assert "canary" not in shell(host, pipeline.format("$RUN")).stderr
    assert "canary" in shell(host, pipeline.format("")).stderr
