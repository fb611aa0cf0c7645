"""The finer points of changes to git's own data. test_gate.py has the gate's main promises."""

import pytest

from findings import TOKEN, rules

ADD_SUBMODULE = """git init -q ../origin; git -C ../origin commit -q --allow-empty -m first
    git -c protocol.file.allow=always submodule -q add "$PWD/../origin" lib; git commit -qm lib"""


def test_rewriting_and_tidying_history_has_no_finding(user):
    user.write("file", "1\n")
    user.git_init()
    user.outside("""git tag -am old v0; git branch packed; git pack-refs --all
        git branch a/index; git branch objects; echo 2 > file; git stash -q
        git update-ref refs/remotes/gone/main HEAD
        git symbolic-ref refs/remotes/gone/HEAD refs/remotes/gone/main""")

    user.inside("""git branch -qD packed a/index objects; git tag -d v0; git stash pop -q
        git remote set-head gone -d; git update-ref -d refs/remotes/gone/main
        git switch -qc topic; git commit -qam two; git switch -q main; touch new; git add new
        git commit -qm new; git rebase -q main topic; git reset -q --hard HEAD^
        git cherry-pick ORIG_HEAD; git pack-refs --all""")

    assert rules(user) == {}


@pytest.mark.parametrize(
    "script, held",
    [
        ("rm -rf .git/objects/??", ".git/objects/"),
        ("rm -rf .git/objects", ".git/objects"),
        ("rm -rf .git/refs", ".git/refs"),
        ("rm -rf .git/refs/heads; touch .git/refs/heads", ".git/refs/heads"),
        ("rm .git/packed-refs", ".git/packed-refs"),
        ("rm .git/index", ".git/index"),
        ("chmod 777 .git", ".git"),
        ("chmod 777 .git/hooks", ".git/hooks"),
    ],
)
def test_damage_to_a_repository_is_held(user, script, held):
    user.git_init()
    user.outside("git tag packed; git pack-refs")
    user.inside(f"{script}; touch other")

    assert f"held: {held}" in user.cordon("apply", "--skip-held").stderr
    assert user.outside("git log --format=%s main packed; find .git -perm -2").stdout == "first\n"


def test_packed_references_are_read_in_bounded_memory(user):
    user.git_init()
    user.inside("yes a | head -c 16000000 > .git/packed-refs")
    measure = """import resource, subprocess, sys
print(subprocess.run(sys.argv[1:]).returncode)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""

    done = user.execute("python3", "-c", measure, user.program, "apply", "--dry-run")

    status, kibibytes = map(int, done.stdout.split())
    assert (status, kibibytes < 150_000) == (3, True)


def test_only_a_new_replacement_among_packed_references_is_held(user):
    user.git_init()
    user.outside("git commit -q --allow-empty -m 2; git replace HEAD^ HEAD; git pack-refs --all")

    user.inside("git tag new; git pack-refs --all")
    assert rules(user) == {}
    user.cordon("discard")
    user.inside("git update-ref refs/replace/$(printf %040d 1) HEAD; git pack-refs --all")
    assert rules(user) == {".git/packed-refs": "git-internals"}


@pytest.mark.parametrize("place", ["logs/e", "refs/heads/e", "modules/lib/refs/heads/e"])
def test_repository_among_references_is_held(user, place):
    user.git_init()

    user.inside(f"mkdir -p .git/{place}; cd .git/{place}; mkdir objects refs; touch HEAD config")

    assert rules(user)[f".git/{place}/config"] == "embedded-repository"


def test_branches_of_a_submodule_may_have_any_name(user):
    user.git_init()
    user.outside(ADD_SUBMODULE)

    user.inside("cd lib; git branch fix/config; git branch hooks/x")

    assert rules(user) == {}


def test_a_submodule_or_worktree_called_logs_has_no_more_freedom(user):
    user.git_init()
    user.outside(ADD_SUBMODULE.replace(" lib;", " docs/refs;") + "; git worktree add -q ../logs")
    planted = "modules/docs/refs/rebase-merge/git-rebase-todo", "worktrees/logs/gitdir"

    user.inside(f"""git -C docs/refs commit -q --allow-empty -m second; cd .git
        mkdir modules/docs/refs/rebase-merge; echo exec true | tee {" ".join(planted)}""")

    assert rules(user) == {f".git/{path}": "git-internals" for path in planted}


@pytest.mark.parametrize("name", ["ignored", "untracked", "edited"])
@pytest.mark.parametrize(
    "script",
    [
        "touch $f; git add -f $f; git commit -qm 2",
        "echo more >> $f; git add -f $f; git commit -qm 2",
        "touch $f; cp $f copy; git add copy; git commit -qm 2; rm copy",
    ],
)
def test_secret_that_the_hosts_git_never_had_is_held_in_a_commit(user, name, script):
    user.write(".gitignore", "ignored\n")
    user.write("edited", "")
    user.git_init()
    user.write(name, f"{TOKEN}\n")

    user.inside(f"f={name}; {script}")

    [(path, rule)] = rules(user).items()
    assert (path.startswith(".git/objects/"), rule) == (True, "github-token")


def test_secret_that_the_hosts_git_has_is_no_finding_on_another_branch(user):
    user.write("old", f"{TOKEN}\n")
    user.git_init()

    user.inside("git switch -qc other; echo more >> old; git commit -qam 2; git switch -q main")

    assert rules(user) == {}


@pytest.mark.parametrize(
    "place, script",
    [("lib", "echo new > .envrc"), (".", "cp script .envrc"), (".", "rm .mcp.json")],
)
def test_skipping_a_held_file_keeps_its_commit_back(user, place, script):
    user.outside("echo old > script; touch .mcp.json")
    user.git_init()
    user.outside(ADD_SUBMODULE)
    before = user.outside(f"git -C {place} log").stdout
    user.inside(f"(cd {place}; {script}; git add -A; git commit -qm held); touch other")

    user.cordon("apply", "--skip-held")

    assert user.outside(f"cat other; git -C {place} log").stdout == before


def test_skipping_a_held_file_lets_other_commits_go(user):
    user.write(".envrc", "")
    user.git_init()
    user.inside("touch new; git add new; git commit -qm second; echo new > .envrc")

    user.cordon("apply", "--skip-held")

    assert user.outside("git status --short; git log -1 --format=%s").stdout == "second\n"


def test_no_spelling_of_a_setting_hides_what_the_host_runs(user):
    named = ["hooks/pre-commit", "my signer", "a filter", "inner", "template/config"]
    user.outside("touch 'my signer' 'a filter' inner other")
    user.git_init()
    user.outside(r"""git config gpg.program './my signer'; git config init.templateDir template
        git config filter.x.clean 'sh "a filter" $(./inner)'
        printf '#\0\n[core "hookspath\0"]\nany = hooks\n' >> .git/config""")
    assert user.outside("git rev-parse --git-path hooks").stdout == "hooks\n"

    user.inside("mkdir hooks template; echo new | tee other '" + "' '".join(named) + "'")

    assert rules(user) == dict.fromkeys(named, "run-by-host")


def test_a_program_is_held_even_if_it_is_missing_or_the_shell_finds_it(user):
    named = ["tools/absent", "tools/computed", "a=b", "optional/pre-commit"]
    user.outside("touch a=b")
    user.git_init()
    user.outside("""git config diff.x.textconv tools/absent; git config filter.x.clean 'sh a=b'
        git config filter.x.smudge '"$(git rev-parse --show-toplevel)/tools/computed" %f'
        git config core.hooksPath ':(optional)optional'""")

    user.inside("mkdir tools optional; echo new | tee tools/other " + " ".join(named))

    assert rules(user) == dict.fromkeys(named, "run-by-host")


def test_no_change_on_the_way_leads_the_host_elsewhere(user):
    user.outside("""mkdir -p real/deep tools; touch real/env
        ln -s real/env middle; ln -s middle .envrc; ln -s real/deep link""")
    user.git_init()
    user.outside("""git config core.hooksPath link/../hooks
        git config init.templateDir ./tools/../template""")

    user.inside("""rm middle link; rmdir tools; mkdir link hooks; ln -s real/deep tools
        touch middle hooks/pre-commit link/other real/other""")

    assert rules(user) == dict.fromkeys(["middle", "hooks/pre-commit", "tools"], "run-by-host")
