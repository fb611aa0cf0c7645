"""The four workspace modes, and what a staged run leaves behind."""

import os

import pytest

from trees import changes, leftovers, snapshot, staged_id

EDIT = "echo new > kept; echo new > added; rm doomed"


@pytest.fixture
def project(host):
    host.write("kept", "old\n")
    host.write("doomed", "old\n")
    return host


def test_staged_writes_reach_the_host_only_by_apply(project):
    before = snapshot(project.workspace)

    done = project.inside(f"{EDIT}; pwd; cat kept; ls")

    assert done.stdout == f"{project.workspace}\nnew\nadded\nkept\n"
    assert done.stderr.count("\n") == 1
    assert done.stderr.startswith("cordon: 3 changes staged; review with: cordon diff ")
    assert snapshot(project.workspace) == before
    project.cordon("apply", staged_id(done))
    assert project.outside("cat kept; ls").stdout == "new\nadded\nkept\n"
    assert leftovers(project) == []


def test_direct_writes_at_once_and_stages_nothing(project):
    done = project.inside(EDIT, "--workspace", "direct")

    assert project.outside("cat kept; ls").stdout == "new\nadded\nkept\n"
    assert (project.workspace / "added").stat().st_uid == project.uid
    assert (done.stderr, leftovers(project)) == ("", [])


def test_readonly_refuses_every_kind_of_write(project):
    before = snapshot(project.workspace)
    for write in ["echo x > kept", "touch added", "rm doomed", "chmod 600 kept", "mv kept k"]:
        done = project.inside(f"cat kept; {write}", "--workspace", "readonly", status=None)
        assert (done.stdout, "Read-only file system" in done.stderr) == ("old\n", True)
        project.inside(write)
    assert snapshot(project.workspace) == before


def test_none_starts_in_an_empty_home(project):
    script = f"pwd; test -e {project.workspace}/kept || echo absent; touch scratch"

    done = project.inside(script, "--workspace", "none")

    assert (done.stdout, done.stderr) == (f"{project.home}\nabsent\n", "")
    assert not (project.home / "scratch").exists()
    assert "absent" not in project.inside(script).stdout


@pytest.mark.parametrize("place", ["/", "/etc", "/home", "/proc", "home", "link to home"])
def test_unfit_workspace_is_refused_with_the_fix(host, place):
    (host.top / "link to home").symlink_to(host.home)

    done = host.inside("echo ran", cwd=host.top / place, status=125)

    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert "--workspace none" in done.stderr
    assert host.inside("echo ran", "--workspace", "none", cwd=host.top / place).stdout == "ran\n"


def test_workspace_above_the_home_does_not_show_it(host):
    host.write(host.home / ".ssh/key", "canary")
    host.write(host.top / "beside", "seen\n")

    done = host.inside("cat beside; cat home/.ssh/key", cwd=host.top, status=1)

    assert done.stdout == "seen\n"


@pytest.mark.parametrize("mode", ["staged", "direct", "readonly"])
def test_workspace_may_have_any_name(host, mode):
    place = host.mkdir(host.home / "a b,c:d\\e\n=é")
    host.write(place / "file", "seen\n")
    host.write(place / ".env", "canary\n")

    assert host.inside("cat file .env 2>&- || :", "--workspace", mode, cwd=place).stdout == "seen\n"


def test_run_that_changes_nothing_leaves_nothing(project):
    project.write("locked/file", "old\n")
    project.outside("chmod 555 locked")
    scripts = [
        "true",
        "touch kept locked/file",
        "echo old > kept",
        "mkdir -p a/b; touch a/b/c; rm -r a",
        "mv kept other; mv other kept",
        "mv locked other; mv other locked",
        "chmod 600 kept; chmod 644 kept",
        "touch /tmp/file ~/file",
    ]
    for script in scripts:
        assert (script, project.inside(script).stderr, leftovers(project)) == (script, "", [])


def test_changes_of_a_failed_command_are_kept(project):
    done = project.inside("touch added; exit 7", status=7)

    assert changes(project, staged_id(done)) == {"added": "added"}


def test_each_run_starts_from_the_host(project):
    project.inside("echo new > kept")

    assert project.inside("cat kept").stdout == "old\n"


@pytest.mark.parametrize("flags", [["--apply"], ["--workspace", "direct"]])
def test_root_leaves_files_to_the_owner_of_the_workspace(root, flags):
    root.write("directory/kept", "old\n", 0o600)
    root.outside("chown -R 61234:61235 .; chmod 700 .")

    root.inside("echo new >> directory/kept; mkdir -p a/b; touch a/b/c; ln -s a link", *flags)

    after = snapshot(root.workspace, owners=True)
    assert len(after) == 6
    assert {entry[2:] for entry in after.values()} == {(61234, 61235)}
    assert after[b"directory/kept"][:2] == ("-rw-------", b"old\nnew\n")


def test_file_of_another_group_is_diagnosed_by_name(user):
    if os.geteuid() != 0:
        pytest.skip("only root can give a user a second group")
    os.chown(user.write("shared", "old\n"), -1, 61235)

    done = user.inside("echo new >> shared", status=2, extra_groups=[61235])

    assert "shared has another owner or group" in done.stderr
    user.inside("echo new >> shared", "--workspace", "direct")
    assert user.read("shared") == "old\nnew\n"


def test_mount_in_the_workspace_is_diagnosed_by_name(host):
    if os.geteuid() != 0:
        pytest.skip("only root can mount a file system for the test")
    host.mkdir("volume")
    script = (
        "mount -t tmpfs none volume; echo seen > volume/file; "
        f'exec setpriv --reuid {host.uid} --regid {host.gid} --clear-groups "$@"'
    )

    def run(*flags, **options):
        command = ["unshare", "-m", "sh", "-ec", script, "sh", host.program, "run", *flags]
        return host.execute(*command, "--", "cat", "volume/file", user=0, group=0, **options)

    assert "another file system is mounted at volume" in run(status=125).stderr
    assert run("--workspace", "readonly").stdout == "seen\n"


def test_a_state_directory_without_attributes_is_diagnosed_by_name(user):
    if os.geteuid() != 0:
        pytest.skip("only root can mount a file system for the test")
    user.mkdir(user.state)
    script = (
        f"mount -t ramfs -o mode=700 none {user.state}; chown {user.uid} {user.state}; "
        f'exec setpriv --reuid {user.uid} --regid {user.gid} --clear-groups "$@"'
    )

    def run(*flags, **options):
        command = ["unshare", "-m", "sh", "-ec", script, "sh", user.program, "run", *flags]
        return user.execute(*command, "--", "true", user=0, group=0, **options)

    assert "has no extended attributes; set CORDON_HOME" in run(status=125).stderr
    run("--workspace", "direct")
