"""Exports to a real S3 server and back. botocore is the witness, and a proxy makes the faults."""

import base64
import hashlib
import json
import re
import secrets
import signal

import botocore.auth
import botocore.awsrequest
import botocore.credentials
import pytest

from buckets import PORT, PROXY, REGION, SECRET_KEYS, SERVER, keys_of
from buckets import cut, error, forward, lose_answer, reply, send_half, stall
from console import Console
from findings import TOKEN
from host import PATIENCE, open_host
from serving import until
from shipping import DESCRIBE, FURNISH, Client, resume, shelve, snapshot
from workers import ENVIRONMENT, FleetServer

MIB = 1024 * 1024
SMALL = b"a result\n"

# Three parts, no two alike, and nothing that the gate could take for a secret.
LARGE = b"".join((b"block %d" % number).ljust(4095) + b"\n" for number in range(17 * 256))

BEGIN = r"^POST .*\?uploads"
JOIN = r"^POST .*\?uploadId"
LIST = r"^GET .*uploads="


class Task:
    """A sandbox that has made files, and a person who exports them."""

    def __init__(self, host, bucket, proxy):
        self.host = host
        self.destination = f"{bucket.url}/out"
        self.id = None
        self.names = []
        host.env.update(keys_of("owner"), AWS_ENDPOINT_URL=proxy.url)

    def make(self, files):
        source = self.host.mkdir(self.host.top / f"source-{secrets.token_hex(4)}")
        for name, contents in files.items():
            self.host.write(source / name, contents)
        result = self.host.top / "result.json"
        self.host.inside(f"cp -r {source}/. .", "--read", source, "--result", result)
        self.id = json.loads(result.read_text())["id"]
        self.names = list(files)

    def export_command(self):
        return self.host.program, "export", self.id, *self.names, "--to", self.destination, "--json"

    def export(self, **options):
        return self.host.execute(*self.export_command(), **options)

    def get(self, name, *flags, **options):
        return self.host.cordon("artifact", "get", name, *flags, text=False, **options)


@pytest.fixture
def task(user, bucket, s3_proxy):
    return Task(user, bucket, s3_proxy)


@pytest.fixture
def small(task):
    task.make({"result.txt": SMALL})
    return task


@pytest.fixture
def large(task):
    task.make({"result.txt": LARGE})
    return task


def sha256(contents):
    return hashlib.sha256(contents).hexdigest()


def assert_stored(bucket, contents):
    assert sha256(bucket.read("out/result.txt")) == sha256(contents)
    assert bucket.head("out/result.txt")["Metadata"] == {"sha256": sha256(contents)}
    assert bucket.unfinished() == []


def test_file_goes_to_the_bucket_and_comes_back(host, bucket, s3_proxy):
    task = Task(host, bucket, s3_proxy)
    task.make({"result.txt": SMALL})

    done = task.export(env={"AWS_ENDPOINT_URL_S3": f"http://{SERVER}:{PORT}"})

    record = json.loads(done.stdout)
    assert (record["sha256"], record["size"]) == (sha256(SMALL), len(SMALL))
    assert bucket.head("out/result.txt")["ContentType"] == record["type"]
    assert_stored(bucket, SMALL)
    assert "\r" not in done.stderr and "%" not in done.stderr
    assert s3_proxy.requests == []

    assert task.get("result.txt").stdout == SMALL
    assert [request.line for request in s3_proxy.requests] == [f"GET /{bucket.name}/out/result.txt"]


def test_keys_may_hold_any_printable_character(task, bucket):
    names = ["two  words", "a+b", "100%", "%2F", "why?x=1&y", "#1", "größe/結果 🎉", "<'~*\">", "nil"]
    files = {name: f"file {number}\n".encode() for number, name in enumerate(names)} | {"nil": b""}
    task.make(files)
    task.destination += " +é/"

    task.export()

    assert bucket.keys() == sorted(f"out +é/{name}" for name in names)
    for name, contents in files.items():
        assert bucket.read(f"out +é/{name}") == contents
        assert task.get(name).stdout == contents


def test_large_file_goes_in_parts_and_only_once(large, bucket, s3_proxy):
    record = json.loads(large.export().stdout)

    assert_stored(bucket, LARGE)
    assert bucket.head("out/result.txt")["ContentType"] == record["type"]
    hashes = [request.headers["X-Amz-Content-Sha256"] for request in s3_proxy.seen("^PUT")]
    assert hashes == [sha256(LARGE[start:][:8 * MIB]) for start in range(0, len(LARGE), 8 * MIB)]

    large.get("result.txt", "--to", large.host.top / "copy")
    assert sha256((large.host.top / "copy").read_bytes()) == sha256(LARGE)

    s3_proxy.reset()
    large.export()
    assert s3_proxy.seen("^HEAD") and not s3_proxy.seen("^(PUT|POST)")


def test_object_with_other_contents_is_replaced(small, bucket):
    bucket.write("out/result.txt", SMALL.upper())
    small.export()
    assert_stored(bucket, SMALL)


@pytest.mark.parametrize("contents", [SMALL.upper(), SMALL * 2, SMALL[:2]], ids=len)
def test_object_that_was_changed_is_not_handed_out(small, bucket, contents):
    small.export()
    bucket.write("out/result.txt", contents)

    assert small.get("result.txt", status=1).stdout == b""


def test_profile_gives_keys_and_endpoint(small, bucket, s3_proxy):
    host = small.host
    host.env = {name: value for name, value in host.env.items() if not name.startswith("AWS")}
    host.write(host.home / ".aws/credentials", "[work]\naws_access_key_id = owner\n"
               f"aws_secret_access_key = {SECRET_KEYS['owner']}\n")
    host.write(host.home / ".aws/config", f"[profile work]\nendpoint_url = {s3_proxy.url}\n"
               f"[default]\nendpoint_url = {s3_proxy.url}\n"
               f"[profile single]\nendpoint_url = {s3_proxy.url}\nsso_session = company\n")

    for profile, words in ("default", "no credentials"), ("single", "sso_session"):
        refused = small.export(env={"AWS_PROFILE": profile}, status=None)
        assert refused.returncode in (1, 2)
        assert words in refused.stderr and "aws configure export-credentials" in refused.stderr
    assert s3_proxy.requests == []

    small.export(env={"AWS_PROFILE": "work"})
    assert_stored(bucket, SMALL)


@pytest.mark.parametrize(
    "keys, code",
    [
        ({"AWS_SECRET_ACCESS_KEY": SECRET_KEYS["reader"]}, "SignatureDoesNotMatch"),
        (keys_of("reader"), "AccessDenied"),
    ],
    ids=["wrong key", "no right"],
)
def test_refusal_is_shown_and_not_retried(small, bucket, s3_proxy, keys, code):
    shown = small.export(env=keys, status=1).stderr

    assert f"{bucket.url}/out/result.txt" in shown and f"403 {code}" in shown
    assert SECRET_KEYS["reader"] not in shown
    assert len(s3_proxy.seen("^PUT")) == 1
    assert bucket.keys() == []


def test_right_to_write_is_enough(large, bucket, s3_proxy):
    s3_proxy.spoil(LIST, error(403, "AccessDenied"))

    shown = large.export(env=keys_of("writer")).stderr

    assert "cannot clear unfinished uploads" in shown
    assert_stored(bucket, LARGE)


def test_session_token_is_signed_and_never_shown(small, s3_proxy):
    token = secrets.token_urlsafe(300)
    message = f"bad {token} \u009b2J\u202e\n" + "and so on " * 1000
    s3_proxy.spoil("", *[error(400, "InvalidToken", message)] * 3)

    shown = small.export(env={"AWS_SESSION_TOKEN": token}, status=1).stderr

    assert "400 InvalidToken: bad *** " in shown and token[:16] not in shown
    assert shown.rstrip("\n").isprintable() and len(shown) < 600
    assert len(s3_proxy.requests) == 3
    credentials = botocore.credentials.Credentials("owner", SECRET_KEYS["owner"], token)
    signer = botocore.auth.S3SigV4Auth(credentials, "s3", REGION)
    for seen in s3_proxy.requests:
        assert seen.headers["X-Amz-Security-Token"] == token
        signed = {name: value for name, value in seen.headers.items()
                  if re.match("x-amz-|content-type", name)}
        request = botocore.awsrequest.AWSRequest(seen.method, s3_proxy.url + seen.target, signed)
        request.context["timestamp"] = signed["x-amz-date"]
        text = signer.string_to_sign(request, signer.canonical_request(request))
        assert seen.headers["Authorization"].endswith(signer.signature(text, request))


def test_server_must_have_a_trusted_certificate(small, bucket, s3_proxy):
    small.host.env["AWS_ENDPOINT_URL"] = s3_proxy.secure_url

    assert "AWS_CA_BUNDLE" in small.export(status=1).stderr
    assert s3_proxy.requests == []

    small.host.write(small.host.home / "ca.pem", s3_proxy.ca_file.read_text())
    small.export(env={"AWS_CA_BUNDLE": "../ca.pem"})
    assert_stored(bucket, SMALL)


def test_redirect_is_not_followed_and_names_the_region(small, s3_proxy):
    headers = {"Location": f"{s3_proxy.url}/elsewhere", "x-amz-bucket-region": "eu-north-1"}
    s3_proxy.spoil("", *[error(307, "TemporaryRedirect", headers=headers)] * 3)

    assert "AWS_REGION=eu-north-1" in small.export(status=1).stderr
    assert not s3_proxy.seen("elsewhere")


def test_web_server_is_not_taken_for_s3(small, s3_proxy):
    s3_proxy.spoil("", *[reply(200, "<html><p>Welcome</html>")] * 3)
    assert "check AWS_ENDPOINT_URL" in small.export(status=1).stderr


def test_faults_that_pass_are_outlasted(large, bucket, s3_proxy):
    s3_proxy.spoil("^HEAD", reply(500))
    s3_proxy.spoil(BEGIN, lose_answer)
    s3_proxy.spoil("partNumber=1", cut, cut)
    s3_proxy.spoil("partNumber=2", error(503, "SlowDown"), reply(429))
    s3_proxy.spoil(JOIN, error(200, "InternalError"), reply(200, "  "))

    large.export()

    assert s3_proxy.faults == []
    assert len(s3_proxy.seen(JOIN)) == 3
    assert_stored(bucket, LARGE)


def test_bucket_with_object_lock_gets_the_md5_that_it_asks_for(task, bucket, s3_proxy):
    sums = []

    def demand_md5(handler):
        sums.append(handler.headers["Content-MD5"])
        is_right = sums[-1] == base64.b64encode(hashlib.md5(handler.body).digest()).decode()
        (forward if is_right else error(400, "InvalidRequest", "Content-MD5 is required"))(handler)

    task.make({"one": SMALL, "two": LARGE[:8 * MIB + 9]})
    s3_proxy.spoil("^PUT", *[demand_md5] * 4)

    task.export()

    assert [bool(each) for each in sums] == [False, True, True, True]
    assert [bucket.head(key)["ContentLength"] for key in bucket.keys()] == [len(SMALL), 8 * MIB + 9]


def test_stalled_request_is_made_again(small, bucket, s3_proxy):
    s3_proxy.spoil("^PUT", stall)

    small.export(env={"CORDON_S3_TIMEOUT": "1s"})

    assert s3_proxy.stalled.is_set()
    assert_stored(bucket, SMALL)


def test_upload_whose_last_answer_was_lost_is_done(large, bucket, s3_proxy):
    s3_proxy.spoil(JOIN, lose_answer, error(404, "NoSuchUpload"))
    large.export()
    assert_stored(bucket, LARGE)


@pytest.mark.parametrize(
    "pattern, faults, words",
    [
        ("partNumber=2", [reply(503)] * 2, "503; gave up after 2 attempts"),
        (JOIN, [error(200, "InvalidPart")], "200 InvalidPart"),
        (JOIN, [error(404, "NoSuchUpload")], "404 NoSuchUpload"),
    ],
    ids=["lasting fault", "error in a 200", "upload gone"],
)
def test_failed_upload_leaves_what_was_there(large, bucket, s3_proxy, pattern, faults, words):
    bucket.write("out/result.txt", SMALL)
    s3_proxy.spoil(pattern, *faults)

    assert words in large.export(env={"AWS_MAX_ATTEMPTS": "2"}, status=1).stderr

    assert len(s3_proxy.seen(pattern)) == len(faults)
    assert bucket.read("out/result.txt") == SMALL
    assert bucket.unfinished() == []


def test_server_that_is_not_there_is_named(small):
    environment = {"AWS_ENDPOINT_URL": f"http://{PROXY}:{PORT + 1}", "AWS_MAX_ATTEMPTS": "2"}
    shown = small.export(env=environment, status=1).stderr
    assert PROXY in shown and "gave up after 2 attempts" in shown


def test_killed_export_is_finished_by_the_next(large, bucket, s3_proxy):
    bucket.begin_upload("out/result.txt.other")
    s3_proxy.spoil("partNumber=2", stall)
    process = large.host.start(*large.export_command(), env={"CORDON_S3_TIMEOUT": "1d"})
    assert s3_proxy.stalled.wait(PATIENCE)

    process.send_signal(signal.SIGKILL)

    # The helper held the connection, and would have waited for a day.
    assert s3_proxy.hung_up.wait(PATIENCE)
    process.wait()
    assert bucket.keys() == []
    assert bucket.unfinished() == ["out/result.txt", "out/result.txt.other"]

    large.export()
    assert sha256(bucket.read("out/result.txt")) == sha256(LARGE)
    assert bucket.unfinished() == ["out/result.txt.other"]


def test_unfinished_uploads_are_cleared_from_every_page(task, bucket, s3_proxy):
    task.make({"a b+c&d": SMALL})
    for _ in range(2):
        bucket.begin_upload("out/a b+c&d")
    s3_proxy.spoil(LIST, reply(200, """<ListMultipartUploadsResult><IsTruncated>true</IsTruncated>
        <NextKeyMarker>out/a b+c&amp;d</NextKeyMarker><NextUploadIdMarker>0</NextUploadIdMarker>
        </ListMultipartUploadsResult>"""))

    task.export()

    assert s3_proxy.seen("key-marker=out%2Fa%20b%2Bc%26d&.*&upload-id-marker=0&")
    assert bucket.unfinished() == []


def ignore_range(handler):
    del handler.headers["Range"]
    forward(handler)


@pytest.mark.parametrize("then", [forward, ignore_range])
def test_download_goes_on_where_it_was_cut(task, s3_proxy, then):
    contents = LARGE[:MIB]
    task.make({"result.txt": contents})
    task.export()
    ranges = []

    def note_range(handler):
        ranges.append(handler.headers["Range"])
        then(handler)

    s3_proxy.spoil("^GET", send_half, error(503, "SlowDown"), note_range)

    assert sha256(task.get("result.txt").stdout) == sha256(contents)
    assert ranges == [f"bytes={MIB // 2}-"]


def test_terminal_shows_progress(large, s3_proxy):
    s3_proxy.spoil("partNumber=2", stall)
    large.host.env["CORDON_S3_TIMEOUT"] = "1d"
    console = Console(large.host, *large.export_command())

    console.expect(r"\rcordon:  94% \[#+ +\] 16M of 17M")

    console.type("\x03")
    assert s3_proxy.hung_up.wait(PATIENCE)
    console.hang_up()


@pytest.fixture(scope="module")
def keeper(seaweedfs, s3_listeners):
    """A server that has the bucket's keys, and a worker that has none."""
    with open_host(as_root=True) as host:
        plain = host.env
        host.env = plain | keys_of("owner") | {"AWS_ENDPOINT_URL": s3_listeners.url}
        server = FleetServer(host)
        host.env = plain
        server.start_worker()
        yield server
        server.close()


def kinds_in(bucket, tenant):
    return [key.split("/")[3] for key in bucket.keys() if key.startswith(f"store/{tenant.name}/")]


DENIED = error(403, "AccessDenied")


@pytest.mark.parametrize("place, rule", [("here", ""), ("away", f"runs_in: {ENVIRONMENT}")])
def test_a_tenants_store_outlasts_the_servers_copies(keeper, bucket, s3_listeners, s3_proxy, place,
                                                     rule):
    acme, other = (Client(keeper, place + name, "--store", f"{bucket.url}/store/",
                          policy=f"version: 1\n{rule}") for name in "12")
    box, neighbour = acme.create(), other.create()
    box.run(f"{FURNISH}; echo 7 >report; echo {TOKEN} >held", user="root")
    neighbour.run("echo 7 >report")

    acme.export(box, "held", status=403)
    assert bucket.keys() == []
    [artifact], [same] = (client.export(one, "report")["artifacts"]
                          for client, one in [(acme, box), (other, neighbour)])
    assert artifact["sha256"] == same["sha256"] and artifact["destination"] != same["destination"]
    assert bucket.read(artifact["destination"].removeprefix(f"{bucket.url}/")) == b"7\n"

    first = box.run(DESCRIBE, user="root")
    saved = snapshot(box)
    box.run("echo later >later")
    shelve(box)
    resume(box)
    second = box.run(f"cd ~user; rm held later; echo last >last; {DESCRIBE}", user="root")
    shelve(box)
    assert kinds_in(bucket, acme) == ["artifacts", "layers", "layers"]
    assert "later" not in second

    acme.lose_disk()
    assert acme.download(artifact) == b"7\n"
    backup = keeper.host.top / f"backup-{place}"
    keeper.host.cordon("backup", backup, env=keys_of("owner") | {
        "CORDON_HOME": str(acme.state), "AWS_ENDPOINT_URL": s3_listeners.url})
    assert (backup / "artifacts/sha256" / artifact["sha256"]).read_bytes() == b"7\n"
    resume(box)
    copy = acme.create(saved)
    assert [one.run(DESCRIBE, user="root") for one in (copy, box)] == [first, second]
    assert acme.diff(copy)["changes"] == []

    acme.own("DELETE", f"/artifacts/{artifact['id']}")
    assert kinds_in(bucket, acme) == ["layers", "layers"]
    keeper.request("DELETE", f"/templates/{saved}", key=acme.key)
    for one in box, copy:
        one.control("DELETE")
    until(lambda: kinds_in(bucket, acme) == [])
    assert kinds_in(bucket, other) == ["artifacts"]


def test_a_failure_of_a_tenants_store_loses_nothing(keeper, bucket, s3_proxy):
    assert "s3://" in keeper.host.cordon("tenant", "set", "c", "--store", "/tmp", status=1).stderr
    acme = Client(keeper, "c", "--store", f"{bucket.url}/store")
    box = acme.create()
    box.run("echo kept >file")

    s3_proxy.spoil("^PUT", DENIED, DENIED, DENIED)
    refusals = [acme.export(box, "file", status=503),
                box.control("POST", "/snapshots", {}, status=503).json,
                shelve(box, status=503).json]
    assert all("AccessDenied" in refusal["message"] for refusal in refusals)
    assert acme.own("GET", "/artifacts").json == []
    assert keeper.request("GET", "/snapshots", key=acme.key).json == []

    # The server tries the last one again by itself. A diff waits until that is over.
    [key] = until(bucket.keys)
    acme.diff(box)
    packed = bucket.read(key)
    acme.lose_disk()
    bucket.write(key, packed[:-1] + bytes([packed[-1] ^ 1]))
    assert "no longer has its SHA-256" in resume(box, status=503).json["message"]
    bucket.write(key, packed)
    resume(box)
    assert box.run("cat file") == "kept\n"

    # What the bucket has is out of date now, and must not pass for the sandbox's files.
    box.run("echo newer >file")
    keeper.make_tenant("c", "--store", "none")
    shelve(box)
    acme.lose_disk()
    resume(box, status=range(500, 600))
