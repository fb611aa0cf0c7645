"""--hide, --show, and the .env files that are hidden by default."""

import pytest

from trees import changes, leftovers, snapshot

MODES = ["staged", "direct", "readonly"]


def readable(host, *flags):
    """The files in which the sandbox can find the canary."""
    done = host.inside("grep -Rl canary . || :", *flags)
    return {line.removeprefix("./") for line in done.stdout.splitlines()}


def plant(host, *paths):
    for path in paths:
        host.write(path, "canary\n")
    return set(paths)


@pytest.mark.parametrize("mode", MODES)
def test_env_files_are_hidden_until_shown(host, mode):
    hidden = plant(host, ".env", ".env.local")
    seen = plant(host, ".env.example", ".env.local.sample", ".envrc", "app/.env")
    flags = ["--workspace", mode]

    assert readable(host, *flags) == seen
    assert readable(host, *flags, "--show", ".env") == seen | {".env"}
    assert readable(host, *flags, "--show", ".env*") == seen | hidden


def test_directory_named_env_is_not_hidden(host):
    assert plant(host, ".env/pyvenv.cfg") == readable(host)


PATHS = ["a.pem", "keys/b.pem", "keys/public/c.pem", "app/keys/d", "app/e", "file/keys"]


@pytest.mark.parametrize("mode", ["staged", "direct"])
def test_patterns(host, mode):
    everything = plant(host, *PATHS)
    cases = [
        ("--hide *.pem", {"a.pem", "keys/b.pem", "keys/public/c.pem"}),
        ("--hide keys/", {"keys/b.pem", "keys/public/c.pem", "app/keys/d"}),
        ("--hide keys", {"keys/b.pem", "keys/public/c.pem", "app/keys/d", "file/keys"}),
        ("--hide ./keys", {"keys/b.pem", "keys/public/c.pem"}),
        ("--hide keys/*.pem", {"keys/b.pem"}),
        ("--hide app/**/d", {"app/keys/d"}),
        ("--hide ./keys --show keys/public", {"keys/b.pem"}),
        ("--hide *.pem --show c.pem", {"a.pem", "keys/b.pem"}),
        (f"--hide {host.workspace}/app/e", {"app/e"}),
        ("--hide ~/project/*.pem", {"a.pem"}),
        ("--hide nothing", set()),
    ]
    for flags, hidden in cases:
        seen = readable(host, "--workspace", mode, *flags.split())
        assert (flags, everything - seen) == (flags, hidden)


@pytest.mark.parametrize("flag", ["--read", "--write", "--copy"])
def test_path_of_the_host_is_hidden_in_a_grant(host, flag):
    plant(host, host.home / "data/token", host.home / "data/open")

    done = host.inside("grep -rl canary ~/data", flag, "~/data", "--hide", "~/data/token")

    assert done.stdout == f"{host.home}/data/open\n"


@pytest.mark.parametrize("flags", [["--apply"], ["--workspace", "direct"]])
@pytest.mark.parametrize(
    "script",
    [
        "echo new > .env; echo new > config/keys/key",
        "rm -rf .env config",
        "mv .env moved; mv config/keys keys; mv config renamed",
        "rm -rf config; ln -s /tmp config",
        "ln .env linked; chmod 666 .env",
    ],
)
def test_hidden_files_stay_as_they_are(host, flags, script):
    hidden = {path.encode() for path in plant(host, ".env", "config/keys/key")}
    host.write("config/open", "")
    before = snapshot(host.workspace)

    host.inside(f"set +e; {script}; true", "--hide", "config/keys", *flags)

    after = snapshot(host.workspace)
    assert {path: before[path] for path in hidden} == {
        path: entry for path, entry in after.items() if entry[1] == b"canary\n"
    }


def test_write_over_a_hidden_file_is_named_and_dropped(host):
    plant(host, ".env")

    done = host.inside("echo own > .env; cat .env; touch other")

    assert done.stdout == "own\n"
    assert ".env is not kept" in done.stderr and "--show" in done.stderr
    assert changes(host) == {"other": "added"}
    host.inside("echo own > .env", "--show", ".env", "--apply")
    assert host.read(".env") == "own\n"


@pytest.mark.parametrize("flags", [["--apply"], ["--workspace", "direct"]])
def test_hidden_link_hides_its_target_in_later_runs_too(host, flags):
    plant(host, "secrets/key")
    host.outside("ln -s secrets middle; ln -s middle/key .env")

    host.inside("rm .env middle || :; ln -sfn elsewhere .env || :", *flags)

    assert readable(host, *flags) == set()
    assert readable(host, "--show", ".env") == {".env", "middle/key", "secrets/key"}


@pytest.mark.parametrize("mode", MODES)
def test_hiding_leaves_no_trace(host, mode):
    plant(host, ".env", "shared/locked/key")
    host.outside("chmod 770 shared; chmod 500 shared/locked")
    before = snapshot(host.workspace)
    script = "stat -c %a shared shared/locked; touch shared/locked 2>&- || :"

    done = host.inside(script, "--workspace", mode, "--hide", "key", "--hide", "absent")

    assert (done.stdout, done.stderr) == ("770\n500\n", "")
    assert (snapshot(host.workspace), leftovers(host)) == (before, [])


def test_new_env_file_in_a_large_directory_is_hidden(host):
    """The names in a large directory that has been quiet for two seconds are remembered."""
    host.outside("seq -f 'a-rather-long-file-name-%g' 1500 | xargs touch; sleep 2.1")
    assert readable(host) == readable(host) == set()

    plant(host, ".env.new")

    assert readable(host) == set()
    assert readable(host, "--show", ".env.new") == {".env.new"}


def test_nested_namespaces_in_a_direct_workspace_get_a_warning(host):
    plant(host, ".env")
    nested = host.policy("nested: true")

    assert "can rename or delete" in host.inside("true", *nested, "--workspace", "direct").stderr
    assert host.inside("true", *nested).stderr == ""


def test_hiding_that_would_miss_or_clash_is_refused_with_the_fix(host):
    plant(host, ".env", "secrets-of-the-project/key")

    slashed = host.inside("true", "--hide", "/secrets-of-the-project", status=125)
    granted = host.inside("true", "--read", ".env", status=125)

    assert "write ./secrets-of-the-project" in slashed.stderr and "--show" in granted.stderr
    flags = ["--hide", "./secrets-of-the-project", "--read", ".env", "--show", ".env"]
    assert readable(host, *flags) == {".env"}


@pytest.mark.parametrize("mode", MODES)
def test_path_through_a_link_or_into_git_is_hidden(host, mode):
    host.git_init()
    plant(host, "real/key", ".git/token")
    host.outside("ln -s real config")
    flags = ["--workspace", mode]

    assert readable(host, *flags) == {"real/key", "config/key", ".git/token"}
    assert readable(host, *flags, "--hide", "config/key", "--hide", ".git/token") == set()


@pytest.mark.parametrize("closed", ["secrets", "../data/inner"])
def test_closing_a_directory_does_not_uncover_what_it_holds(user, closed):
    plant(user, "secrets/key", "../data/inner/token")
    user.outside("ln -s secrets/key .env")
    flags = ["--workspace", "direct", "--write", "~/data", "--hide", "~/data/inner/token"]

    assert user.inside(f"cat .env ~/data/inner/token; chmod 0 {closed}", *flags).stdout == ""

    assert "chmod u+rx" in user.inside("true", *flags, status=125).stderr


def test_env_file_that_leads_into_the_system_is_hidden(root):
    root.outside("ln -s /opt/app.env .env; ln -s /dev/null .env.local")
    script = 'mount -t tmpfs -o mode=755 none /opt; echo canary >/opt/app.env; exec "$@"'

    def shown(*flags):
        command = ["unshare", "-m", "sh", "-ec", script, "sh", root.program, "run", *flags]
        return root.execute(*command, "--", "sh", "-ec", "cat .env; echo >/dev/null").stdout

    assert (shown(), shown("--show", ".env")) == ("", "canary\n")


def test_link_to_a_folder_within_the_system_is_hidden_but_not_the_whole(host):
    host.outside("ln -s /usr/share/doc secrets; ln -s /usr everything")
    assert host.inside("ls secrets/").stdout != ""
    flags = ["--hide", "secrets", "--hide", "everything"]
    assert host.inside("ls /usr/share/doc", *flags).stdout == ""
