"""Hidden files in a repository: git does not miss them, and its history may hold them."""

import pytest

from trees import leftovers

WARNING = "is hidden, but git's history holds it"
WRITABLE = {"staged": ["--apply"], "direct": ["--workspace", "direct"]}
HIDE = ["--hide", "secret keys/"]
SECRETS = [".env", "secret keys/a[1].pem", "secret keys/inner/run"]


@pytest.fixture(params=["tracked", "tracked and edited", "untracked", "ignored"])
def repository(request, host):
    def write_secrets(text):
        for path in SECRETS:
            host.write(path, text, 0o755 if path.endswith("run") else 0o600)

    host.write("file", "old\n")
    host.write(".gitignore", ".env\nsecret keys\n" if request.param == "ignored" else "")
    if request.param.startswith("tracked"):
        write_secrets("committed\n" if "edited" in request.param else "canary\n")
    host.git_init()
    write_secrets("canary\n")
    return host


def test_status_is_clean_in_every_mode(repository):
    script = "git status --porcelain; git diff; git diff HEAD; grep -r canary . || :"
    for mode in "staged", "readonly", "direct":
        done = repository.inside(script, "--workspace", mode, *HIDE)
        assert (mode, done.stdout, leftovers(repository)) == (mode, "", [])


@pytest.mark.parametrize("mode", WRITABLE)
def test_everyday_git_passes_hidden_files_by(repository, mode):
    script = """echo 1 > file; git commit -qam one
        echo 2 > file; git add -A; git commit -qm two
        echo 3 > file; git stash -q -u; git stash pop -q; git checkout -q -- .
        git checkout -q -b side HEAD~; git checkout -q main
        echo 4 > file; git reset -q --hard; git clean -qfd
        git status --porcelain"""
    status = repository.outside("git status --porcelain").stdout

    done = repository.inside(script, *HIDE, *WRITABLE[mode])

    assert done.stdout == "" and "not kept" not in done.stderr
    assert repository.outside("git diff --name-only HEAD~2 HEAD").stdout == "file\n"
    assert repository.outside("git status --porcelain").stdout == status
    assert [repository.read(path) for path in SECRETS] == ["canary\n"] * 3


@pytest.mark.parametrize("mode", ["staged", "direct"])
@pytest.mark.parametrize(
    "setup",
    [
        "git update-index --index-version 4",
        "echo '* text=auto eol=crlf' > .gitattributes; git add .; git commit -qm attributes",
        "ln -s key keys/link; git add .; git commit -qm link",
        "git clone -q . ../library; git rm -qr keys; "
        "git -c protocol.file.allow=always submodule -q add ../library keys; git commit -qm keys",
        "git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library; "
        "git commit -qm library",
        "git worktree add -q ../side; mv ../project ../main; mv ../side ../project; "
        "git -C ../main worktree repair ../project",
    ],
)
def test_status_is_clean_in_unusual_repositories(user, mode, setup):
    user.write(".env", "canary\n")
    user.write("keys/key", "canary\n")
    user.git_init()
    user.outside(setup)
    user.write(".env.local", "canary\n")

    done = user.inside("git status --porcelain", "--workspace", mode, "--hide", "keys")

    assert done.stdout == ""
    assert done.stderr.count("\n") == 1 and WARNING in done.stderr


def test_split_index_is_announced(user):
    user.write(".env", "canary\n")
    user.git_init()
    user.outside("git update-index --split-index")
    assert "git update-index --no-split-index" in user.inside("true").stderr

    user.outside("git update-index --no-split-index")

    done = user.inside("git status --porcelain")
    assert done.stdout == "" and "split" not in done.stderr


@pytest.mark.parametrize("mode", WRITABLE)
def test_hard_reset_as_the_first_command_passes_hidden_files_by(host, mode):
    host.write(".env", "canary\n")
    host.outside("touch -d yesterday .env")
    host.git_init()

    done = host.inside("git reset -q --hard; grep canary .env || :", *WRITABLE[mode])

    assert done.stdout == "" and "not kept" not in done.stderr


def test_other_repositories_inside_are_left_alone(host):
    host.write(".env", "canary\n")
    host.git_init()
    script = "git init -q /tmp/own; cd /tmp/own; echo own > .env; git add .; git show :.env"

    assert host.inside(script).stdout == "own\n"


def history_warning(host, *flags):
    """The search gives up after a second, which a busy machine can take; a new branch renews it."""
    for attempt in range(10):
        errors = host.inside("true", *flags).stderr
        if "too long to search" not in errors:
            return errors
        host.outside(f"git branch again-{attempt}")
    return errors


COMMIT = "git add .env; git commit -qm added"
UNTRACK = "git rm -q --cached .env; git commit -q --allow-empty -m removed"


@pytest.mark.parametrize(
    "history",
    [
        COMMIT,
        f"{COMMIT}; {UNTRACK}",
        f"{COMMIT}; {UNTRACK} --amend",
        f"git checkout -qb side; {COMMIT}; {UNTRACK}; git checkout -q main; "
        "git merge -q --no-ff side -m merged; git branch -qd side; rm -r .git/logs",
        "git stash -q -u; git stash apply -q",
    ],
    ids=["tracked", "removed", "amended", "merged", "stashed"],
)
def test_warning_comes_once_the_history_holds_the_file(host, history):
    host.git_init()
    host.write(".env", "canary\n")
    assert history_warning(host) == ""

    host.outside(history)

    assert f".env {WARNING}" in history_warning(host)
    assert f".env {WARNING}" in history_warning(host, "--workspace", "readonly")
    assert history_warning(host, "--show", ".env") == ""
    assert history_warning(host, "--hide", ".git") == ""


def test_repository_settings_run_nothing_on_the_host(host):
    host.git_init()
    host.write(".env", "canary\n")
    hook = host.write("hook", f"#!/bin/sh\ntouch {host.home}/ran\n", 0o755)
    host.write(".gitattributes", "* diff=own filter=own\n")
    for key in "core.fsmonitor", "diff.external", "diff.own.textconv", "filter.own.clean":
        host.outside(f"git config {key} {hook}")

    host.inside("touch added")
    host.cordon("diff")
    host.cordon("apply")

    assert not (host.home / "ran").exists()
    host.outside("git status")
    assert (host.home / "ran").exists()
