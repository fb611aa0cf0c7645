"""What is said to be on the disk is, and a disk that fails is not taken for one that works."""

import re
import sqlite3
from contextlib import closing

from served_builds import Build
from served_files import Volume
from serving import Server
from trees import staged_id


def refuses_without_the_disk(host, *arguments):
    """As a disk would, it fails one sync, and lets the next succeed without writing anything."""
    # A commit to an empty log would sync by itself.
    host.cordon("gate", "any", input="{}", status=None)
    done = host.struck("fsync,fdatasync", 1, "error=EIO", *arguments)
    return done.returncode == 1 and "to the disk: Input/output error" in done.stderr


def synced(host, *arguments):
    """The paths of the descriptors that a command syncs, in order."""
    trace = host.top / "trace"
    host.execute("strace", "-yo", trace, "-e", "fsync,fdatasync,syncfs", host.program, *arguments)
    return re.findall(r"<(.*)>\)", trace.read_text())


def test_a_write_is_not_acknowledged_if_its_sync_fails(user):
    sandbox = staged_id(user.inside("echo text > file"))
    user.cordon("tenant", "set", "acme")
    assert refuses_without_the_disk(user, "secret", "revoke", "KEY")
    assert refuses_without_the_disk(user, "key", "create", "acme")
    assert refuses_without_the_disk(user, "quarantine", sandbox)
    user.cordon("secret", "revoke", "OTHER")


def test_files_stay_until_the_removal_of_their_record_is_on_the_disk(user):
    user.cordon("export", staged_id(user.inside("echo text > file")), "file")
    user.cordon("volume", "create", "cache")
    assert refuses_without_the_disk(user, "artifact", "rm", "file")
    assert refuses_without_the_disk(user, "volume", "rm", "cache")
    assert list(user.state.glob("artifacts/sha256/*")) and list(user.state.glob("volumes/*"))


def test_a_new_name_is_synced_with_its_directory(user):
    sandbox = staged_id(user.inside("echo text > file"))
    user.cordon("export", sandbox, "file")
    out = user.mkdir(user.top / "out")
    ceiling = user.write(user.top / "ceiling.yaml", "limits: {memory: 1G}")
    for directory, *arguments in [
        (out, "artifact", "get", "file", "--to", out / "copy"),
        (out / "evidence", "quarantine", sandbox, "--evidence", out / "evidence"),
        (user.state / "tenants/acme", "tenant", "set", "acme", "--ceiling", ceiling),
    ]:
        assert str(directory) in synced(user, *arguments)


def test_a_database_without_a_log_is_synced_after_its_last_commit(root):
    root.cordon("secret", "revoke", "KEY")
    with closing(sqlite3.connect(root.state / "cordon.db")) as database:
        database.execute("PRAGMA journal_mode = DELETE")
    assert synced(root, "secret", "revoke", "OTHER")[-1] == str(root.state)


def test_a_file_system_mounted_in_the_destination_is_synced_too(root):
    sandbox = staged_id(root.inside("mkdir inner; echo text > inner/file"))
    inner = root.mkdir(root.top / "out/inner")
    root.execute("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", inner)
    try:
        assert str(inner) in synced(root, "export", sandbox, "inner", "--to", inner.parent)
    finally:
        root.execute("umount", inner)


def test_files_are_copied_where_the_kernel_cannot_do_it(user):
    sandbox = staged_id(user.inside("seq 20000 > file; truncate -s 1M file; echo end >> file"))
    assert user.struck("sendfile", "1+", "error=EINVAL", "apply", sandbox).returncode == 0
    numbers = "".join(f"{number}\n" for number in range(1, 20001))
    assert user.read("file") == numbers.ljust(2**20, "\0") + "end\n"


def test_a_deep_tree_is_removed_where_a_rename_takes_no_flags(user):
    user.cordon("volume", "create", "deep")
    [volume] = user.state.glob("volumes/*")
    user.outside(f"mkdir -p {volume}/lifted-0/{'a/' * 300}; touch {volume}/lifted-1")
    assert user.struck("renameat2", "1+", "error=EINVAL", "volume", "rm", "deep").returncode == 0
    assert not volume.exists()


def test_a_copy_does_without_attributes_that_cannot_be_had(root):
    root.cordon("create", "box")
    try:
        mark = "import os; open('file', 'w'); os.setxattr('file', 'user.mark', b'1')"
        root.cordon("exec", "box", "--", "python3", "-Sc", mark)
        for call, number in ("flistxattr", "EOPNOTSUPP"), ("fgetxattr", "ENODATA"):
            done = root.struck(call, "1+", f"error={number}", "diff", "box")
            assert done.returncode == 0, done.stderr
    finally:
        root.cordon("rm", "box")


def test_the_server_syncs_a_builds_upload_and_needs_no_sendfile(user):
    trace, start = user.top / "trace", user.start
    user.start = lambda *command, **options: start(
        "strace", "-Dfyo", trace, "-e", "fsync,sendfile", "-e", "inject=sendfile:error=EINVAL",
        *command, **options)
    with closing(Server(user)) as server:
        Build(server, "sent").upload("file")
        home = user.state / "tenants/default"
        paths = re.findall(r"fsync\(\d+<(.*)>", trace.read_text())
        assert paths[-2:] == [f"{home}/uploads", str(home)]

        volume = Volume(server, "out", server.make_tenant("gated", "--reads", "gated"))
        content = b"line\n" * 60_000
        volume.request("PUT", "file", "file", content)
        assert volume.request("GET", "file", "file").content == content
        assert re.search(r"sendfile\(\d+<(socket|TCP)", trace.read_text())
