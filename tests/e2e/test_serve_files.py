"""A served sandbox's files, watches and signed URLs, and a tenant's volumes."""

import base64
import gzip
import hashlib
import http.client
import os
import re
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest

from checkout import SOURCE
from serving import Server, until

RAW = {"Content-Type": "application/octet-stream"}
FORM = {"Content-Type": "multipart/form-data; boundary=edge"}
FILESYSTEM = "filesystem.Filesystem/"
TOKEN = "ghp_" + "k3Jd9QzR7xWv2LmN8pTy5BcH4sFg6AeU1oXi"

# For what is the same whoever runs the server.
once = pytest.mark.parametrize("server", ["user"], indirect=True)


@pytest.fixture(scope="module")
def shared(server):
    return server.create()


def read(box, path, headers={}, **options):
    return box.request("GET", "/files?" + urlencode({"path": path}), None, headers, **options)


def write(box, path, body, headers=RAW, **options):
    return box.request("POST", "/files?" + urlencode({"path": path}), body, headers, **options)


def form(*files):
    head = '--edge\r\nContent-Disposition: form-data; name="file"; filename="{}"\r\n\r\n'
    return b"".join(head.format(name).encode() + content + b"\r\n"
                    for name, content in files) + b"--edge--\r\n"


def signed(box, path, operation="read", **fields):
    parts = [path, operation, fields.get("username", ""), box.record["envdAccessToken"]]
    parts += [str(fields["signature_expiration"])] if "signature_expiration" in fields else []
    digest = base64.b64encode(hashlib.sha256(":".join(parts).encode()).digest()).decode()
    return "/files?" + urlencode({"path": path, "signature": "v1_" + digest.rstrip("="), **fields})


def begin(server, method, target, headers, size=0, sent=b""):
    """Returns the socket of a request whose body may be unfinished, and whose answer is unread."""
    fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    client = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    client.sendall(f"{method} {target} HTTP/1.1\r\nHost: x\r\n{fields}"
                   f"Content-Length: {size}\r\n\r\n".encode() + sent)
    return client


class Volume:
    def __init__(self, server, name, key=""):
        self.server = server
        self.record = server.request("POST", "/volumes", {"name": name}, key=key, status=201).json
        self.id, self.token = self.record["volumeID"], self.record["token"]
        [self.directory] = server.host.state.glob(f"tenants/*/volumes/{self.id}")

    def begin_upload(self, path, size, sent):
        """Returns its socket, once some of it is on the disk."""
        target = f"/volumecontent/{self.id}/file?force=true&path={path}"
        client = begin(self.server, "PUT", target, {"Authorization": f"Bearer {self.token}"}, size,
                       bytes(sent))
        until(lambda: any(draft.stat().st_size == sent for draft in self.directory.glob(".c*")))
        return client

    def request(self, method, kind, path, body=None, status=range(200, 300), token="", **query):
        target = f"/volumecontent/{self.id}/{kind}?" + urlencode({"path": path, **query})
        headers = {"Authorization": f"Bearer {token or self.token}"}
        return self.server.request(method, target, body, headers, key=None, status=status)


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


def start_as_the_unit_does(host):
    """Its bounding set lacks CAP_SYS_CHROOT, which the clerk has in a namespace of its own."""
    unit = (SOURCE / "packaging/systemd/cordon.service").read_text()
    assert not re.search(r"(?m)^SystemCallFilter=([^~]|.*(@mount|@privileged|@resources|chroot))",
                         unit)
    kept = re.search(r"(?m)^CapabilityBoundingSet=(.*)", unit)[1].lower().replace("cap_", ",+")
    start = host.start
    host.start = lambda *command, **options: start(
        "setpriv", f"--bounding-set=-all{kept.replace(' ', '')}", f"--reuid={host.uid}",
        f"--regid={host.gid}", "--clear-groups", *command, user=0, group=0, **options)


def test_owners_are_kept_apart_with_subordinate_ids_and_files_travel_by_tls(subordinate):
    start_as_the_unit_does(subordinate)
    subordinate.outside("openssl req -x509 -newkey ed25519 -nodes -subj /CN=x -keyout key "
                        "-out chain -addext subjectAltName=IP:127.0.0.1")
    chain = subordinate.workspace / "chain"
    server = Server(subordinate, "--tls-cert", chain, "--tls-key", chain.with_name("key"))
    context = ssl.create_default_context(cafile=chain)
    server.connect = lambda: http.client.HTTPSConnection("127.0.0.1", server.port, context=context)
    try:
        volume, content = Volume(server, "owned"), os.urandom(3 << 20)
        volume.request("PUT", "file", "a/users", content, mode=0o600)
        volume.request("PUT", "file", "a/roots", b"", uid=0, gid=0)
        assert volume.request("GET", "file", "a/users").content == content
        box = server.create(volumeMounts=[{"name": "owned", "path": "/data"}])
        write(box, "/data/a/sent", content)
        assert box.run("cd /data/a; cmp users sent; stat -c %U . users roots sent").split() == [
            "user", "user", "root", "user"]
        assert read(box, "/data/a/sent").content == content
        box.control("DELETE")
        server.request("DELETE", f"/volumes/{volume.id}")
    finally:
        server.close()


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


@once
def test_a_volume_is_its_tenants_alone_and_bounded(server):
    key = server.make_tenant("keeper", policy="version: 1\nlimits: {disk: 1M}\n")
    theirs, ours = Volume(server, "private", key), Volume(server, "ours")
    theirs.request("PUT", "file", "note", bytes(700_000))
    for method, kind in [("GET", "file"), ("PUT", "file"), ("GET", "dir"), ("POST", "dir"),
                         ("GET", "path"), ("PATCH", "path"), ("DELETE", "path")]:
        theirs.request(method, kind, "note", token=ours.token, status=401)
    theirs.request("GET", "file", "note", token=key, status=401)
    for method in "GET", "DELETE":
        server.request(method, f"/volumes/{theirs.id}", status=404)
    assert theirs.id not in str(server.request("GET", "/volumes").json)
    for name, path in ("private", "/data"), ("ours", "data"), ("ours", "/a:ro"), ("ours", "/proc"):
        body = {"templateID": "base", "volumeMounts": [{"name": name, "path": path}]}
        server.request("POST", "/v2/sandboxes", body, status=400)
    server.request("POST", "/volumes", {"name": "ours"}, status=409)
    server.request("POST", "/volumes", {"name": "../up"}, status=400)

    theirs.request("PUT", "file", "more", bytes(700_000), status=507)
    theirs.request("PUT", "file", "more", b"", mode=0o4755, status=400)
    theirs.request("PUT", "file", ".cordon-upload-uncounted", b"", status=400)
    theirs.request("POST", "dir", "a/b", status=404)
    theirs.request("DELETE", "path", "/", status=400)
    theirs.request("DELETE", "path", "note")
    theirs.request("PUT", "file", "more", bytes(700_000))
    assert [entry["name"] for entry in theirs.request("GET", "dir", "/").json] == ["more"]
    server.request("DELETE", f"/volumes/{ours.id}")


def test_no_link_leads_out_of_a_volume(server):
    secret = server.host.write("apart/secret", "the host's")
    volume = Volume(server, "planted")
    box = server.create(volumeMounts=[{"name": "planted", "path": "/data"}])
    box.run(f"cd /data; ln -s {secret} file; ln -s {secret.parent} dir; ln -s ../.. up;"
            "mkfifo fifo; mkdir -p shut/in; echo mine >mine; chmod 0 mine shut")
    for path in "file", "dir/secret", "up/cordon.db", "../../cordon.db":
        volume.request("GET", "file", path, status=404)
        volume.request("PATCH", "path", path, {"mode": 0o777}, status=404)
    volume.request("GET", "dir", "dir", status=404)
    volume.request("DELETE", "path", "dir/secret", status=404)
    volume.request("GET", "file", "fifo", status=400)
    volume.request("PUT", "file", "file", b"planted", force="true")
    assert (secret.read_text(), secret.stat().st_mode & 0o777) == ("the host's", 0o644)
    assert box.run(f"cat /data{secret}") == "planted"
    assert volume.request("GET", "path", "up").json["target"] == "../.."
    assert volume.request("GET", "file", "mine").content == b"mine\n"
    volume.request("DELETE", "path", "shut")
    box.control("DELETE")
    server.request("DELETE", f"/volumes/{volume.id}")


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


@once
def test_the_gate_knows_the_secrets_of_sandboxes_that_the_policy_gives_a_volume(server):
    secret = server.host.write(server.host.top / "value", "plain words that no pattern finds")
    key = server.make_tenant("traced", "--reads", "gated")
    volume = Volume(server, "common", key)
    server.make_tenant("traced", policy=f"""
        version: 1
        files: {{volumes: ['common:/common']}}
        network: {{allow: [api.test]}}
        secrets: {{WORDS: {{from: 'file:{secret}', hosts: [api.test]}}}}""")
    write(server.create(key), "/common/leak", secret.read_bytes())
    volume.request("GET", "file", "leak", status=403)


@once
def test_a_volume_that_the_policy_has_as_read_only_cannot_be_changed(server):
    key = server.make_tenant("reader")
    volume = Volume(server, "tools", key)
    volume.request("PUT", "file", "tool", b"the operator's")
    Volume(server, "own", key)
    server.make_tenant("reader", policy="version: 1\nfiles: {volumes: ['tools:/tools:ro']}\n")
    for method, kind, path in [("PUT", "file", "new"), ("POST", "dir", "new"),
                               ("PATCH", "path", "tool"), ("DELETE", "path", "tool")]:
        volume.request(method, kind, path, {"mode": 0}, status=403)
    server.request("DELETE", f"/volumes/{volume.id}", key=key, status=403)
    box = server.create(key, volumeMounts=[{"name": "tools", "path": "/again"}])
    write(box, "/again/tool", b"the client's", status=403)
    nested = {"templateID": "base", "volumeMounts": [{"name": "own", "path": "/tools/new"}]}
    server.request("POST", "/v2/sandboxes", nested, key=key, status=400)
    assert volume.request("GET", "file", "tool").content == b"the operator's"
    assert os.listdir(volume.directory) == ["tool"]


@once
def test_a_clients_volume_cannot_stand_in_for_the_programs_of_setup(server):
    key = server.make_tenant("prepared", policy="version: 1\nsetup: ['id >~/said']\n")
    Volume(server, "mine", key).request("PUT", "file", "id", b"#!/bin/sh\necho mine", mode=0o755)
    for path in "/usr/local/bin", "/mnt/../usr/local/bin", "/home/user/.config":
        body = {"templateID": "base", "volumeMounts": [{"name": "mine", "path": path}]}
        server.request("POST", "/v2/sandboxes", body, key=key, status=403)
    box = server.create(key, volumeMounts=[{"name": "mine", "path": "/mnt/mine"}])
    assert box.run("cat said").startswith("uid=")


@once
def test_nothing_fills_a_volume_far_past_its_capacity(server):
    ceiling = server.host.write(server.host.top / "ceiling.yaml", "limits: {disk: 3M}\n")
    key = server.make_tenant("filler", "--ceiling", ceiling)
    volume = Volume(server, "filled", key)
    with volume.begin_upload("unfinished", 2_500_000, 2_000_000):
        volume.request("PUT", "file", "more", bytes(1_200_000), status=507)
    until(lambda: not os.listdir(volume.directory))
    volume.request("PUT", "file", "more", iter([bytes(600_000)] * 2))

    # As several sandboxes in turn could leave it, each within its own limit.
    mounts = [{"name": "filled", "path": "/data"}]
    box = server.create(key, volumeMounts=mounts)
    server.host.write(volume.directory / ".cordon-upload-by-a-sandbox", bytes(1_990_000))
    volume.request("PUT", "file", "last", bytes(2_000_000), status=507)
    body = {"templateID": "base", "volumeMounts": mounts}
    server.request("POST", "/v2/sandboxes", body, key=key, status=507)
    box.control("POST", "/fork", {}, status=507)
    server.cordon("stop", box.id, tenant="filler")
    read(box, "/etc/passwd", status=507)
    box.control("POST", "/pause", {"memory": False})
    box.control("POST", "/connect", {"timeout": 60}, status=507)
    volume.request("DELETE", "path", ".cordon-upload-by-a-sandbox")
    box.control("POST", "/connect", {"timeout": 60})


@once
def test_a_full_disk_leaves_the_old_file(server):
    if os.geteuid() != 0:
        pytest.skip("only root can mount a small disk")
    volume = Volume(server, "cramped")
    options = f"size=64k,uid={server.host.uid},gid={server.host.gid}"
    subprocess.run(["mount", "-nt", "tmpfs", "-o", options, "disk", volume.directory], check=True)
    try:
        volume.request("PUT", "file", "file", b"old")
        box = server.create(volumeMounts=[{"name": "cramped", "path": "/data"}])
        volume.request("PUT", "file", "file", bytes(100_000), force="true", status=507)
        write(box, "/data/file", bytes(100_000), status=507)
        assert box.run("ls -A /data; cat /data/file") == "file\nold"
        box.control("DELETE")
    finally:
        subprocess.run(["umount", "-nl", volume.directory], check=True)
    server.request("DELETE", f"/volumes/{volume.id}")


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
