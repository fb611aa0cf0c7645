"""Git works inside as it does outside."""

import pytest

from trees import changes, leftovers, snapshot

AUTHOR = "git commit -q --allow-empty -m empty; git log -1 --format='%an <%ae>'"


@pytest.fixture
def repository(host):
    host.write("src/file", "old\n")
    host.git_init()
    return host


def assert_sound(host, subject, **options):
    script = "git fsck --strict >&2; git status --porcelain; git log -1 --format=%s"
    assert host.outside(script, **options).stdout == f"{subject}\n"


def test_commit_is_staged_and_then_applied(repository):
    repository.inside("git mv src lib; echo new >> lib/file; git commit -qam second")
    assert_sound(repository, "first")

    done = repository.cordon("apply")

    assert "run a program" not in done.stderr
    assert_sound(repository, "second")


def test_branches_rebase_and_gc_survive_apply(repository):
    script = """git checkout -qb topic; touch a; git add a; git commit -qm topic
        git checkout -q main; touch b; git add b; git commit -qm main
        git checkout -q topic; git rebase -q main; git tag done; git gc -q"""

    repository.inside(script, "--apply", "--accept", ".git/objects")

    assert_sound(repository, "topic")
    assert repository.outside("git log --format=%s done").stdout == "topic\nmain\nfirst\n"


@pytest.mark.parametrize(
    "setup",
    [
        "true",
        "git update-index --index-version 4",
        "git config core.untrackedCache true",
        "name=$(seq -s/ 1200); blob=$(git rev-parse :src/file); "
        "git update-index --add --cacheinfo 100644,$blob,$name; "
        "git update-index --skip-worktree $name; git commit -qm long",
        "rm -rf .git; git init -q --object-format=sha256; git add .; git commit -qm first",
    ],
)
def test_status_leaves_nothing(repository, setup):
    repository.outside(f"{setup}; touch -d yesterday src/file")
    script = "cp .git/index /tmp; git status --porcelain; git diff; ! cmp -s .git/index /tmp/index"

    done = repository.inside(script)

    assert (done.stdout, done.stderr, leftovers(repository)) == ("", "", [])


def test_git_knows_the_caller_and_none_of_their_other_settings(repository):
    config = '[user]\nname = "Zoë \\"Z\\" O\'Neil" # note\nemail = z@example.com\n'
    repository.write("../.gitconfig", config + "[http]\nextraHeader = canary\n")

    done = repository.inside(f"{AUTHOR}; git config --list | grep canary || :")

    assert done.stdout == "Zoë \"Z\" O'Neil <z@example.com>\n"


def test_identity_is_the_one_that_git_picks_outside(repository):
    def assert_same(expected, *flags, **options):
        inside = repository.inside(AUTHOR, *flags, **options).stdout
        assert inside == repository.outside(AUTHOR, **options).stdout == f"{expected}\n"

    repository.write("../.config/tool", "")
    assert_same("Test <test@example.com>", "--read", "~/.config")
    assert_same("Other <test@example.com>", env={"GIT_AUTHOR_NAME": "Other"})

    repository.write("../work", "[user]\nemail = work@example.com\n")
    repository.outside("git config --global 'includeIf.gitdir:~/project/.path' work")
    assert_same("Test <work@example.com>")

    repository.outside("git config user.name Local")
    assert_same("Local <work@example.com>")


def test_global_ignore_file_holds_inside(repository):
    repository.write("../.config/git/ignore", "*.swp\n")

    assert repository.inside("touch a.swp b; git status --porcelain").stdout == "?? b\n"


@pytest.mark.parametrize("place", ["../side", "trees/side"])
def test_worktree_commits_are_staged_too(repository, place):
    repository.outside(f"git worktree add -q {place}")
    side = {"cwd": repository.workspace / place}
    assert repository.inside("touch src/file; git status --porcelain", **side).stderr == ""

    script = f"test ! -e {repository.workspace}/src; echo new > src/file; git commit -qam second"
    repository.inside(script, **side)

    assert_sound(repository, "first", **side)
    assert changes(repository, **side)[f"{repository.workspace}/.git/refs/heads/side"] == "modified"
    assert "run a program" not in repository.cordon("apply", **side).stderr
    assert_sound(repository, "second", **side)


def test_worktree_in_direct_and_readonly_modes(repository):
    repository.outside("git worktree add -q ../side")
    side = {"cwd": repository.home / "side"}
    commit = "git commit -q --allow-empty -m second"

    repository.inside(f"git status; ! {commit}", "--workspace", "readonly", **side)
    repository.inside(f"{commit}; ! rm .git; ! git config a.b c", "--workspace", "direct", **side)

    assert_sound(repository, "second", **side)


def test_hiding_git_in_a_worktree_hides_the_history(repository):
    repository.outside("git worktree add -q ../side")
    side = {"cwd": repository.home / "side"}
    script = f"cat {repository.workspace}/.git/HEAD || :"

    assert repository.inside(script, "--hide", ".git", **side).stdout == ""
    assert repository.inside(script, **side).stdout == "ref: refs/heads/main\n"


def test_submodule_from_above_and_from_within(repository):
    repository.outside("""git clone -q . ../library
        git -c protocol.file.allow=always submodule -q add ../library; git commit -qm added""")
    library = {"cwd": repository.workspace / "library"}
    assert repository.inside("touch library/src/file; git status --porcelain").stderr == ""

    script = "cd library; echo 1 > src/file; git commit -qam one; cd ..; git commit -qam bumped"
    assert "run a program" not in repository.inside(script, "--apply").stderr
    assert_sound(repository, "bumped")

    # This moves the setting by which the git directory points back.
    repository.outside("git sparse-checkout set src", **library)
    repository.inside("echo 2 > src/file; git commit -qam two", **library)
    assert_sound(repository, "one", **library)
    repository.cordon("apply", **library)
    assert_sound(repository, "two", **library)


def test_git_file_cannot_claim_another_repository(repository):
    repository.outside("git worktree add -q ../side")
    stranger = repository.mkdir("../stranger")
    script = f"cat {repository.workspace}/.git/HEAD || :"

    for claimed in ".git", ".git/worktrees/side":
        repository.write(stranger / ".git", f"gitdir: {repository.workspace}/{claimed}\n")
        done = repository.inside(script, cwd=stranger)
        assert done.stdout == "" and "is not followed" in done.stderr
    assert repository.inside(script, cwd=repository.home / "side").stdout != ""


def test_direct_keeps_hooks_and_config_read_only(repository):
    guarded = ["touch .git/hooks/pre-commit", "git config core.pager x", "rm -r .git/hooks"]
    for script in guarded + ["mv .git moved", "echo >> .git/config"]:
        before = snapshot(repository.workspace)
        repository.inside(f"! {script}", "--workspace", "direct")
        assert snapshot(repository.workspace) == before
        repository.inside(script)

    repository.inside("echo new > src/file; git commit -qam second", "--workspace", "direct")
    assert_sound(repository, "second")
