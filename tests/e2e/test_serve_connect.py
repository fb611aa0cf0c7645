"""What the Connect protocol and protobuf's JSON mapping allow, beyond what E2B's clients send."""

import base64
import gzip
import struct

import pytest

from serving import Stream, output_of

PROCESS, FILESYSTEM = "process.Process/", "filesystem.Filesystem/"


@pytest.fixture(scope="module")
def shared(user_server):
    return user_server.create()


def begin(box, script, **fields):
    stream = box.start(script, **fields)
    return stream, next(stream)["event"]["start"]["pid"]


def test_input_comes_in_either_alphabet_with_or_without_padding(shared):
    stream, pid = begin(shared, "cat")
    pieces = [b"", b"\xfb", b"\xfb\xff", b"\xfb\xff\xbf"]
    for encode in base64.b64encode, base64.urlsafe_b64encode:
        for text in (encode(piece).decode() for piece in pieces):
            for form in text, text.rstrip("="):
                shared.rpc(PROCESS + "SendInput", {"process": {"pid": pid, "tag": None},
                                                   "input": {"stdin": form, "pty": None}})
    for wrong in [{"stdin": text} for text in ("a", "aQ=", "aQ===", "=", "aQ==aQ==", "a Q", 1)] + [
            {"stdin": "aQ", "pty": "aQ"}, {"stdin": None}, None, "aQ"]:
        shared.rpc(PROCESS + "SendInput", {"process": {"pid": pid}, "input": wrong}, status=400)
    shared.rpc(PROCESS + "CloseStdin", {"process": {"pid": pid}})
    assert output_of(one["event"] for one in stream) == 2 * b"".join(2 * piece for piece in pieces)


def test_a_number_may_be_quoted_or_have_an_exponent(shared):
    stream, pid = begin(shared, "stty size", pty={"size": {"cols": "1e2", "rows": 31.0}})
    assert output_of(one["event"] for one in stream) == b"31 100\r\n"

    shared.run("mkdir -p deep/a/b/c")
    for depth, count in ("2", 2), (2.0, 2), ("0.2e1", 2), (None, 1), (2**32 - 1, 3):
        found = shared.rpc(FILESYSTEM + "ListDir", {"path": "deep", "depth": depth})
        assert len(found["entries"]) == count
    for depth in "", " 2", "2 ", "+2", "02", "0x2", "1e999", "null", 1.5, -1, 2**32, True, [2]:
        shared.rpc(FILESYSTEM + "ListDir", {"path": "deep", "depth": depth}, status=400)


@pytest.mark.parametrize("signal, ending", [(9, "killed"), (15, "terminated")])
def test_a_signal_may_be_given_by_its_number(shared, signal, ending):
    stream, pid = begin(shared, "exec sleep 100", tag="sleeper")
    shared.rpc(PROCESS + "SendSignal",
               {"process": {"pid": pid, "tag": "sleeper"}, "signal": signal}, status=400)
    shared.rpc(PROCESS + "SendSignal", {"process": {"pid": str(pid)}, "signal": signal})
    *_, last = stream
    assert last["event"]["end"]["error"] == f"signal: {ending}"


def test_a_field_may_have_its_name_in_the_proto_file(shared):
    shared.run("mkdir watched")
    made = shared.rpc(FILESYSTEM + "CreateWatcher", {"path": "watched", "include_entry": True})
    watcher = {"watcher_id": made["watcherId"]}
    shared.run("mkdir watched/new")
    [event] = shared.rpc(FILESYSTEM + "GetWatcherEvents", watcher)["events"]
    assert event["entry"]["name"] == "new"
    shared.rpc(FILESYSTEM + "RemoveWatcher", made | watcher, status=400)
    shared.rpc(FILESYSTEM + "RemoveWatcher", watcher)


def test_a_timeout_that_cannot_be_read_is_not_taken_for_none(shared):
    for timeout in "soon", "-1", "1.5", "1" * 11:
        stream = shared.start("true", {"Connect-Timeout-Ms": timeout})
        assert list(stream) == []
        assert stream.last["error"]["code"] == "invalid_argument"
    *_, last = shared.start("true", {"Connect-Timeout-Ms": "9" * 10})
    assert last["event"]["end"]["exitCode"] == 0


def test_compression_and_unknown_methods_are_unimplemented(shared):
    packed = gzip.compress(b"{}")
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    answer = shared.rpc(PROCESS + "List", packed, headers=headers, status=501)
    assert answer["code"] == "unimplemented" and "identity" in answer["message"]
    shared.rpc(PROCESS + "List", {}, headers={"Content-Encoding": "identity"})

    connection = shared.server.connect()
    headers = {"Content-Type": "application/connect+json", "Connect-Content-Encoding": "gzip"}
    connection.request("POST", f"/{PROCESS}Start", struct.pack(">BI", 1, len(packed)) + packed,
                       shared.headers | headers)
    for stream in Stream(connection), shared.stream(PROCESS + "StreamInput", {}):
        assert list(stream) == []
        assert stream.last["error"]["code"] == "unimplemented"

    answer = shared.rpc(PROCESS + "Other", {}, headers={"Connect-Protocol-Version": "1"},
                        status=501)
    assert answer["code"] == "unimplemented"
