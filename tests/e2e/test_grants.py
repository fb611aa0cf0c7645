"""--read, --write and --copy, and the state directory that none of them opens."""

import pytest

from trees import changes, leftovers, snapshot


@pytest.fixture
def data(host):
    host.write(host.home / "data/file", "old\n", 0o600)
    host.write(host.home / "sibling", "canary\n")
    return host.home / "data"


def test_read_shows_one_path_and_refuses_writes(host, data):
    assert host.inside("cat ~/data/file", status=1).stdout == ""

    script = "cat ~/data/file ~/sibling || echo new > ~/data/file"
    done = host.inside(script, "--read", data, status=2)

    assert done.stdout == "old\n"
    assert "Read-only file system" in done.stderr
    assert host.read(data / "file") == "old\n"


def test_write_goes_straight_to_the_host(host, data):
    done = host.inside("cd ~/data; echo new > file; touch added ../outside", "--write", data)

    assert (host.read(data / "file"), (data / "added").stat().st_uid) == ("new\n", host.uid)
    assert not (host.home / "outside").exists()
    assert (done.stderr, leftovers(host)) == ("", [])


def test_copy_is_writable_and_never_comes_back(host, data):
    before = snapshot(data)
    script = "cd ~/data; echo new >> file; mv file moved; cat moved; stat -c %a moved"

    done = host.inside(script, "--copy", data, "--apply")

    assert (done.stdout, done.stderr) == ("old\nnew\n600\n", "")
    assert snapshot(data) == before


@pytest.mark.parametrize("flag", ["--read", "--write", "--copy"])
def test_single_file_by_relative_path_tilde_or_link(host, data, flag):
    (host.home / "alias").symlink_to("data")
    for path, seen_at in [("../data/file", "data"), ("~/data/file", "data"), ("~/alias", "alias")]:
        assert host.inside(f"cat ~/{seen_at}/file", flag, path).stdout == "old\n"


@pytest.mark.parametrize("flag", ["--read", "--write", "--copy"])
def test_link_in_a_grant_leads_nowhere(host, data, flag):
    (data / "link").symlink_to(host.home / "sibling")

    assert host.inside("cat ~/data/link", flag, data, status=1).stdout == ""
    assert host.inside("cat ~/data/link", flag, data, "--read", "~/sibling").stdout == "canary\n"


def test_grants_nest_and_the_deepest_decides(host, data):
    host.mkdir(data / "out")

    host.inside("touch ~/data/out/a; ! touch ~/data/b", "--write", data / "out", "--read", data)
    host.inside("touch ~/data/c; ! touch ~/data/out/d", "--write", data, "--read", data / "out")

    assert set(snapshot(data)) == {b"file", b"out", b"out/a", b"c"}


def test_grants_inside_a_staged_workspace(host):
    for name in "out", "fixed", "scratch":
        host.mkdir(name)
    flags = ["--write", "out", "--read", "fixed", "--copy", "scratch"]

    host.inside("touch out/a scratch/b staged; ! touch fixed/c", *flags)

    assert changes(host) == {"staged": "added"}
    assert set(snapshot(host.workspace)) == {b"out", b"out/a", b"fixed", b"scratch"}


def test_writable_grant_above_the_workspace_leaves_it_staged(host):
    host.inside("touch staged ../direct", "--write", host.home)

    assert changes(host) == {"staged": "added"}
    assert (host.home / "direct").exists() and snapshot(host.workspace) == {}


@pytest.mark.parametrize(
    "flags, reason",
    [
        (["--read", "missing"], "No such file"),
        (["--write", "/"], "name something narrower"),
        (["--read", "/proc/1"], "name something narrower"),
        (["--write", "."], "use --workspace"),
        (["--read", "../data", "--write", "../data"], "keep one"),
        (["--read", "../pipe"], "not a file or a directory"),
        (["--read", "../data/file", "--hide", "~/data"], "is hidden"),
    ],
)
def test_wrong_grant_is_refused_in_one_line(host, data, flags, reason):
    host.outside("mkfifo ../pipe")

    done = host.inside("echo ran", *flags, status=125)

    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert reason in done.stderr


def test_link_in_the_workspace_cannot_redirect_a_grant(host, data):
    (host.workspace / "input").symlink_to(data)
    (host.home / "alias").symlink_to("project/input")

    for path in "input", "input/file", "~/alias":
        assert "a link leads it out" in host.inside("true", "--read", path, status=125).stderr
    assert host.inside("cat input/file", "--read", data).stdout == "old\n"


@pytest.mark.parametrize("flag", ["--read", "--write", "--copy"])
def test_state_is_masked_under_every_grant(host, flag):
    host.inside("echo canary > staged")
    host.write(host.state.parent / "beside", "seen\n")
    script = f"""cd {host.state.parent}; cat beside; ls -A cordon
        touch cordon/planted || :; mv cordon moved || :; mv ../state ../moved || :
        grep -rl canary ~/.local || :"""

    for granted in host.home, host.state.parent:
        assert host.inside(script, flag, granted).stdout == "seen\n"
    assert not (host.state / "planted").exists()
    assert changes(host) == {"staged": "added"}

    for granted in host.state, host.state / "staged":
        assert "its own state" in host.inside("true", flag, granted, status=125).stderr


@pytest.mark.parametrize("mode", ["staged", "direct", "readonly"])
def test_state_inside_the_workspace_is_masked(host, mode):
    env = {"CORDON_HOME": str(host.workspace / "deep/state")}
    host.write("deep/beside", "")
    script = "find . -type f; rm -rf deep 2>&- || :"
    flags = ["--apply"] if mode == "staged" else ["--workspace", mode]

    done = host.inside(script, *flags, env=env)

    assert done.stdout == "./deep/beside\n"
    assert (host.workspace / "deep/beside").exists() == (mode == "readonly")
    host.cordon("audit", "verify", env=env)
    assert host.records("audit", env=env)[0]["action"] == "sandbox.start"


def test_default_state_is_masked_while_another_is_in_use(host):
    host.inside("true")
    env = {"CORDON_HOME": str(host.top / "state")}

    assert host.inside(f"ls -A {host.state}", "--read", host.home, env=env).stdout == ""
    assert list(host.state.iterdir())


def test_nested_namespaces_cannot_have_the_state_in_a_writable_grant(host, data):
    nested = host.policy("nested: true")

    assert "own state" in host.inside("true", *nested, "--write", host.home, status=125).stderr
    host.inside("true", *nested, "--write", data)


def test_link_in_the_workspace_cannot_turn_a_write_grant_past_the_stage(host):
    host.git_init()
    host.outside("ln -s .git out")

    assert "leads it within" in host.inside("true", "--write", "out", status=125).stderr
    assert "leads it within" in host.inside("true", "--result", "out/config", status=125).stderr
    host.inside("cat out/HEAD", "--read", "out")


def test_link_in_a_project_that_is_not_the_workspace_cannot_redirect_a_grant(host, data):
    (host.workspace / "input").symlink_to(data)
    host.write("rules.yaml", "files: {read: [input]}")

    without = host.inside("true", "--workspace", "none", "--read", "input", status=125)
    below = host.inside("true", "--policy", "../rules.yaml", cwd=host.mkdir("sub"), status=125)

    assert "a link leads it out" in without.stderr and "a link leads it out" in below.stderr
    (host.home / "alias").symlink_to(host.mkdir(host.top / "disk"))
    host.inside("ls ~/alias", "--workspace", "none", "--read", "alias", cwd=host.home)


def test_protected_trees_in_a_write_grant_cannot_be_moved_aside(host):
    workspace = host.mkdir(host.home / "code/group/project")
    rules = host.write(host.home / "code/settings/fixed/rules.yaml", "files: {read: [.]}")
    script = "cd ~/code; mkdir new; mv new moved; for name in group settings; do mv $name x; done"

    done = host.cordon("run", "--write", "~/code", "--policy", rules, "--", "sh", "-c", script,
                       cwd=workspace, status=1)

    assert done.stderr.count("busy") == 2
    assert {path.name for path in (host.home / "code").iterdir()} == {"group", "settings", "moved"}


def test_link_on_the_way_to_the_state_cannot_be_replaced(host):
    host.mkdir(host.home / ".local")
    (host.home / ".local/state").symlink_to(host.mkdir(host.home / "disk"))

    host.inside("touch ~/.local/other; ! rm ~/.local/state", "--write", "~/.local")

    assert (host.home / ".local/state").is_symlink()


def test_closed_directory_does_not_uncover_the_default_state(user):
    user.inside("true")
    user.state.parent.chmod(0)
    env = {"CORDON_HOME": str(user.top / "state")}

    assert "chmod u+rx" in user.inside("true", "--write", "~/.local", env=env, status=125).stderr
    user.inside("true", env=env)
    user.state.parent.chmod(0o700)


def test_copy_keeps_hard_links(host, data):
    host.outside("ln ../data/file ../data/again")
    assert host.inside("stat -c %h ~/data/file", "--copy", data).stdout == "2\n"


def test_link_elsewhere_in_the_repository_cannot_redirect_a_grant(host, data):
    host.git_init()
    host.outside(f"ln -s {data} shared; ln -s . everything")

    for path in "../shared", "../everything":
        done = host.inside("true", "--read", path, cwd=host.mkdir("package"), status=125)
        assert "a link leads it" in done.stderr
    host.inside("true", "--workspace", "none", "--read", "everything", status=125)


def test_link_that_names_a_read_only_grant_cannot_be_replaced(host):
    host.write("first/file", "old\n")
    host.outside("ln -s first data")

    host.inside("cat data/file; touch other; ! rm data", "--workspace", "direct", "--read", "data")

    assert (host.workspace / "data").is_symlink()


def test_result_is_not_written_through_what_a_sandbox_left(host, data):
    flags = ["--write", host.mkdir(host.home / "out")]
    host.inside("cd ~/out; ln -s ../data logs; mkfifo pipe", *flags)

    for name in "logs/file", "pipe":
        host.inside("true", *flags, "--result", host.home / "out" / name, status=125)
    host.inside("true", *flags, "--result", host.home / "out/result")

    assert (data / "file").read_text() == "old\n"


def test_nested_namespaces_cannot_have_a_link_to_the_state_in_a_writable_grant(host):
    flags = ["--write", host.mkdir(host.home / "out")]
    (host.home / "out/link").symlink_to(host.mkdir(host.home / "real"))
    env = {"CORDON_HOME": str(host.home / "out/link/state")}

    done = host.inside("true", *flags, *host.policy("nested: true"), env=env, status=125)

    assert "its own state" in done.stderr
    host.inside("true", *flags, env=env)
