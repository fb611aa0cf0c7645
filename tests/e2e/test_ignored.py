"""What the host's git ignores stays behind."""

import os
import random

import pytest

from findings import TOKEN, rules
from trees import changes, leftovers, snapshot

BUILD = f"mkdir build; echo {TOKEN} > build/out; echo new > main.c"


@pytest.fixture
def project(user):
    user.write(".gitignore", "build/\n*.log\n")
    user.git_init()
    return user


def test_ignored_files_are_left_out_unjudged_and_can_follow(project):
    project.inside(BUILD)

    assert "--ignored" in project.cordon("apply").stderr
    assert project.outside("ls").stdout == "main.c\n"
    assert rules(project, "--ignored") == {"build/out": "github-token"}
    project.cordon("apply", "--ignored", "--accept", "build")
    assert (project.outside("ls build").stdout, leftovers(project)) == ("out\n", [])


def test_a_nul_or_an_open_bracket_spoils_only_its_own_pattern(project):
    project.write(".gitignore", "*.log\0 rest\n!kept.log\n*[\n")

    project.inside("touch kept.log other.log a[", "--apply")

    assert project.outside("git check-ignore kept.log other.log a[").stdout == "other.log\n"
    assert changes(project) == {"other.log": "added"}


def test_diff_leaves_out_what_apply_does(project):
    project.inside(BUILD)

    assert "build/out" not in project.cordon("diff").stdout
    assert "build/out" in project.cordon("diff", "--ignored").stdout


def test_only_the_last_runs_leftovers_are_kept(project):
    for number in range(3):
        project.inside(f"echo {number} | tee main.c {number}.log", "--apply")

    assert changes(project) == {"2.log": "added"}


def test_tracked_files_go_whatever_the_patterns_say(project):
    project.outside("touch old.log; git add -f old.log; git commit -qm log")

    project.inside("echo new | tee old.log new.log; git add -f *.log; git commit -qm 2", "--apply")

    assert project.outside("git status --short; cat *.log").stdout == "new\nnew\n"


def test_sandbox_cannot_hide_a_change_by_ignoring_it(project):
    project.inside(f"echo '*' > .gitignore; echo {TOKEN} > file")

    assert rules(project) == {"file": "github-token"}


def test_what_was_moved_to_an_ignored_name_goes_along(project):
    project.outside("""mkdir d; echo 1 > notes; echo 22 > d/file; ln -s file d/link
        echo 333 > over; echo old > old.log""")

    project.inside("""mkdir build; mv notes notes.log; mv d build; mv over old.log
        echo built > build/notes""", "--apply")

    assert project.outside("cat notes.log build/d/link old.log").stdout == "1\n22\n333\n"
    assert changes(project) == {"build/notes": "added"}


def test_file_moved_over_another_keeps_its_old_name_while_it_is_held(project):
    project.outside(f"echo {TOKEN} > notes; echo old > old.log")
    project.inside("mv notes old.log; touch other")

    project.cordon("apply", "--skip-held")

    assert project.outside("cat notes old.log other").stdout == f"{TOKEN}\nold\n"


def test_held_file_is_not_hidden_by_the_rules_that_went_ahead(project):
    project.inside(f"echo conf.py >> .gitignore; echo {TOKEN} > conf.py; touch a.log")
    project.cordon("apply", "--skip-held")

    assert rules(project) == {"conf.py": "github-token"}
    project.cordon("apply", "--accept", "conf.py")
    assert (project.read("conf.py"), changes(project)) == (f"{TOKEN}\n", {"a.log": "added"})


def test_without_a_repository_nothing_is_ignored(user):
    user.write(".gitignore", "*.log\n")

    user.inside("touch a.log", "--apply")

    assert b"a.log" in snapshot(user.workspace)


NAMES = ["a", "b", "ab", "a.o", "B", "a b", "#c", "!d", "é"]
PIECES = [*NAMES[:6], "*", "**", "?", "a*", "*.o", "[a-b]", "[!a]", "\\#c", "\\!d", "[[:upper:]]"]


def random_rules(chance):
    lines = [
        chance.choice(["", "", "", "!", "/", "!/", "#"])
        + "/".join(chance.choices(PIECES, k=chance.choice([1, 1, 1, 2, 3])))
        + chance.choice(["", "", "", "/", " ", "\r"])
        for _ in range(4)
    ]
    return chance.choice(["", "\ufeff"]) + "\n".join(lines)


def random_files(chance):
    paths = {"/".join(chance.choices(NAMES, k=chance.randint(1, 3))) for _ in range(40)}
    return [path for path in sorted(paths) if not any(p.startswith(f"{path}/") for p in paths)]


@pytest.mark.parametrize("seed", range(4))
def test_the_same_files_are_ignored_as_by_git(user, seed):
    chance = random.Random(seed)
    user.git_init()
    user.write(".git/info/exclude", "b/B\n")
    user.write("../.config/git/ignore", "é/ab\n")
    paths = []
    for number in range(25):
        user.write(f"case-{number}/.gitignore", random_rules(chance))
        user.write(f"case-{number}/deep/.gitignore", random_rules(chance))
        for top in f"case-{number}", f"case-{number}/deep":
            paths += [f"{top}/{path}" for path in random_files(chance)]
    code = "import os, sys\nfor p in sys.stdin.read().split('\\n'):\n"
    code += "    os.makedirs(os.path.dirname(p), exist_ok=True); open(p, 'w')"
    user.python(code, input="\n".join(paths))

    ours = {each["path"] for each in user.records("diff", "--ignored") if each["ignored"]}

    user.execute("python3", "-c", code, input="\n".join(paths))
    listed = user.outside("git ls-files -z --others --ignored --exclude-standard").stdout
    theirs = {path for path in listed.split("\0")[:-1] if os.path.basename(path) != ".gitignore"}
    assert 0 < len(theirs) < len(paths)
    assert ours == theirs
