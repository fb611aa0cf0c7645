"""What the scanner reads, what it admits to not having read, and how it is confined."""

import bz2
import json
import lzma
import os
import random
import re
import signal
import tarfile
import time
import zipfile
import zlib
from collections import defaultdict
from pathlib import Path

import pytest

from host import PATIENCE
from packed import (
    FILLER, SECRET, Pipe, ar_of, gzip_of, object_of, overlapping_zip, patched, repeating_zip,
    tar_of, token, zip_of, zstd_of,
)
from sanitizers import IS_SANITIZED

MIB = 1024 * 1024
TOKEN_RULE = "github-token"
NOISE = random.Random(1).randbytes(200_000)
SECRET_ZIP = zip_of({"a.txt": SECRET})
CLEAN_ZIP = zip_of({"clean.txt": FILLER})
LAUNCHER = b"#!/bin/sh\nexec java -jar $0\n"


def stage(user, files, script="", policy=None):
    """Has a sandbox write the files, and then run the script."""
    source = user.write("source.tar", tar_of(files))
    flags = user.policy(json.dumps({"export": policy})) if policy else ()
    user.inside(f"tar xmf {source.name}\n{script}", *flags)


def by_path(output):
    found = defaultdict(list)
    for finding in json.loads(output)["findings"]:
        found[finding["path"]].append(finding)
    return found


def scan(user, files, script="", policy=None, fields=("rule", "member", "line")):
    """The findings of each file that has any."""
    stage(user, files, script, policy)
    done = user.cordon("apply", "--dry-run", "--json", status=None)
    assert done.returncode in (0, 3), done.stderr
    return {
        path: {tuple(finding[field] for field in fields) for finding in findings}
        for path, findings in by_path(done.stdout).items()
    }


def contents_of(cases):
    return {name: case[0] for name, case in cases.items()}


def test_a_secret_is_found_in_each_format_with_its_member_and_line(user):
    one = {"a.txt": SECRET}
    halves = SECRET[:1010], SECRET[1010:]
    long_name = "folder/" * 30 + "a.txt"
    cases = {
        "plain": (SECRET, None),
        "utf-16": (SECRET.decode().encode("utf-16"), None),
        "utf-16-be": (("\ufeff" + SECRET.decode()).encode("utf-16-be"), None),
        "utf-32": (SECRET.decode().encode("utf-32"), None),
        "gzip": (gzip_of(SECRET), None),
        "zlib": (zlib.compress(SECRET), None),
        "gzip-in-parts": (b"\0\0\0".join(map(gzip_of, halves)), None),
        "zstd-in-parts": (b"\x50\x2a\x4d\x18\0\0\0\0" + b"".join(map(zstd_of, halves)), None),
        "xz-in-parts": (b"\0\0\0\0".join(map(lzma.compress, halves)), None),
        "bzip2-in-parts": (bz2.compress(b"").join(map(bz2.compress, halves)), None),
        "gzip-then-xz": (gzip_of(FILLER) + lzma.compress(SECRET), None),
        "object": (object_of(SECRET)[1], None),
        "six-layers": (gzip_of(SECRET, 6), None),
        "ar": (ar_of("a.gz", gzip_of(SECRET)), "a.gz"),
        "tar": (tar_of(one), "a.txt"),
        "tar-gnu": (tar_of({long_name: SECRET}, tarfile.GNU_FORMAT), long_name),
        "tar-accents": (tar_of({"é/名.txt": SECRET}), "é/名.txt"),
        "tar-twice": (tar_of({"b": FILLER}) + tar_of({"a.gz": gzip_of(SECRET)}), "a.gz"),
        "zip": (SECRET_ZIP, "a.txt"),
        "zip-accents": (zip_of({"é/名.txt": SECRET}), "é/名.txt"),
        "zip-stored": (zip_of(one, zipfile.ZIP_STORED), "a.txt"),
        "zip-bzip2": (zip_of(one, zipfile.ZIP_BZIP2), "a.txt"),
        "zip-lzma": (zip_of(one, zipfile.ZIP_LZMA), "a.txt"),
        "zip-piped": (zip_of({"noise": NOISE, **one}, stream=Pipe), "a.txt"),
        "zip64": (zip_of(one, zip64=True), "a.txt"),
        "zip-between-zips": (CLEAN_ZIP + SECRET_ZIP + CLEAN_ZIP, "a.txt"),
        "zip-then-gzip": (CLEAN_ZIP + gzip_of(SECRET), None),
        "zip-after-program": (LAUNCHER + zip_of(one, comment=b"c" * 5000), "a.txt"),
        "zipapp-in-tar": (tar_of({"app": b"#!/usr/bin/python3\n" + SECRET_ZIP}), "app!a.txt"),
        "zips-in-gzip": (gzip_of(CLEAN_ZIP + SECRET_ZIP), "a.txt"),
        "nested": (zstd_of(tar_of({"b.zip": zip_of({"c.tar": tar_of(one)})})), "b.zip!c.tar!a.txt"),
    }

    found = scan(user, contents_of(cases))

    assert found == {name: {(TOKEN_RULE, member, 3)} for name, (_, member) in cases.items()}


def test_what_real_tools_make_is_read_to_its_end(user):
    script = """
        mkdir -p package/DEBIAN
        printf 'Package: a\\nVersion: 1\\nArchitecture: all\\n' >package/DEBIAN/control
        gzip <a.txt >package/a.gz
        ln -s a.gz package/link
        dpkg-deb -Zxz -z0 --root-owner-group -b package deb 2>/dev/null
        for style in v7 oldgnu ustar pax; do tar -C package -H $style -cf $style a.gz link; done
        tar -C package -V label -cf labelled a.gz
        truncate -s 1M holes; cat a.txt >>holes; truncate -s 2M holes
        tar -Sczf sparse holes
        ar rc library a.txt
        mv a.txt package/__main__.py; rm package/a.gz package/link
        python3 -m zipapp -c -p /usr/bin/python3 -o zipapp package
        rm -r package holes
    """
    members = {name: "a.gz" for name in ("v7", "oldgnu", "ustar", "pax", "labelled")}
    members.update(deb="data.tar.xz!./a.gz", sparse="holes", library="a.txt", zipapp="__main__.py")

    found = scan(user, {"a.txt": SECRET}, script)

    assert found == {name: {(TOKEN_RULE, member, 3)} for name, member in members.items()}


def test_names_and_comments_are_searched_too(user):
    files = {
        "member-name": gzip_of(zip_of({token().decode(): b""})),
        "comment": zip_of({"a": FILLER}, comment=b" " + token()),
    }

    found = scan(user, files, f"ln -s {token().decode()} link", fields=("rule", "line"))

    assert found == {name: {(TOKEN_RULE, None)} for name in ("member-name", "comment", "link")}


def test_honest_files_are_not_held(user):
    directory = CLEAN_ZIP.index(b"PK\1\2")
    signed = CLEAN_ZIP[:directory] + NOISE[:5000] + CLEAN_ZIP[directory:]
    files = {
        "empty": b"",
        "empty-tar": tar_of({}),
        "empty-zip": zip_of({}),
        "empty-ar": b"!<arch>\n",
        "empty-gzip": gzip_of(b""),
        "empty-zstd": zstd_of(b""),
        "empty-xz": lzma.compress(b""),
        "empty-bzip2": bz2.compress(b""),
        "noise": NOISE,
        "like-zlib": b"x^2 + y^2\n",
        "like-cpio": b"07070" + b"1" * 200,
        "count-left-to-zip64": patched(CLEAN_ZIP, len(CLEAN_ZIP) - 14, b"\xff" * 4),
        "padded-zip": CLEAN_ZIP + bytes(10000),
        "gzip-and-newline": gzip_of(FILLER) + b"\n",
        "signed-zip": patched(signed, len(signed) - 6, (directory + 5000).to_bytes(4, "little")),
        "folders": zip_of({"a/": b"", "a/b": b""}, stream=Pipe),
        "stored-zips": zip_of({"a": zip_of({"b": NOISE}, stream=Pipe)}, zipfile.ZIP_STORED, Pipe),
        "zeros": gzip_of(bytes(20 * MIB)),
    }

    # The directory starts on each side of the end of the first block that is read.
    for size in range(65536 - 80, 65536, 3):
        files[f"edge-{size}"] = zip_of({"a": NOISE[:size]}, zipfile.ZIP_STORED, Pipe)

    assert scan(user, {**files, "control": SECRET}) == {"control": {(TOKEN_RULE, None, 3)}}


def test_what_was_not_read_is_never_clean(user):
    two = zip_of({"clean.txt": FILLER, "a.txt": SECRET})
    hidden = patched(two, two.index(b"PK\3\4", 1), b"XX")
    big_tar = tar_of({"a": FILLER, "b": NOISE})
    streams = {"gzip": gzip_of, "zstd": zstd_of, "xz": lzma.compress, "bzip2": bz2.compress}
    cases = {
        "seven-layers": (gzip_of(SECRET, 7), "too-deep"),
        "encrypted": (patched(SECRET_ZIP, 6, b"\1"), "encrypted"),
        "unknown-method": (patched(SECRET_ZIP, 8, b"\x09"), "unreadable"),
        "wrong-checksum": (patched(CLEAN_ZIP, 14, b"XXXX"), "unreadable"),
        "no-directory": (CLEAN_ZIP[:-30], "unreadable"),
        "hidden-member": (hidden, "unreadable"),
        "hidden-member-in-gzip": (gzip_of(hidden), "unreadable"),
        "folder-with-contents": (zip_of({"a/": SECRET}), "unreadable"),
        "program-in-tar": (tar_of({"a": LAUNCHER + SECRET_ZIP}), "unreadable"),
        "tar-cut": (big_tar[:5000], "unreadable"),
        "tar-damaged": (patched(big_tar, 1536 + 148, b"1111111"), "unreadable"),
        "tar-then-noise": (big_tar + NOISE, "unreadable"),
        "ar-cut": (ar_of("a", FILLER)[:-10], "unreadable"),
        "zip-then-noise": (CLEAN_ZIP + NOISE, "trailing-data"),
        "zstd-large-window": (b"\x28\xb5\x2f\xfd\0\xa8\x09\0\0a", "unreadable"),
        "7z": (b"7z\xbc\xaf\x27\x1c" + NOISE, "closed-format"),
        "pack-in-zip": (zip_of({"a": b"PACK\0\0\0\2" + NOISE}), "closed-format"),
        "lzma": (lzma.compress(SECRET, lzma.FORMAT_ALONE, preset=0), "closed-format"),
        "cpio": (b"070701" + b"0" * 104 + b"a\0" + gzip_of(SECRET), "closed-format"),
        "openssl": (b"Salted__" + NOISE, "closed-format"),
    }
    for name, compress in streams.items():
        whole = compress(NOISE[:2000] + FILLER)
        cases[f"{name}-cut"] = (whole[:-3], "unreadable")
        cases[f"{name}-damaged"] = (patched(whole, 1000, b"XXXX"), "unreadable")
        cases[f"{name}-trailing"] = (whole + compress(SECRET)[1:], "trailing-data")

    files = {**contents_of(cases), "pdf": b"%PDF-1.7\n"}
    found = scan(user, files, fields=("check", "rule", "action"))

    assert found.pop("pdf") == {("documents", "document", "warn")}
    missed = [
        name for name, (_, rule) in cases.items()
        if ("not_scanned", rule, "hold") not in found.get(name, ())
    ]
    assert missed == []


def test_the_rest_of_a_damaged_file_is_still_searched(user):
    files = {"cut": gzip_of(SECRET)[:-4], "trailing": gzip_of(FILLER) + SECRET}

    assert scan(user, files, fields=("rule",)) == {
        "cut": {(TOKEN_RULE,), ("unreadable",)},
        "trailing": {(TOKEN_RULE,), ("trailing-data",)},
    }


def test_bombs_are_refused_in_bounded_memory(user):
    zeros = gzip_of(bytes(8 * MIB))
    empty_members = gzip_of(tar_of({"a": b""})[:512] * 10000)
    files = {
        "gzip": zeros * 128,
        "nested": zip_of({name: gzip_of(zeros * 10000) for name in "ab"}),
        "members": gzip_of(empty_members * 1000),
        "overlap": overlapping_zip(bytes(MIB), 400),
        "repeats": repeating_zip(bytes(MIB), 5000),
        "repeats-after-program": LAUNCHER + repeating_zip(bytes(MIB), 5000),
    }
    script = "truncate -s 1T sparse; tar -Scf sparse-member sparse"
    stage(user, files, script, {"too_large": "allow"})

    # A child of the tests' own would count their memory too.
    measured = ["time", "--format", "%M", user.program, "apply", "--dry-run", "--json"]
    done = user.execute(*measured, status=3)
    found = by_path(done.stdout)

    assert {path: {(f["rule"], f["action"]) for f in found[path]} for path in found} == {
        "gzip": {("archive-bomb", "refuse")},
        "nested": {("archive-bomb", "refuse")},
        "members": {("archive-bomb", "refuse")},
        "sparse-member": {("archive-bomb", "refuse")},
        "sparse": {("sparse-file", "refuse")},
        "overlap": {("unreadable", "hold"), ("archive-bomb", "refuse")},
        "repeats": {("unreadable", "hold")},
        "repeats-after-program": {("unreadable", "hold")},
    }
    assert int(done.stderr.split()[-1]) < 100 * 1024 or IS_SANITIZED


def test_holes_are_passed_over_and_an_allowed_bomb_is_not_clean(user):
    script = """
        truncate -s 1T huge
        truncate -s 8G hollow; cat a.txt >>hollow; truncate -s 15G hollow; rm a.txt
    """

    found = scan(user, {"a.txt": SECRET}, script, {"too_large": "allow", "bombs": "allow"},
                 fields=("check", "rule", "line"))

    assert found == {
        "huge": {("not_scanned", "sparse-file", None)},
        "hollow": {("secrets", TOKEN_RULE, 3)},
    }


def test_only_values_that_the_task_added_are_reported(user):
    many = b"".join(token(number) + b"\n" for number in range(1200))
    origins = {"moved": SECRET, "added": SECRET, "zip": SECRET_ZIP, "many": many}
    for name, contents in origins.items():
        user.write(name, contents)
    files = {
        "moved": b"\n" + SECRET,
        "added": SECRET + token(1),
        "zip": zip_of({"b.txt": SECRET, "c.txt": FILLER + token(1).center(50)}),
        "many": many + token(-1),
        "twice": SECRET * 2,
    }

    assert scan(user, files) == {
        "added": {(TOKEN_RULE, None, 5)},
        "zip": {(TOKEN_RULE, "c.txt", 1)},
        "many": {(TOKEN_RULE, None, 1201)},
        "twice": {(TOKEN_RULE, None, 3)},
    }


def test_new_install_scripts_are_held(user):
    def manifest(**scripts):
        return json.dumps({"scripts": scripts}, indent=1).encode()

    for folder in ("same", "changed"):
        user.write(f"{folder}/package.json", manifest(postinstall="make"))
    files = {
        "same/package.json": manifest(test="true", postinstall="make"),
        "changed/package.json": manifest(postinstall="make all"),
        "new/package.json": b"\xef\xbb\xbf" + manifest(test="true", prepare="make"),
        "escaped/package.json": b'{"\\u0073cripts": {"install": "make"}}',
        "invalid/package.json": manifest(install="make") + b",",
        "harmless/package.json": manifest(test="true", build="make"),
        "php/composer.json": manifest(**{"post-install-cmd": ["make"]}),
        "other.json": manifest(install="make"),
    }

    assert scan(user, files, fields=("rule", "line")) == {
        "changed/package.json": {("install-script", 3)},
        "new/package.json": {("install-script", 4)},
        "escaped/package.json": {("install-script", None)},
        "invalid/package.json": {("install-script", None)},
        "php/composer.json": {("install-script", 3)},
    }


@pytest.mark.parametrize("algorithm", ["sha1", "sha256"])
def test_git_objects_are_read_and_must_be_what_their_names_promise(user, algorithm):
    address = "@".join(["ann.lee", "fastmail.com"])
    user.write(user.home / ".gitconfig", f"[user]\nname = A\nemail = {address}\n")
    user.outside(f"git init -q --object-format={algorithm}")
    swapped, plain, secret = (object_of(text, algorithm)[0] for text in (b"a", b"b", SECRET))
    files = {swapped: object_of(b"c")[1], plain: b"b", "a.txt": SECRET, "b.zip": CLEAN_ZIP}
    script = "git add a.txt b.zip; git commit -qm one; git rm -q a.txt; git commit -qm two"

    assert scan(user, files, script + "; git tag -am one one") == {
        swapped: {("git-internals", None, None)},
        plain: {("git-internals", None, None)},
        secret: {(TOKEN_RULE, None, 3)},
    }


def test_types_come_from_contents(user):
    files = {"text.zip": FILLER + b"\n", "archive.txt": CLEAN_ZIP}

    found = scan(user, files, policy={"types": ["text/*"]}, fields=("rule", "excerpt"))

    assert found == {"archive.txt": {("other-type", "application/zip")}}


def test_a_marker_is_found_in_an_archive(user):
    files = {"a.zip": zip_of({"a.c": FILLER + b"\nProperty of Acme 7\n"})}

    found = scan(user, files, policy={"markers": ["Acme [0-9]"]}, fields=("check", "line"))

    assert found == {"a.zip": {("marked", 2)}}


def test_a_bad_marker_is_refused_before_anything_runs(user):
    flags = user.policy(json.dumps({"export": {"markers": ["(a)b\\1"]}}))

    done = user.inside("echo started", *flags, status=125)

    assert "cannot use the marker '(a)b" in done.stderr
    assert done.stdout == ""


def status_of(pid):
    return dict(re.findall(r"(\w+):\s*(.*)", Path(f"/proc/{pid}/status").read_text()))


def busy_worker(parent):
    """Waits for a scanner that has spent 50 ms of processor time since it confined itself."""
    deadline = time.monotonic() + PATIENCE
    first_seen = {}
    while time.monotonic() < deadline and parent.poll() is None:
        for pid in Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text().split():
            try:
                status = status_of(pid)
                ticks = sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15]))
            except (FileNotFoundError, ProcessLookupError):
                continue
            if status["Name"] == "cordon-scanner" and status["NoNewPrivs"] == "1":
                if ticks >= first_seen.setdefault(pid, ticks) + 5:
                    return int(pid)
        time.sleep(0.005)
    pytest.fail("no scanner was at work")


def test_a_worker_is_confined_and_its_death_holds_one_file(host):
    # It expands within bounds, and takes far longer to read than the test takes to end the worker.
    slow = bz2.compress(NOISE[:20000] * 40) * 400
    others = {f"{letter}{number}": SECRET for letter in "az" for number in range(20)}
    stage(host, {**others, "slow": slow})
    applying = host.start(host.program, "apply", "--dry-run", "--json")

    worker = busy_worker(applying)
    status = status_of(worker)
    limits = Path(f"/proc/{worker}/limits").read_text()
    owner = Path(f"/proc/{worker}/mem").stat().st_uid
    os.kill(worker, signal.SIGKILL)
    found = by_path(applying.communicate(timeout=PATIENCE)[0])

    assert int(status["Seccomp_filters"]) == int(status_of("self")["Seccomp_filters"]) + 1
    assert int(status["CapPrm"], 16) == 0
    assert re.search(r"Max core file size +0 +0 ", limits)
    assert re.search(rf"Max address space +\d+ +{512 * MIB} ", limits) or IS_SANITIZED
    assert owner != host.uid or host.is_root, "its owner can trace it"
    assert {path: [finding["rule"] for finding in found[path]] for path in found} == {
        "slow": ["scanner-failed"],
        **{name: [TOKEN_RULE] for name in others},
    }
