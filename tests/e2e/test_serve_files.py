"""A served sandbox's files: transfers, signed URLs, watches and gated reads."""

import gzip
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from served_files import FORM, RAW, Volume, begin, form, once, read, signed, write
from serving import until

FILESYSTEM = "filesystem.Filesystem/"
TOKEN = "ghp_" + "k3Jd9QzR7xWv2LmN8pTy5BcH4sFg6AeU1oXi"


@pytest.fixture(scope="module")
def shared(server):
    return server.create()


def test_the_sdk_works_with_files_watches_and_volumes(server):
    server.script("""
        const volume = await sdk.Volume.create("kept");
        await volume.makeDir("/a/b", {force: true, mode: 0o750});
        const entry = await volume.writeFile("/a/b/note", "from outside");
        assert.deepEqual([entry.path, entry.type, entry.size], ["/a/b/note", "file", 12]);
        await assert.rejects(volume.writeFile("/a/b/note", "again"), /exists/);
        const box = await Sandbox.create({volumeMounts: {"/mnt/kept": volume}}), {files} = box;
        const run = async line => (await box.commands.run(line)).stdout;
        assert.equal(await run("cd /mnt/kept; echo ' in' >>a/b/note; echo new >own; cat a/b/note"),
                     "from outside in\\n");
        assert.equal(await (await sdk.Volume.connect(volume.volumeId)).readFile("own"), "new\\n");
        assert.deepEqual((await volume.list("/", {depth: 2})).map(one => [one.path, one.mode]),
                         [["/a", 0o755], ["/a/b", 0o750], ["/own", 0o644]]);
        assert.equal((await volume.updateMetadata("own", {mode: 0o600})).mode, 0o600);
        await volume.remove("/a");
        assert.equal(await volume.exists("/a/b"), false);
        await assert.rejects(sdk.Volume.destroy(volume.volumeId), /in use/);

        const odd = 'deep/ä "q" + %.txt', metadata = {Author: "me"};
        assert.equal((await files.write(odd, "text", {metadata})).path, `/home/user/${odd}`);
        const info = await files.getInfo(`~/${odd}`);
        assert.deepEqual([info.size, info.permissions, info.owner, info.group, info.metadata],
                         [4, "-rw-r--r--", "user", "user", {author: "me"}]);
        assert.ok(Math.abs(info.modifiedTime - Date.now()) < 600_000);
        await files.write([{path: odd, data: ""}, {path: "/tmp/two", data: "2"}]);
        assert.deepEqual([await files.read(odd), (await files.getInfo(odd)).metadata],
                         ["", undefined]);
        const bytes = require("crypto").randomBytes(3 << 20);
        for (const options of [{}, {useOctetStream: true}, {gzip: true}]) {
            await files.write("large", new Blob([bytes]), options);
            assert.ok(bytes.equals(await files.read("large", {format: "bytes"})));
            await files.remove("large");
        }

        assert.deepEqual([await files.makeDir("/workspace"), await files.makeDir("/workspace")],
                         [true, false]);
        await run("cd /workspace; mkdir -p b/c/d; touch a; ln -s b link; ln -s none broken");
        assert.deepEqual((await files.list("/workspace", {depth: 2})).map(
            one => `${one.path.slice(11)} ${one.type} ${one.symlinkTarget ?? ""}`.trim()),
            ["a file", "b dir", "b/c dir", "broken symlink none", "link dir /workspace/b"]);
        assert.equal((await files.rename("/tmp/two", "new/place")).path, "/home/user/new/place");
        assert.deepEqual([await files.exists("/tmp/two"), await files.read("new/place")],
                         [false, "2"]);
        await files.rename("new", "/mnt/kept/moved");
        assert.deepEqual([await files.exists("new"), await volume.readFile("moved/place")],
                         [false, "2"]);
        await files.remove("/workspace/link");
        await files.remove("/workspace/never");
        assert.equal(await files.exists("/workspace/b/c/d"), true);
        await assert.rejects(files.read("never"), sdk.FileNotFoundError);
        await assert.rejects(files.rename("never", "x"), sdk.FileNotFoundError);
        await assert.rejects(files.list("/workspace/a"), sdk.InvalidArgumentError);
        await assert.rejects(files.makeDir("/workspace/a"), sdk.InvalidArgumentError);
        await assert.rejects(files.read("x", {user: "nemo"}), sdk.AuthenticationError);
        assert.equal((await files.write("own", "", {user: "root"})).path, "/root/own");

        const body = new FormData();
        body.append("file", new Blob(["by URL"]), "ignored");
        const url = await box.uploadUrl("a b", {useSignatureExpiration: 600});
        await fetch(url, {method: "POST", body});
        assert.equal(await (await fetch(await box.downloadUrl("a b"))).text(), "by URL");

        const seen = [];
        let finish, end;
        const finished = new Promise(r => finish = r), ended = new Promise(r => end = r);
        await files.watchDir("/workspace", event => {
            seen.push([event.type, event.name, event.entry?.size]);
            if (event.type == "write") finish();
        }, {recursive: true, includeEntry: true, onExit: end});
        await files.write("/workspace/b/c/file", "abc");
        await finished;
        assert.deepEqual(seen, [["create", "b/c/file", 3], ["write", "b/c/file", 3]]);
        await box.kill();
        assert.match((await ended).message, /killed/);
        assert.deepEqual(await sdk.Volume.list(), [{volumeId: volume.volumeId, name: "kept"}]);
        assert.deepEqual([await sdk.Volume.destroy(volume.volumeId),
                          await sdk.Volume.destroy(volume.volumeId)], [true, false]);
    """)


@once
def test_a_polled_watcher_keeps_events_between_connections(server, shared):
    shared.run("mkdir -p watched/old")
    watcher = shared.rpc(FILESYSTEM + "CreateWatcher", {"path": "watched", "recursive": True})

    def events():
        found = shared.rpc(FILESYSTEM + "GetWatcherEvents", watcher)["events"]
        return [f"{event['type'].removeprefix('EVENT_TYPE_')} {event['name']}" for event in found]

    shared.run("cd watched; echo >old/a; chmod 600 old/a; mv old new")
    first = events()
    assert first[:3] + first[-2:] == ["CREATE old/a", "WRITE old/a", "CHMOD old/a", "RENAME old",
                                      "CREATE new"]
    write(shared, "watched/new/a", b"more")
    shared.run("rm watched/new/a")
    assert events() == ["WRITE new/a", "REMOVE new/a"]
    assert events() == []
    assert shared.rpc("process.Process/List", {}) == {"processes": []}
    shared.rpc(FILESYSTEM + "RemoveWatcher", {"watcherId": watcher["watcherId"] + "0"}, status=404)
    shared.rpc(FILESYSTEM + "RemoveWatcher", watcher)
    shared.rpc(FILESYSTEM + "GetWatcherEvents", watcher, status=404)
    shared.rpc(FILESYSTEM + "CreateWatcher", {"path": "absent"}, status=404)
    shared.rpc(FILESYSTEM + "CreateWatcher", {"path": "/etc/passwd"}, status=400)


def test_a_path_means_only_what_it_means_inside_the_sandbox(server, shared):
    secret = server.host.write("secret", "the host's")
    shared.run(f"ln -s {secret} link; mkfifo fifo; echo old >real; chmod 755 real; ln -s real way")
    for path in str(secret), "link", f"../../../..{secret}", f"/proc/self/root{secret}":
        read(shared, path, status=404)
    write(shared, "link", b"the sandbox's", status=None)
    assert secret.read_text() == "the host's"
    write(shared, "/usr/bin/planted", b"x", status=403)
    for path in "fifo", "/dev/zero", "/tmp", "x" * 5000:
        read(shared, path, status=400)
        write(shared, path, b"x", status=400)
    write(shared, "way", b"new")
    assert shared.run("readlink way; stat -c '%a %U' real; cat real") == "real\n755 user\nnew"
    shared.run("ln -s . here")
    write(shared, "here/way", b"newer")
    assert shared.run("readlink way; cat real") == "real\nnewer"
    assert b"Name:" in read(shared, "/proc/self/status").content


def test_files_are_listed_and_removed_beside_a_grant(server):
    """Under root, the filter of such a sandbox refuses openat2."""
    granted = server.host.mkdir("granted")
    policy = f"version: 1\nfiles: {{write: [{granted}]}}\n"
    box = server.create(server.make_tenant("granted", policy=policy))
    write(box, "tree/a/b", b"")
    assert len(box.rpc(FILESYSTEM + "ListDir", {"path": "tree", "depth": 9})["entries"]) == 2
    box.run("ln -s b tree/a/link")
    write(box, "tree/a/link", b"")
    entry = box.rpc(FILESYSTEM + "Stat", {"path": "tree/a/link"})["entry"]
    assert entry["symlinkTarget"] == "/home/user/tree/a/b"
    box.rpc(FILESYSTEM + "Remove", {"path": "tree"})
    box.rpc(FILESYSTEM + "Stat", {"path": "tree"}, status=404)


@once
def test_a_range_is_served(server, shared):
    content = os.urandom(3 << 20)
    write(shared, "ranged", content)
    for wanted, piece in ("5-9", content[5:10]), ("70000-", content[70000:]), ("-3", content[-3:]):
        assert read(shared, "ranged", {"Range": f"bytes={wanted}"}, status=206).content == piece
    refusal = read(shared, "ranged", {"Range": f"bytes={len(content)}-"}, status=416)
    assert refusal.headers["Content-Range"] == f"bytes */{len(content)}"
    assert read(shared, "ranged", {"Range": "bytes=0-1,4-5"}, status=200).content == content
    shared.request("HEAD", "/files?path=ranged", None, {"Range": "bytes=5-9"}, status=200)
    write(shared, "ranged", b"")
    read(shared, "ranged", {"Range": "bytes=-3"}, status=200)


@once
def test_a_download_heeds_its_conditions(server, shared):
    shared.run("echo text > dated; touch -d '2001-02-03 04:05:06.7 UTC' dated")
    then, before = "Sat, 03 Feb 2001 04:05:06 GMT", "Sat, 03 Feb 2001 04:05:05 GMT"
    for headers, status in [
        ({"If-Match": "*", "If-Unmodified-Since": before}, 200),
        ({"If-Match": '"a,*,b"', "Range": "bytes=99-"}, 412),
        ({"If-Unmodified-Since": then, "Range": "bytes=1-"}, 206),
        ({"If-Unmodified-Since": before}, 412),
        ({"If-Unmodified-Since": "Saturday, 03-Feb-01 04:05:05 GMT"}, 412),
        ({"If-Unmodified-Since": "Sat Feb  3 04:05:05 2001"}, 412),
        ({"If-Unmodified-Since": f"{before}, {before}"}, 200),
        ({"If-None-Match": "*"}, 304),
        ({"If-None-Match": '"tag"', "If-Modified-Since": then}, 200),
        ({"If-Modified-Since": before}, 200),
    ]:
        read(shared, "dated", headers, status=status)
    unchanged = read(shared, "dated", {"If-Modified-Since": then}, status=304)
    assert "Content-Length" not in unchanged.headers
    read(shared, "absent", {"If-Match": "*"}, status=404)


@once
def test_an_upload_heeds_its_conditions(server, shared):
    write(shared, "wanted/file", b"", RAW | {"If-Match": "*"}, status=412)
    assert shared.run("test -e wanted || echo none") == "none\n"
    write(shared, "wanted/file", b"first", RAW | {"If-None-Match": "*"})
    for name, value in [("If-None-Match", "*"), ("If-Match", '"tag"'),
                        ("If-Unmodified-Since", "Sat, 03 Feb 2001 04:05:06 GMT")]:
        write(shared, "wanted/file", form(("x", b"lost")), FORM | {name: value}, status=412)
    assert read(shared, "wanted/file").content == b"first"
    write(shared, "wanted/file", b"second", RAW | {"If-Match": "*"})

    volume = Volume(server, "conditional")
    target = f"/volumecontent/{volume.id}/file?force=true&path=raced"
    headers = {"Authorization": f"Bearer {volume.token}"}
    with begin(server, "PUT", target, headers | {"If-None-Match": "*"}, 2, b"a") as client:
        until(lambda: any(volume.directory.glob(".c*")))
        volume.request("PUT", "file", "raced", b"winner")
        client.sendall(b"b")
        assert client.recv(12) == b"HTTP/1.1 412"
    server.request("PUT", target, b"r", headers | {"Content-Range": "bytes 5-5/6"}, status=400)
    assert volume.request("GET", "file", "raced").content == b"winner"
    server.request("DELETE", f"/volumes/{volume.id}")


@once
def test_a_part_that_is_only_a_head_is_an_empty_file(server, shared):
    body = form(("bare", b""), ("next", b"text")).replace(b"\r\n" * 3, b"\r\n" * 2)
    shared.request("POST", "/files", body, FORM)
    assert [read(shared, name).content for name in ("bare", "next")] == [b"", b"text"]


@once
def test_a_parts_head_may_be_folded_and_name_a_plain_encoding(server, shared):
    body = form(("folded", b"text")).replace(b"; ", b";\r\n\t").replace(b"=", b" =\r\n ")
    body = body.replace(b"\r\nC", b"\r\nContent-Transfer-Encoding: binary\r\nC")
    shared.request("POST", "/files", body, FORM)
    assert read(shared, "folded").content == b"text"
    assert write(shared, "x", b"", RAW | {"Content-Encoding": "br"},
                 status=415).headers["Accept-Encoding"] == "gzip"


@once
def test_a_stopped_clerk_holds_no_connection_whose_client_has_hung_up(server, box):
    with begin(server, "POST", "/files?path=held", box.headers | RAW, 2, b"a") as client:
        find = "grep -lzx 'hel[d]' /proc/[0-9]*/cmdline 2>/dev/null | cut -d/ -f3"
        clerk = until(lambda: box.run(find, user="root"))
        box.run(f"kill -STOP {clerk}", user="root")
        client.sendall(b"b")
        client.shutdown(socket.SHUT_WR)
        assert client.recv(12) == b"HTTP/1.1 500"


def test_an_upload_that_is_cut_off_or_malformed_leaves_the_old_file(server, shared):
    write(shared, "cut/file", b"old")
    with begin(server, "POST", "/files?path=cut/file", shared.headers | RAW, 9_000_000,
               bytes(1 << 20)) as client:
        client.shutdown(socket.SHUT_WR)
        assert client.recv(12) == b"HTTP/1.1 400"
    packed = RAW | {"Content-Encoding": "gzip"}
    for body, headers, status in [
        (gzip.compress(b"new")[:-2], packed, 400),
        (b"no gzip", packed, 400),
        (form(("x", b"new"))[:-9], FORM, 400),
        (form(("x", b"bmV3")).replace(b"\r\nC", b"\r\nContent-Transfer-Encoding: base64\r\nC"),
         FORM, 400),
        (b"--edge\r\n\r\nnameless\r\n" + form(("x", b"new")), FORM, 400),
        (b"--edge--", FORM, 400),
        (b"new", {"Content-Type": "multipart/form-data"}, 400),
        (b"new", RAW | {"X-Metadata-a": "x" * 4096}, 400),
        (b"new", RAW | {"Content-Encoding": "br"}, 415),
        (b"new", {"Content-Type": "text/plain"}, 415),
    ]:
        write(shared, "cut/file", body, headers, status=status)
    assert read(shared, "cut/file").content == b"old"
    until(lambda: shared.run("ls -A cut") == "file\n")


@once
def test_a_signature_holds_for_one_path_operation_and_time(server, shared):
    write(shared, "signed", b"text")

    def fetch(target, status, method="GET"):
        return server.request(method, target, b"", RAW, key=None, status=status)

    target = signed(shared, "signed")
    assert fetch(target, 200).headers["Content-Disposition"].startswith("attachment")
    fetch(target, 401, "POST")
    fetch(target.replace("path=signed", "path=other"), 401)
    fetch(target + "&username=root", 401)
    fetch(target + "&signature_expiration=99999999999", 401)
    fetch("/files?path=signed", 401)
    read(shared, "signed", {"X-Access-Token": "wrong"}, status=401)
    assert fetch(signed(shared, "signed", signature_expiration=1), 401).json == {
        "code": 401, "message": "signature is already expired"}


@once
def test_transfers_are_limited_and_logged_and_end_with_their_key(server):
    key = server.make_tenant("small", "--largest-file", "1K", "--volumes", "1")
    box, volume = server.create(key), Volume(server, "only", key)
    write(box, "fits", bytes(1024))
    write(box, "fits", bytes(1025), status=413)
    write(box, "fits", iter([bytes(600)] * 2), status=413)
    bomb = gzip.compress(bytes(1 << 20))
    write(box, "fits", bomb, RAW | {"Content-Encoding": "gzip"}, status=413)
    volume.request("PUT", "file", "large", bytes(1025), status=413)
    box.run("head -c 1025 /dev/zero >large")
    read(box, "large", {"Range": "bytes=0-1"}, status=413)
    assert read(box, "fits").content == bytes(1024)
    volume.request("PUT", "file", "note", b"abc")
    logged = [(record["action"], record["target"], record["detail"])
              for record in server.records("audit", tenant="small")
              if record["action"].startswith("file.")]
    assert logged == [("file.write", "/home/user/fits", {"size": 1024}),
                      ("file.read", "/home/user/fits", {"size": 1024}),
                      ("file.write", "/note", {"size": 3, "volume": "only"})]
    server.request("POST", "/volumes", {"name": "second"}, key=key, status=429)

    server.host.cordon("key", "revoke", volume.token.split(".")[0])
    volume.request("GET", "file", "note", status=401)
    server.request("GET", signed(box, "fits"), key=None, status=401)
    fresh = server.request("GET", f"/volumes/{volume.id}", key=server.make_key("small")).json
    assert volume.request("GET", "file", "note", token=fresh["token"]).content == b"abc"


def test_gated_reads_pass_the_export_gate(server):
    key = server.make_tenant("gated", "--reads", "gated")
    box, volume = server.create(key), Volume(server, "out", key)
    write(box, "plain", b"0123456789")
    write(box, "leak", f"harmless\ntoken = {TOKEN}\n".encode())
    volume.request("PUT", "file", "leak", TOKEN.encode())
    assert read(box, "plain", {"Range": "bytes=2-4"}).content == b"234"
    for refusal in (read(box, "leak", {"Range": "bytes=0-3"}, status=403),
                    server.request("GET", signed(box, "leak"), key=None, status=403),
                    volume.request("GET", "file", "leak", status=403)):
        assert "github" in refusal.json["message"] and TOKEN[4:12] not in refusal.json["message"]
    records = server.records("audit", tenant="gated")
    assert [record["action"] for record in records].count("export") == 4
    assert [record["action"] for record in records].count("file.read") == 1

    rule = "{tool: export, match: {to: api}, then: ask}"
    server.make_tenant("gated", policy=f"version: 1\ngate: [{rule}]\n")
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(read, box, "plain")
        [question] = until(lambda: server.records("approvals", tenant="gated"))
        write(box, "plain", TOKEN.encode())
        server.cordon("approve", question["id"], tenant="gated")
        assert reading.result().content == b"0123456789"


def test_killing_the_server_keeps_what_it_acknowledged_and_no_half_of_an_upload(server, shared):
    volume = Volume(server, "struck")
    volume.request("PUT", "file", "file", b"old")
    write(shared, "struck/file", b"old")
    with begin(server, "POST", "/files?path=struck/file", shared.headers | RAW, 9000, b"new"):
        until(lambda: "struck/" in shared.run("ls -l /proc/*/fd", user="root", status=None))
        with volume.begin_upload("file", 9000, 5000):
            server.kill()
    server.start()
    until(lambda: os.listdir(volume.directory) == ["file"])
    assert volume.request("GET", "file", "file").content == b"old"
    assert shared.run("ls -A struck; cat struck/file") == "file\nold"
    server.request("DELETE", f"/volumes/{volume.id}")


@once
def test_a_watcher_that_falls_behind_says_so_and_a_long_answer_is_whole(server, shared):
    shared.run("mkdir /tmp/busy")
    watcher = shared.rpc(FILESYSTEM + "CreateWatcher", {"path": "/tmp/busy"})

    def change(times):
        shared.run(f"cd /tmp/busy; a=$(printf %0250d 1) b=$(printf %0250d 2); : >$a >$b; "
                   f"for i in $(seq {times}); do echo; echo >&3; done >>$a 3>>$b")

    change(1000)
    assert len(shared.rpc(FILESYSTEM + "GetWatcherEvents", watcher)["events"]) >= 2000
    change(10_000)
    refusal = shared.rpc(FILESYSTEM + "GetWatcherEvents", watcher, status=429)
    assert refusal["code"] == "resource_exhausted"


@once
def test_a_tenant_has_few_large_copies_at_the_gate(server):
    rule = "{tool: export, match: {to: api}, then: ask}"
    key = server.make_tenant("copier", "--reads", "gated", policy=f"version: 1\ngate: [{rule}]\n")
    volume = Volume(server, "copied", key)
    volume.request("PUT", "file", "large", bytes(1_100_000))
    volume.request("PUT", "file", "small", b"")

    def ask(path):
        return pool.submit(volume.request, "GET", "file", path, status=403)

    def questions():
        return server.records("approvals", tenant="copier")

    def copies():
        return len(list(server.host.state.glob("tenants/copier/*/*/files/large")))

    with ThreadPoolExecutor(10) as pool:
        readings = [ask("large") for _ in range(9)]
        until(lambda: copies() >= 8)
        readings.append(ask("small"))
        until(lambda: "small" in str(questions()))
        held = copies()
        while not all(reading.done() for reading in readings):
            for question in questions():
                server.cordon("deny", question["id"], tenant="copier", status=None)
    assert held == 8 and all(reading.result() for reading in readings)
