"""Toolchains in the home directory, and what is said of a command that cannot start."""

import shlex
import shutil

import pytest

# For each: its entry on PATH, the files that its program needs, and credentials that lie nearby.
LAYOUTS = {
    "nvm": (
        ".nvm/versions/node/v20.0.0/bin",
        [".nvm/versions/node/v20.0.0/lib/node_modules/npm/cli.js"],
        [".npmrc", ".nvm/.npmrc", ".nvm/versions/node/v20.0.0/etc/npmrc"],
    ),
    "pyenv": (
        ".pyenv/shims",
        [".pyenv/libexec/pyenv", ".pyenv/version", ".pyenv/versions/3.12.1/lib/os.py"],
        [".pypirc", ".pyenv/.git/config", ".pyenv/plugins/private/.git/config"],
    ),
    "rustup": (
        ".cargo/bin",
        [".rustup/settings.toml", ".rustup/toolchains/stable/bin/rustc"],
        [".cargo/credentials.toml", ".cargo/credentials", ".cargo/config.toml"],
    ),
    "uv": (
        ".local/bin",
        [".local/share/uv/python/cpython/bin/python", ".local/share/uv/tools/ruff/bin/ruff"],
        [".local/share/uv/credentials/credentials.toml", ".config/uv/uv.toml"],
    ),
    "pip": (
        ".local/bin",
        [".local/lib/python3.11/site-packages/it.py", ".local/share/pipx/venvs/it/bin/it"],
        [".local/share/keyrings/login.keyring", ".local/state/token", ".config/pip/pip.conf"],
    ),
    "go": ("go/bin", [], ["go/src/private/main.go", ".config/go/env", ".netrc"]),
    "venv": ("envs/it/bin", ["envs/it/pyvenv.cfg", "envs/it/lib/it.py"], ["envs/it/pip.conf"]),
}


def program(host, path, script="echo ran"):
    return host.write(path, f"#!/bin/sh\n{script}\n", 0o755)


def on_path(*directories):
    return {"PATH": ":".join([*map(str, directories), "/usr/bin", "/bin"])}


def link(host, path, target):
    host.mkdir(path.parent)
    path.symlink_to(target)


def follow_advice(host, command, **options):
    """Expects the command to be missing, and runs it with the flags that are then suggested."""
    refusal = host.cordon("run", "--", command, status=127, **options).stderr
    assert refusal.count("\n") == 1
    flags = shlex.split(refusal.partition("allow it with: ")[2])
    assert host.cordon("run", *flags, "--", command, **options).stdout == "ran\n"
    return flags


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_toolchain_works_without_its_credentials(host, name):
    entry, needed, credentials = LAYOUTS[name]
    for path in needed:
        host.write(host.home / path, "needed\n", 0o600)
    for path in credentials:
        host.write(host.home / path, "canary\n")
    program(host, host.home / entry / "tool", f"cd; cat /dev/null {' '.join(needed)}")
    environment = on_path(host.home / entry)

    assert host.cordon("run", "--", "tool", env=environment).stdout == "needed\n" * len(needed)
    search = "cd; grep -Rl canary . || true"
    assert host.inside(search, env=environment).stdout == ""
    grants = [word for path in credentials for word in ("--read", host.home / path)]
    assert len(host.inside(search, *grants, env=environment).stdout.split()) == len(credentials)


def test_a_toolchain_is_read_only(host):
    tool = program(host, host.home / ".local/bin/tool")
    change = f"echo 'echo changed' >{tool}"
    refusal = host.inside(change, env=on_path(tool.parent), status=2)
    assert "Read-only file system" in refusal.stderr
    assert host.execute(tool).stdout == "ran\n"

    host.inside(change, "--write", tool.parent, env=on_path(tool.parent))
    assert tool.read_text() == "echo changed\n"


def test_a_toolchain_that_is_not_on_path_is_not_given(host):
    tool = program(host, host.home / ".cargo/bin/tool")
    host.inside(f"test ! -e {tool}")
    host.inside(f"test -e {tool}", env=on_path(tool.parent))


def test_a_part_that_is_a_link_gives_nothing_more(host):
    key = host.write(host.home / ".ssh/key", "canary\n")
    tool = program(host, host.home / ".local/bin/tool", "cat ~/.local/lib/key")
    link(host, host.home / ".local/lib", key.parent)
    assert host.inside("tool", env=on_path(tool.parent), status=1).stdout == ""
    assert host.inside("tool", "--read", key, env=on_path(tool.parent)).stdout == "canary\n"


def test_a_link_in_the_workspace_cannot_ask_for_a_toolchain(host):
    host.write(host.home / "other/pyvenv.cfg", "")
    tool = program(host, host.home / "other/bin/tool")
    link(host, host.workspace / ".venv", "../other")
    host.inside(f"test ! -e {tool}", env=on_path(host.workspace / ".venv/bin"))
    host.inside(f"test -e {tool}", env=on_path(tool.parent))


def test_a_toolchain_moved_to_another_disk_works(host):
    program(host, host.top / "disk/cargo/bin/tool")
    host.write(host.top / "disk/cargo/credentials.toml", "canary\n")
    link(host, host.home / ".cargo", host.top / "disk/cargo")
    done = host.inside("tool; ls ~/.cargo/", env=on_path(host.home / ".cargo/bin"))
    assert done.stdout == "ran\nbin\n"


def test_fnms_link_for_one_shell_works(host):
    installation = host.home / ".local/share/fnm/node-versions/v20.0.0/installation"
    program(host, installation / "bin/tool")
    link(host, host.top / "run/fnm_multishells/1", installation)
    environment = on_path(host.top / "run/fnm_multishells/1/bin")
    assert host.inside("tool", env=environment).stdout == "ran\n"


def test_an_active_virtual_environment_works(host):
    host.outside("python3 -m venv --without-pip ../env")
    done = host.python("import sys; print(sys.prefix)", env=on_path(host.home / "env/bin"))
    assert done.stdout == f"{host.home}/env\n"


@pytest.mark.parametrize("path", ["", "::", "/nowhere:relative:/usr/bin/env", "/" + "x" * 5000])
def test_an_odd_path_does_no_harm(user, path):
    assert user.cordon("run", "--", "/bin/echo", "ran", env={"PATH": path}).stdout == "ran\n"


@pytest.mark.parametrize("command", ["no-such-program", "./no-such-program", ""])
def test_a_command_that_is_nowhere_gives_127(host, command):
    done = host.cordon("run", "--", command, status=127)
    assert done.stderr == f"cordon: {shlex.quote(command)}: command not found\n"


def test_a_command_line_in_one_word_gets_a_hint(user):
    done = user.cordon("run", "--", "echo a | wc", status=127)
    assert done.stderr.endswith("sh -c 'echo a | wc'\n")


def test_a_program_in_the_workspace_gets_a_hint(user):
    program(user, "build.sh")
    assert user.cordon("run", "--", "build.sh", status=127).stderr.endswith(" ./build.sh\n")


@pytest.mark.parametrize("command", ["./text", "./"])
def test_what_cannot_be_executed_gives_126(host, command):
    host.write("text", "echo ran\n")
    assert "cannot execute" in host.cordon("run", "--", command, status=126).stderr


def test_a_script_with_windows_line_ends_is_named(user):
    user.write("script", "#!/bin/sh\r\necho ran\r\n", 0o755)
    assert "Windows line ends" in user.cordon("run", "--", "./script", status=127).stderr


def test_the_advice_for_a_program_outside_works(host):
    tool = program(host, host.home / "my tools/tool")
    assert follow_advice(host, "tool", env=on_path(tool.parent)) == ["--read", str(tool.parent)]


def test_the_advice_never_gives_the_whole_home(host):
    tool = program(host, host.home / "tool")
    assert follow_advice(host, tool) == ["--read", str(tool)]


@pytest.mark.parametrize("entry", [".local/bin", "bin"])
def test_the_advice_for_a_link_works(host, entry):
    link(host, host.home / entry / "tool", program(host, host.home / "apps/it/tool"))
    follow_advice(host, "tool", env=on_path(host.home / entry))


def test_the_advice_for_an_interpreter_works(host):
    interpreter = shutil.copy("/bin/sh", host.mkdir(host.home / "shell"))
    host.write(host.home / "bin/tool", f"#!{interpreter}\necho ran\n", 0o755)
    follow_advice(host, "tool", env=on_path(host.home / "bin"))


def test_a_link_in_the_workspace_cannot_ask_for_a_toolchain_through_an_alias(host):
    host.write(host.home / "other/pyvenv.cfg", "")
    host.write(host.home / "other/lib/key", "canary")
    host.mkdir(host.home / "other/bin")
    host.outside("ln -s ../other .venv; ln -s project ../alias")

    done = host.inside("cat ~/other/lib/key", env=on_path(host.home / "alias/.venv/bin"), status=1)

    assert "is not given" in done.stderr
    host.inside("cat ~/other/lib/key", env=on_path(host.home / "other/bin"))
