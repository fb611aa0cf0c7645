"""Snapshots that go to a directory or a bucket, and come back in another state directory."""

import json
import os
import random
import shutil
import struct
from contextlib import closing
from pathlib import Path

import pytest

from buckets import error, forward, keys_of, lose_answer, reply, send_half
from depots import TOP, describe_tree, everything_in, forge, node
from findings import TOKEN
from owners import SUBORDINATE_ID, on_disk
from trips import HOME, MIB, SYSTEM, WORKSPACE, Trip, logged

SAMPLE = Path(__file__).parent / "formats/depot-1"
SAMPLE_DIGEST = "c00f40b605d22d94340b8f6889340eaff86daab4f31313767bff298251e6a784"

EVERY_KIND = r"""
import os, shutil, socket
os.remove("deleted")
shutil.rmtree("replaced")
os.mkdir("replaced")
open("replaced/new", "w").write("new")
open("plain", "w").write("plain")
os.link("plain", "replaced/second-name")
os.setxattr("plain", "user.note", b"\0\xff")
os.setxattr("replaced", "user.empty", b"")
os.utime("plain", ns=(0, -123456789))
os.symlink("/etc/passwd", "outward")
os.mkfifo("fifo")
socket.socket(socket.AF_UNIX).bind("socket")
open(b"odd \xff\n\x1b", "w").close()
with open("sparse", "wb") as file:
    file.seek(1 << 20)
    file.write(b"middle")
    file.truncate(3 << 20)
os.mkdir("closed")
open("closed/inner", "w").write("inner")
os.chmod("closed/inner", 0)
os.chmod("closed", 0o1500)
open(os.path.expanduser("~/notes"), "w").write("notes")
"""

DEEP = """
import os, sys
for _ in range(20):
    os.makedirs("d" * 250, exist_ok=True)
    os.chdir("d" * 250)
print(open("bottom", "a+").write("x"), os.path.getsize("bottom"))
"""


def test_every_kind_of_file_comes_back_as_it_was(trip):
    for name in "deleted", "replaced/old", "untouched":
        trip.host.write(name, "the host's")
    trip.make("first", EVERY_KIND, "--agent", "tester", shell=("python3", "-c"))

    pushed = trip.push("first")
    pulled = trip.pull("first", "--as", "copy")

    assert (pushed["findings"], pushed["digest"]) == ([], pulled["digest"])
    assert pulled["files"] == pushed["files"] and pulled["lost_owners"] == 0
    for part in HOME, WORKSPACE:
        [here], [there] = trip.layers("first", part, trip.host.state), trip.layers("copy", part)
        expected, found = describe_tree(here), describe_tree(there)
        for facts in *expected.values(), *found.values():
            for name in "origin", "impure", "uuid":
                facts.get("attributes", {}).pop(f"user.overlay.{name}", None)
        assert found == expected
    assert expected["replaced"]["attributes"] == {"user.empty": b"", "user.overlay.opaque": b"y"}
    assert expected["deleted"] == {"device": 0}
    assert (there / "plain").samefile(there / "replaced/second-name")
    assert (there / "sparse").stat().st_blocks * 512 < 64 * 1024

    seen = trip.resume("copy", "sh", "-c", "ls -d deleted untouched replaced/*; cat ~/notes")
    assert seen.split() == ["replaced/new", "replaced/second-name", "untouched", "notes"]
    assert trip.query("SELECT agent FROM branches WHERE name = 'copy'") == [("tester",)]


def test_deleted_file_is_not_listed_where_nothing_lies_beneath_it(solo):
    solo.make("first", "mkdir made; touch made/kept made/deleted")
    solo.make("second", "rm made/deleted")
    solo.push("second")
    solo.pull("second")

    assert solo.resume("second", "ls", "made") == "kept\n"


def test_path_longer_than_a_system_call_takes_comes_back(solo):
    solo.make("deep", "cd; python3 -c '" + DEEP + "'")
    solo.push("deep")
    solo.pull("deep")

    assert solo.resume("deep", "sh", "-c", "cd; python3 -c '" + DEEP + "'") == "1 2\n"


def test_pulled_changes_apply_unless_the_host_differs(solo):
    solo.host.write("shared", "before\n")
    solo.make("first", "echo inside >> shared")
    solo.push("first")
    solo.pull("first")
    solo.resume("first", "true")
    solo.host.cordon("stop", "again", **solo.far)

    solo.host.write("shared", "moved on\n")
    assert "shared" in solo.host.cordon("apply", "again", status=3, **solo.far).stderr
    solo.host.write("shared", "before\n")
    solo.host.cordon("apply", "again", **solo.far)
    assert solo.host.read("shared") == "before\ninside\n"


def test_deletion_of_a_file_that_was_applied_comes_back(solo):
    solo.make("first", "echo one > a; sleep 60 >/dev/null 2>&1 &", stops=False)
    solo.host.cordon("apply", "box")
    solo.make("second", "rm a; touch b")
    solo.push("second")
    solo.pull("second")

    assert solo.host.read("a") == "one\n"
    assert solo.resume("second", "ls") == "b\n"


def test_only_the_merged_view_leaves_and_no_policy_or_host_path(solo):
    policy = solo.host.policy("{export: {markers: [POLICY-WORD]}, retention: {snapshots: 1h}}")
    solo.make("first", f"echo {TOKEN} > gone; echo {TOKEN} > ~/mended", *policy)
    solo.make("second", "rm gone; echo harmless > ~/mended")

    solo.push("second")
    solo.pull("second")

    sent = everything_in(solo.depot)
    assert b"harmless" in sent
    for word in TOKEN, "POLICY-WORD", str(solo.host.top):
        assert word.encode() not in sent
    columns = "started, directory, policy_text, aftermath, length(traces), retention / 86400e9"
    assert solo.query(f"SELECT {columns} FROM branches") == [(0, None, None, None, 0, 30)]


def test_equal_contents_go_once_and_an_edit_sends_little(solo):
    noise = random.Random(0).randbytes(10 * MIB)
    solo.host.write("noise", noise)
    solo.make("first", "cp noise a; cp noise b; seq 1000000 > numbers")
    solo.make("second", "(head -c 5M noise; echo inserted; tail -c 5M noise) > a")

    assert 10 * MIB < solo.push("first")["sent"] < 14 * MIB
    assert solo.push("second")["sent"] < MIB / 2
    assert solo.push("second")["sent"] < 4096

    layer = solo.pulled("second")
    assert (layer / "a").read_bytes() == noise[:5 * MIB] + b"inserted\n" + noise[5 * MIB:]
    assert (layer / "b").read_bytes() == noise


def test_file_that_several_workers_share_comes_back(solo):
    write = "seq 9000000 > large; truncate -s 200M large; echo end >> large; cksum large > sum"
    solo.make("first", write)
    solo.push("first")

    layer = solo.pulled("first")
    assert solo.host.outside("cksum large", cwd=layer).stdout == (layer / "sum").read_text()
    assert (layer / "large").stat().st_blocks * 512 < 80 * MIB


def test_work_on_an_image_goes_on_where_that_image_is_not(anyone):
    anyone.outside("""
        mkdir -p ../root/etc; cd ../root; echo old > etc/motd; programs="/bin/sh /bin/rm /bin/ls"
        cp -L --parents $programs $(ldd $programs | grep -o '/lib[^ ]*' | sort -u) .""")
    anyone.cordon("image", "import", anyone.home / "root", "small")
    with closing(Trip(anyone)) as trip:
        trip.make("first", "rm /etc/motd; echo new > /etc/issue", "--image", "small")
        trip.push("first")
        trip.pull("first")

        seen = trip.resume("first", "sh", "-c", "ls /etc/issue /etc/motd; true")
        assert seen == "/etc/issue\n"


def test_taken_name_is_refused_on_both_sides(solo):
    solo.make("first", "echo old > a")
    solo.push("first")
    solo.pull("first")
    before = describe_tree(solo.depot)
    solo.host.cordon("snapshot", "rm", "first")
    solo.make("first", "echo new > a")

    pushing = solo.host.cordon("snapshot", "push", "first", solo.depot, status=1)
    assert "--replace" in pushing.stderr and describe_tree(solo.depot) == before
    solo.push("first", "--replace")

    pulling = solo.host.cordon("snapshot", "pull", solo.depot, "first", status=1, **solo.far)
    assert "--as" in pulling.stderr
    solo.pull("first", "--as", "newer")
    assert [(solo.layers(name)[0] / "a").read_text() for name in ("first", "newer")] == [
        "old\n", "new\n"
    ]
    assert len(logged(solo.host, "snapshot.pull", **solo.far)) == 2


def test_pushes_at_once_have_one_winner_for_a_name(solo):
    shared = random.Random(0).randbytes(MIB)
    homes = [{"env": {"CORDON_HOME": f"{solo.host.top}/state-{number}"}} for number in range(4)]
    for number, home in enumerate(homes):
        tree = TOP + node(f"from-{number}", "f", [shared])
        forge(solo.host, solo.host.top / "source", {"home": tree}, [shared])
        solo.host.cordon("snapshot", "pull", solo.host.top / "source", "forged", **home)

    command = solo.host.program, "snapshot", "push", "forged", solo.depot
    pushes = [solo.host.start(*command, **home) for home in homes]
    statuses = [each.wait() for each in pushes]

    assert sorted(statuses) == [0, 1, 1, 1]
    assert sum("has another snapshot named" in each.stderr.read() for each in pushes) == 3
    solo.pull("forged")
    assert (solo.layers("forged", HOME)[0] / f"from-{statuses.index(0)}").read_bytes() == shared


def test_frozen_sample_opens_and_is_written_the_same_way(anyone):
    trip = Trip(anyone)
    shutil.copytree(SAMPLE, trip.depot)

    done = trip.host.cordon("snapshot", "pull", trip.depot, "sample", "--json", **trip.far)

    assert json.loads(done.stdout)["digest"] == SAMPLE_DIGEST
    image, system = [describe_tree(layer) for layer in trip.layers("sample", SYSTEM)]
    work = describe_tree(trip.layers("sample")[0])
    assert sorted(system) == [".", "etc"]
    assert system["etc"]["attributes"] == {"user.overlay.opaque": b"y"}
    assert work["file"] == work["second-name"]
    assert work["file"]["contents"] == bytes(8192) + b"sample\n"
    assert (work["file"]["time"], work["file"]["mode"]) == (10**18 + 5, "-rw-r-----")
    assert work["file"]["attributes"] == {"user.note": b"noted"}
    assert (work["link"]["target"], work["gone"]) == ("file", {"device": 0})
    assert trip.query("SELECT path, fingerprint FROM baselines") == [("gone", "?")]

    assert image["tool"]["owner"][0] == on_disk(anyone, 1000)
    if anyone.is_root or anyone.uid == SUBORDINATE_ID:
        assert image["tool"]["mode"] == "-rwsr-xr-x"
        trip.depot = trip.host.top / "second"
        assert trip.push("sample", **trip.far)["digest"] == SAMPLE_DIGEST
    else:
        assert image["tool"]["mode"] == "-rwxr-xr-x"
        assert "1 file became 0" in done.stderr and "subordinate IDs" in done.stderr


def test_acl_and_capability_come_back(root):
    trip = Trip(root)
    entries = [(1, 6, -1), (2, 4, 1000), (4, 4, -1), (16, 4, -1), (32, 4, -1)]
    attributes = {
        "security.capability": struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0),
        "system.posix_acl_access": struct.pack("<I" + "HHi" * 5, 2, *sum(entries, ())),
    }
    tree = TOP + node("ping", "f", [b"x"], 0o644, 1000, attributes)
    forge(root, root.top / "source", {"workspace": tree}, [b"x"])
    root.cordon("snapshot", "pull", root.top / "source", "forged")
    trip.push("forged")

    assert describe_tree(trip.pulled("forged"))["ping"]["attributes"] == attributes


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        (["push", "first"], 2, "snapshot push --help"),
        (["pull", "depot", "../first"], 2, "cannot name a snapshot"),
        (["pull", "depot", "first", "--as", "a/b"], 2, "cannot name a snapshot"),
        (["push", "absent", "depot"], 1, "there is no snapshot 'absent'"),
        (["push", "first", "ftp://depot"], 1, "s3://BUCKET"),
        (["pull", "depot", "absent"], 1, "no such snapshot"),
    ],
)
def test_mistakes_get_a_clear_message(user, arguments, status, message):
    assert message in user.cordon("snapshot", *arguments, status=status).stderr
    assert os.listdir(user.workspace) == []


@pytest.fixture
def remote(solo, bucket, s3_proxy):
    solo.host.env.update(keys_of("owner"), AWS_ENDPOINT_URL=s3_proxy.url)
    solo.depot = f"{bucket.url}/kept/"
    return solo


def test_bucket_gets_only_what_is_new_and_what_passed(remote, bucket, s3_proxy):
    remote.make("first", "seq 3000000 > a")
    remote.make("held", f"echo {TOKEN} > b")
    remote.make("second", "echo mended > b")

    remote.push("held", status=3)
    assert s3_proxy.requests == []

    s3_proxy.spoil("^PUT .*/packs/", error(403, "AccessDenied"))
    remote.host.cordon("snapshot", "push", "first", remote.depot, status=1)
    assert "kept/snapshots/first" not in bucket.keys()

    s3_proxy.spoil("^PUT .*/snapshots/", lose_answer)
    remote.push("first")
    assert remote.push("second")["sent"] < 8192
    remote.push("second")
    s3_proxy.reset()
    remote.push("second")
    assert s3_proxy.seen("/(packs|tables)/") == []

    # Halves of two reads could come from two objects of that name.
    s3_proxy.spoil("^GET .*/snapshots/second", send_half)
    layer = remote.pulled("second")
    assert s3_proxy.faults == [] and not any("Range" in each.headers for each in s3_proxy.requests)
    assert (layer / "a").read_text().split() == [str(each + 1) for each in range(3000000)]
    assert (layer / "b").read_text() == "mended\n"


def test_name_that_is_taken_in_a_bucket_meanwhile_is_not_overwritten(remote, bucket, s3_proxy):
    remote.make("first", "echo ours > a")
    forge(remote.host, remote.host.top / "theirs", {"home": TOP}, name="first")
    theirs = (remote.host.top / "theirs/snapshots/first").read_bytes()

    def overtake(handler):
        bucket.write("kept/snapshots/first", theirs)
        forward(handler)

    s3_proxy.spoil("^PUT .*/snapshots/", overtake)
    done = remote.host.cordon("snapshot", "push", "first", remote.depot, status=1)

    assert "has another snapshot named" in done.stderr
    assert bucket.read("kept/snapshots/first") == theirs


def test_list_of_a_bucket_is_read_to_its_last_page(remote, bucket, s3_proxy):
    remote.make("first", "echo one > a")
    remote.push("first")
    more = "<IsTruncated>true</IsTruncated><NextContinuationToken>a b</NextContinuationToken>"
    pages = [
        reply(200, f"<ListBucketResult><Contents><Key>{key}</Key></Contents>{end}"
                   "</ListBucketResult>")
        for key, end in zip(bucket.keys(), [more, ""])
    ]
    s3_proxy.reset()
    s3_proxy.spoil("prefix=kept%2Fpacks", *pages)

    remote.push("first")

    assert s3_proxy.seen("continuation-token=a%20b") and s3_proxy.seen("^PUT .*/packs/") == []

    s3_proxy.reset()
    cut_short = "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>"
    s3_proxy.spoil("prefix=kept%2Fpacks", reply(200, cut_short))
    done = remote.host.cordon("snapshot", "push", "first", remote.depot, status=1)
    assert "must support ListObjectsV2" in done.stderr
