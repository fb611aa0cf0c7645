"""cordon image import, list and rm."""

import gzip
import itertools
import json
import os
import random
import stat
import subprocess
import tarfile

import pytest

from image_files import (ARCHITECTURE, TIME, Layout, assert_nothing_is_stored, configuration,
                         contents_of, digest, hard_link, layer_count, layout_of, member, symlink,
                         tar, tree_of)
from owners import SUBORDINATE_ID, on_disk

NOISE = random.Random(0).randbytes(200_000)
SMALL = tar(member("etc/motd", b"hello"))
SMALL_CONTENTS = {"etc": None, "etc/motd": "hello"}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can set this up")


def take(host, source, name="image", **options):
    """Imports a path, a Layout, or the bytes of a file."""
    if isinstance(source, bytes):
        source = host.write("archive", source)
    elif isinstance(source, Layout):
        source = source.write(host)
    return host.cordon("image", "import", source, name, **options)


def flatten(host, *layers):
    take(host, layout_of(*layers))
    return contents_of(tree_of(host, "image"))


def refusal(host, source):
    message = take(host, source, status=1).stderr
    assert_nothing_is_stored(host)
    return message


def archive_of(files):
    return tar(*itertools.starmap(member, files.items()))


def test_import_list_and_remove(host):
    assert "there are no images" in host.cordon("image", "list").stderr
    layout = layout_of(tar(member("a", b"12345"), hard_link("b", "a")), config={"Env": ["A=b=c"]})
    name = "registry.example/team/app:1"
    assert take(host, layout, name).stderr.startswith(f"cordon: imported {name}")

    [image] = host.records("image", "list")
    assert (image["name"], image["size"], image["environment"]) == (name, 5, ["A=b=c"])
    assert image["digest"] == layout.configuration["digest"]
    assert image["source"] == str(host.workspace / "layout")
    row = host.cordon("image", "list").stdout.splitlines()[1]
    assert row.split()[:2] == [name, image["digest"][7:19]]

    host.cordon("image", "rm", name)
    assert_nothing_is_stored(host)
    assert "there is no image" in host.cordon("image", "rm", name, status=1).stderr
    logged = [(record["action"], record["target"]) for record in host.records("audit")]
    assert logged == [("image.import", name), ("image.remove", name)]


@pytest.mark.parametrize("name", ["host", "", "a b", "\x1b[2J", "é", ".a", "x" * 256])
def test_a_bad_name_is_wrong_usage(user, name):
    assert "\x1b" not in take(user, SMALL, name, status=2).stderr
    take(user, SMALL, "x" * 255)


def test_wrong_usage(user):
    for words in [], ["frob"], ["import", "a"], ["rm"], ["list", "a"], ["pull"], ["rm", "--json"]:
        assert user.cordon("image", *words, status=2).stderr.startswith("cordon: ")
    assert "cordon image pull" in user.cordon("image", "--help").stdout


ODD_NAME = "e\u0301 \udcff" + "n" * 150
EVERYTHING = tar(
    member("./", mode=0o751),
    member("closed/", mode=0o500, uid=7, gid=8, attributes={"user.note": "directory"}),
    member("closed/secret", b"secret", mode=0o400, uid=7, gid=42),
    member("/usr/bin/su", b"su", mode=0o6755, attributes={
        "user.note": "file", "user.overlay.redirect": "/", "trusted.a": "b", "security.a": "b"}),
    member("opaque/", mode=0o1777, attributes={"user.overlay.opaque": "y"}),
    member("owned", b"", mode=0o4755, uid=65535, gid=65534),
    member(ODD_NAME, b"odd"),
    member("holes", b"a" + bytes(1 << 20)),
    member("fifo", type=tarfile.FIFOTYPE, mode=0o640),
    member("dev/null", type=tarfile.CHRTYPE, devmajor=1, devminor=3),
    member("dev/whiteout", type=tarfile.CHRTYPE),
    member("dev/disk", type=tarfile.BLKTYPE, devmajor=8),
    hard_link("dev/again", "dev/null"),
    hard_link("usr/bin/sudo", "/usr/bin/su"),
    symlink("link", "/nowhere"),
)


def test_what_is_kept_and_what_is_left_out(anyone):
    message = take(anyone, EVERYTHING).stderr
    tree = tree_of(anyone, "image")

    def facts(path):
        status = (tree / path).lstat()
        assert status.st_mtime == TIME
        return stat.filemode(status.st_mode), status.st_uid, status.st_gid

    def owned(user, group):
        return on_disk(anyone, user), on_disk(anyone, group)

    assert facts("") == ("drwxr-x--x", *owned(0, 0))
    assert facts("closed") == ("dr-x------", *owned(7, 8))
    assert facts("closed/secret") == ("-r--------", *owned(7, 42))
    assert facts("usr/bin/su") == ("-rwsr-sr-x", *owned(0, 0))
    keeps_owner = owned(65535, 65534) != owned(0, 0)
    assert facts("owned") == ("-rwsr-xr-x" if keeps_owner else "-rwxr-xr-x", *owned(65535, 65534))
    assert facts("opaque")[0] == "drwxrwxrwt"
    assert facts("fifo")[0] == "prw-r-----"
    assert facts("link")[0] == "lrwxrwxrwx"
    assert (tree / "usr/bin/su").samefile(tree / "usr/bin/sudo")
    assert (tree / ODD_NAME).read_text() == "odd"
    assert (tree / "holes").read_bytes() == b"a" + bytes(1 << 20)
    assert (tree / "holes").stat().st_blocks * 512 < 1 << 19
    assert os.listdir(tree / "dev") == []
    assert os.listxattr(tree / "usr/bin/su") == ["user.note"]
    assert os.getxattr(tree / "closed", "user.note") == b"directory"
    assert os.listxattr(tree / "opaque") == []

    has_owners = anyone.is_root or anyone.uid == SUBORDINATE_ID
    assert message.count("/etc/subuid") == message.count("uidmap") == (0 if has_owners else 1)
    anyone.cordon("image", "rm", "image")
    assert_nothing_is_stored(anyone)


def test_an_owner_beyond_any_sandbox_becomes_0(host):
    assert "1 " in take(host, tar(member("file", uid=70000, gid=1 << 32))).stderr.splitlines()[0]
    status = (tree_of(host, "image") / "file").stat()
    assert (status.st_uid, status.st_gid) == (host.uid, host.gid)


def survey(tree):
    """All that an import keeps."""
    def facts(path):
        status = path.lstat()
        names = os.listxattr(path, follow_symlinks=False)
        attributes = {name: os.getxattr(path, name) for name in names}
        return (status.st_mode, status.st_uid, status.st_gid, status.st_mtime_ns, status.st_nlink,
                attributes)

    contents = {"": None, **contents_of(tree)}
    return {path: (value, facts(tree / path)) for path, value in contents.items()}


def test_a_directory_comes_out_as_it_is(anyone):
    take(anyone, EVERYTHING)
    original = tree_of(anyone, "image")
    take(anyone, original, "copy")
    assert survey(tree_of(anyone, "copy")) == survey(original)
    assert anyone.records("image", "list")[0]["digest"] is None


@needs_root
def test_a_directory_is_read_no_further_than_its_own_files(host):
    secret = host.write("secret", "secret")
    host.outside(f"mkdir -p root/proc; ln -s {secret} root/link; ln -s .. root/up")
    host.execute("/usr/bin/python3", "-c", "from socket import *; socket(AF_UNIX).bind('root/s')")
    os.chown(host.write("root/roots", "text"), 0, 0)
    subprocess.run(["mount", "-n", "-t", "tmpfs", "none", host.workspace / "root/proc"], check=True)
    try:
        host.write("root/proc/mounted", "")
        take(host, "root")
    finally:
        subprocess.run(["umount", "-n", host.workspace / "root/proc"], check=True)

    expected = {"proc": None, "link": f"-> {secret}", "up": "-> ..", "roots": "text"}
    assert contents_of(tree_of(host, "image")) == expected
    assert "Cordon's own state" in take(host, host.home, "home", status=1).stderr


@needs_root
def test_root_s_directory_is_root_s_in_a_user_s_image(subordinate):
    (subordinate.top / "root/etc").mkdir(parents=True)
    take(subordinate, subordinate.top / "root")
    status = (tree_of(subordinate, "image") / "etc").stat()
    assert (status.st_uid, status.st_gid) == (subordinate.uid, subordinate.gid)


@pytest.mark.parametrize("packer", ["cat", "gzip", "zstd", "xz"])
def test_a_root_tarball_from_a_file_or_a_pipe(user, packer):
    user.write("root.tar", SMALL)
    user.outside(f"{packer} <root.tar >packed; umask 077; {user.program} image import packed file; "
                 f"cat packed | {user.program} image import /dev/stdin pipe")

    for image in user.records("image", "list"):
        tree = tree_of(user, image["name"])
        assert contents_of(tree) == SMALL_CONTENTS
        assert stat.S_IMODE(tree.stat().st_mode) == 0o755
        assert stat.S_IMODE((tree / "etc").stat().st_mode) == 0o755
        assert image["digest"] == digest((user.workspace / "packed").read_bytes())
    assert layer_count(user) == 2


def test_a_sparse_member_of_gnu_tar(user):
    user.outside("mkdir r; truncate -s 9M r/f; echo end >>r/f; truncate -s 20M r/f; tar cSf t r")
    take(user, "t")
    assert (tree_of(user, "image") / "r/f").read_bytes() == (user.workspace / "r/f").read_bytes()


def test_images_from_umoci_and_skopeo(host):
    host.outside("""
        umoci init --layout oci; umoci new --image oci:1
        umoci unpack --rootless --image oci:1 work; cd work/rootfs
        mkdir -p usr/lib gone/deep; ln -s usr/lib lib; echo old >usr/lib/a; touch gone/deep/file
        cd ../..; umoci repack --refresh-bundle --image oci:1 work
        rm -r work/rootfs/gone; echo new >work/rootfs/usr/lib/a; umoci repack --image oci:1 work
        umoci config --image oci:1 --config.env LANG=C
        copy="skopeo --insecure-policy --tmpdir . copy -q"
        $copy oci:oci:1 oci-archive:oci.tar:1
        $copy oci:oci:1 docker-archive:docker.tar:example.test/app:1
        $copy --dest-compress-format zstd oci:oci:1 oci:zstd:1
        gzip -k docker.tar; mkdir saved; tar xf docker.tar -C saved
    """, env={"XDG_RUNTIME_DIR": str(host.home)})

    expected = {"usr": None, "usr/lib": None, "usr/lib/a": "new\n", "lib": "-> usr/lib"}
    for source in "oci", "oci.tar", "zstd", "docker.tar", "docker.tar.gz", "saved":
        take(host, source, source)
        assert contents_of(tree_of(host, source)) == expected
        assert os.listdir(tree_of(host, source).parent) == ["upper"]
    facts = {(image["digest"], *image["environment"]) for image in host.records("image", "list")}
    assert [environment for _, environment in facts] == ["LANG=C"]


def old_docker_files(*layers, tag="app:1"):
    settings = json.dumps(configuration(layers)).encode()
    files = {f"{digest(layer)[:-65:-1]}/layer.tar": layer for layer in layers}
    entry = {"Config": digest(settings)[7:] + ".json", "RepoTags": [tag], "Layers": list(files)}
    return {**files, entry["Config"]: settings}, entry


def test_docker_s_old_format_with_several_images_and_linked_layers(user):
    first, first_entry = old_docker_files(SMALL, tag="example.test/first:latest")
    second, second_entry = old_docker_files(SMALL, tar("more"), tag="second:2")
    link = symlink("same/layer.tar", "../" + first_entry["Layers"][0])
    second_entry["Layers"][0] = "same/layer.tar"
    files = {**first, **second, "manifest.json": json.dumps([first_entry, second_entry]).encode()}
    archive = tar(link, *itertools.starmap(member, files.items()))

    assert "example.test/first:latest, second:2" in refusal(user, archive)
    take(user, archive, "first")
    take(user, archive, "second:2")
    assert contents_of(tree_of(user, "first")) == SMALL_CONTENTS
    assert contents_of(tree_of(user, "second:2")) == {**SMALL_CONTENTS, "more": ""}


def test_a_parent_without_a_name_is_no_second_image(user):
    base, parent = old_docker_files(SMALL)
    files, entry = old_docker_files(SMALL, tar("more"))
    parent["RepoTags"] = None
    entry["Parent"] = digest(base[parent["Config"]])
    manifest = json.dumps([parent, entry]).encode()

    take(user, archive_of({**base, **files, "manifest.json": manifest}))

    assert contents_of(tree_of(user, "image")) == {**SMALL_CONTENTS, "more": ""}


def test_docker_s_new_format(user):
    layout = layout_of(SMALL)
    paths = ["blobs/" + blob["digest"].replace(":", "/")
             for blob in (layout.configuration, *layout.layers)]
    manifest = [{"Config": paths[0], "RepoTags": None, "Layers": paths[1:]}]
    files = {**layout.files(), "manifest.json": json.dumps(manifest).encode()}

    assert "wrong digest" in refusal(user, archive_of({**files, paths[0]: files[paths[0]] + b" "}))
    assert "wrong digest" in refusal(user, archive_of({**files, paths[1]: SMALL}))
    take(user, archive_of(files))
    assert contents_of(tree_of(user, "image")) == SMALL_CONTENTS


def test_the_name_and_the_platform_choose_in_a_layout(user):
    layout = Layout("sha512")
    own = f"linux/{ARCHITECTURE}"
    offer = "unknown/unknown", f"{own}/v9", own, f"windows/{ARCHITECTURE}"
    layout.tag(layout.platforms(*offer), "1")
    layout.tag(layout.platforms("linux/mips"), "2")

    assert "one of: 1, 2" in refusal(user, layout)
    assert "only for linux/mips" in take(user, layout, "app:2", status=1).stderr
    take(user, layout, "app:1")
    assert contents_of(tree_of(user, "app:1")) == {"platform": own}


def test_an_entry_for_this_platform_goes_before_one_whose_platform_is_null(user):
    layout = Layout()
    entries = [{**layout.image(tar("other")), "platform": None},
               {**layout.image(SMALL), "platform": {"os": "linux", "architecture": ARCHITECTURE}}]

    take(user, layout.tag(layout.document("index.v1+json", manifests=entries)))

    assert contents_of(tree_of(user, "image")) == SMALL_CONTENTS


@pytest.mark.parametrize("is_nested", [False, True])
def test_what_an_index_lists_beside_images_is_passed_over(user, is_nested):
    layout = Layout()
    notes = {**layout.blob("", b"<notes/>"), "mediaType": "application/xml"}
    signature = {**layout.document("manifest.v1+json"), "artifactType": "application/x-signature"}
    image = layout.image(SMALL)
    if is_nested:
        layout.tag(layout.document("index.v1+json", manifests=[notes, signature, image]))
    else:
        layout.tag(notes, "notes").tag(signature, "signature").tag(image)

    take(user, layout)

    assert contents_of(tree_of(user, "image")) == SMALL_CONTENTS


def test_whiteouts_hide_only_what_lower_layers_have(host):
    lower = tar("file", "folder/deep/file", "opaque/old", "opaque/both/old", "opaque/implied/old",
                "again", "kept/file", symlink("link", "kept"))
    upper = tar(".wh.file", ".wh.folder", ".wh.link", ".wh.absent", "absent/.wh.file",
                "opaque/both/", "opaque/both/new", "opaque/implied/new", "opaque/.wh..wh..opq",
                "opaque/later", member("again", b"new"), ".wh.again", ".wh..wh.plnk/1")
    found = flatten(host, lower, b"", tar(), upper)
    assert found.pop("again") == "new"
    assert sorted(found) == ["kept", "kept/file", "opaque", "opaque/both", "opaque/both/new",
                             "opaque/implied", "opaque/implied/new", "opaque/later"]


def test_a_member_replaces_what_is_there(host):
    lower = tar("a/deep/file", "b", symlink("c", "d"), member("d/", attributes={"user.old": "1"}),
                "d/file", member("e", b"old"), hard_link("f", "e"), symlink("g", "f"))
    upper = tar(member("a", b"file"), "b/", "c/", member("d/", mode=0o700), member("e", b"new"),
                member("g", b"own"), hard_link("g", "g"))
    assert flatten(host, lower, upper) == {
        "a": "file", "b": None, "c": None, "d": None, "d/file": "", "e": "new", "f": "old",
        "g": "own"}
    merged = tree_of(host, "image") / "d"
    assert (stat.S_IMODE(merged.stat().st_mode), os.listxattr(merged)) == (0o700, [])


def test_a_layer_writes_through_the_image_s_own_links(host):
    lower = tar("usr/lib/old", "run/", symlink("lib", "usr/lib"), symlink("var/run", "/run"),
                symlink("var/lock", "../run/lock"))
    upper = tar("lib/new", "lib/.wh.old", "var/run/pid", "var/lock/a", hard_link("b", "lib/new"))
    files = [path for path, text in flatten(host, lower, upper).items() if text == ""]
    assert sorted(files) == ["b", "run/lock/a", "run/pid", "usr/lib/new"]


ESCAPES = {
    "dots": lambda place: [member("../" * 12 + f"{place}/canary", b"changed")],
    "inner dots": lambda place: [member("a/../../escaped")],
    "absolute link": lambda place: [symlink("link", place), member("link/canary", b"changed")],
    "climbing link": lambda place: [symlink("link", "../" * 12 + str(place)), "link/new"],
    "link to the parent": lambda place: [symlink("link", ".."), "link/escaped"],
    "whiteout by link": lambda place: [symlink("up", "../" * 12 + str(place)), "up/.wh.canary"],
    "whiteout of the parent": lambda place: [".wh..."],
    "hard link": lambda place: [hard_link("link", f"{place}/canary")],
    "climbing hard link": lambda place: [hard_link("link", "../" * 12 + f"{place}/canary")],
    "hard link by link": lambda place: [symlink("up", place), hard_link("link", "up/canary")],
    "loop": lambda place: [symlink("a", "b"), symlink("b", "a"), "a/file"],
    "root as a link": lambda place: [symlink(".", place), member("canary", b"changed")],
}


@pytest.mark.parametrize("escape", ESCAPES)
def test_names_and_links_that_lead_outside_are_refused(host, escape):
    place = host.write("outside/canary", "canary").parent
    before = survey(place)
    hostile = tar("harmless", *ESCAPES[escape](place))
    for source in hostile, layout_of(SMALL, hostile):
        assert "cannot import" in refusal(host, source)
        assert survey(place) == before


def test_absolute_names_and_links_stay_inside(host):
    place = host.write("outside/canary", "canary").parent
    before = survey(place)
    found = flatten(
        host,
        tar(symlink("a", place), symlink("b", place / "canary"), symlink("c", place), "c.end"),
        tar("a/.wh.canary", "a/.wh..wh..opq", member("b", b"own"), member("c/", mode=0o700),
            member(f"{place}/canary", b"inside"), "a/new"))
    assert (found[f"{place}/canary"[1:]], found[f"{place}/new"[1:]]) == ("inside", "")
    assert survey(place) == before


def test_a_layout_s_files_cannot_lie_outside_it(host):
    files, entry = old_docker_files(SMALL)
    outside = host.write("outside.tar", SMALL)
    for path in "../outside.tar", str(outside), "link":
        files["manifest.json"] = json.dumps([{**entry, "Layers": [path]}]).encode()
        host.write("saved.tar", tar(symlink("link", outside), *map(member, files, files.values())))
        host.outside("mkdir -p saved; tar xf saved.tar -C saved")
        assert "leads outside" in refusal(host, "saved.tar")
        assert "leads outside" in refusal(host, "saved")


def with_layer_blob(change):
    layout = layout_of(SMALL, tar(member("noise", NOISE)))
    name = layout.layers[1]["digest"]
    layout.blobs[name] = change(layout.blobs[name])
    if layout.blobs[name] is None:
        del layout.blobs[name]
    return layout


def with_descriptor(**fields):
    return layout_of(SMALL, edit=lambda layers: layers[0].update(fields))


def with_other_configuration():
    layout = layout_of(SMALL)
    name = layout.configuration["digest"]
    layout.blobs[name] = layout.blobs[name].replace(b"/bin", b"/bad")
    return layout


def with_a_charts_configuration():
    layout = Layout()
    layout.image(SMALL)
    other = {**layout.configuration, "mediaType": "application/x-chart"}
    return layout.tag(layout.document("manifest.v1+json", config=other, layers=layout.layers))


def with_nested_indexes():
    layout = Layout()
    entry = layout.image(SMALL)
    for _ in range(4):
        entry = layout.document("index.v1+json", manifests=[entry])
    return layout.tag(entry)


def flip(data, offset):
    return data[:offset] + bytes([data[offset] ^ 1]) + data[offset + 1:]


def huge_member():
    return member("huge", size=1 << 40)[0].tobuf(tarfile.GNU_FORMAT) + bytes(1024)


NOISY = tar("first", member("noise", NOISE))
DAMAGE = {
    "changed blob": (lambda: with_layer_blob(lambda blob: flip(blob, 5000)), "wrong digest"),
    "harmless change": (lambda: with_layer_blob(lambda blob: flip(blob, 5)), "wrong digest"),
    "short blob": (lambda: with_layer_blob(lambda blob: blob[:-100]), "cut short"),
    "long blob": (lambda: with_layer_blob(lambda blob: blob + b"\0"), "more than the"),
    "no blob": (lambda: with_layer_blob(lambda blob: None), "No such file"),
    "configuration": (with_other_configuration, "wrong digest"),
    "diff_id": (lambda: layout_of(SMALL, rootfs={"diff_ids": [digest(b"")]}), "for the diff_id"),
    "no diff_id": (lambda: layout_of(SMALL, rootfs={}), "diff_ids for 0"),
    "no layers": (lambda: layout_of(SMALL, rootfs={"type": "layers+base"}), "not made of layers"),
    "short layer": (lambda: layout_of(NOISY[:5000]), "cut short"),
    "path as digest": (lambda: with_descriptor(digest="sha256:../../x"), "in place of a digest"),
    "size": (lambda: with_descriptor(size=-1), "no valid size"),
    "artifact": (lambda: with_descriptor(mediaType="text/\x1b[2J"), r"text/\x1b[2J"),
    "no image": (with_a_charts_configuration, "type is 'application/x-chart'"),
    "platform": (lambda: layout_of(SMALL, architecture="mips"), "is for linux/mips"),
    "environment": (lambda: layout_of(SMALL, config={"Env": ["A"]}), "NAME=VALUE"),
    "no index": (lambda: tar("blobs/sha256/"), "index.json"),
    "no JSON": (lambda: tar(member("manifest.json", b"[{")), "no valid JSON"),
    "nothing": (lambda: b"", "cannot import"),
    "no tar": (lambda: NOISE, "no tar file"),
    "short tar": (lambda: NOISY[:5000], "cut short"),
    "tar cut between members": (lambda: NOISY[:512], "no end marker"),
    "bad header": (lambda: flip(NOISY, 515), "damaged"),
    "short gzip": (lambda: gzip.compress(NOISY)[:-4], "cut short"),
    "bad gzip": (lambda: flip(gzip.compress(NOISY), 5000), "damaged"),
    "too large": (huge_member, "limit of 256G"),
    "too deep": (lambda: tar("d/" * 201 + "file"), "limit of 200"),
    "too deep by link": (lambda: tar(symlink("a", "d/" * 150), "a/" + "d/" * 60), "limit of 200"),
    "too many layers": (lambda: layout_of(*[b""] * 501), "limit of 500"),
    "too much JSON": (lambda: layout_of(SMALL, padding="x" * (8 << 20)), "limit of 8M"),
    "too many indexes": (with_nested_indexes, "nested more than 4"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_or_excessive_input_is_refused(user, damage):
    make, reason = DAMAGE[damage]
    assert reason in refusal(user, make())


def test_a_refused_import_leaves_no_files_of_other_owners(subordinate):
    closed = member("closed/", mode=0o700, uid=7)
    assert "'..'" in refusal(subordinate, tar(closed, "closed/file", "../file"))


@needs_root
def test_a_bootstrapped_image_is_listed_by_its_release(root):
    root.write("small.tar", SMALL)
    root.write("programs/mmdebstrap", f"#!/bin/sh\ncat {root.workspace}/small.tar\n", 0o755)
    root.cordon("key", "create", "team")
    script = 'mount --bind programs /usr/local/bin; "$0" tenant base team --release trixie'

    root.execute("unshare", "--mount", "sh", "-ec", script, root.program)

    [image] = root.records("tenant", "do", "team", "image", "list")
    assert image["source"] == "mmdebstrap trixie"
    pull = "tenant", "do", "team", "image", "pull", "localhost:1/other", "base"
    assert "there is an image base already" in root.cordon(*pull, status=1).stderr
