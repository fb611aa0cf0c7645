"""Apply stops, changing nothing, if the host changed the same thing since the run began."""

import pytest

from trees import during_run, snapshot, staged_id

SETUP = "mkdir d spare; for name in file other d/file spare/file; do echo old > $name; done"

# What the sandbox does, and what the host does.
CONFLICTS = {
    "both edit": ("echo new > file", "echo own > file"),
    "host saves by rename": ("echo new > file", "mv other file"),
    "host keeps size and time": ("echo new > file", "echo own > file; touch -r other file"),
    "host changes the mode": ("echo new > file", "chmod +x file"),
    "host deletes": ("echo new >> file", "rm file"),
    "host deletes the directory": ("echo new >> d/file", "rm -r d"),
    "host swaps the directory": ("echo new >> d/file", "mv d was; mv spare d"),
    "host edits what is deleted": ("rm file", "echo own > file"),
    "host adds to what is deleted": ("rm -r d", "touch d/own"),
    "host adds to what is renamed": ("mv d moved", "touch d/own"),
    "host moves into what is deleted": ("rm -r d", "mv spare d; touch d/spare/x; rm d/spare/x"),
    "both add": ("echo new > added", "echo own > added"),
    "host adds a file for a directory": ("mkdir added; touch added/file", "touch added"),
}

NO_CONFLICTS = {
    "other files": ("echo new > file", "echo own > other; touch d/own; rm -r spare"),
    "same edit": ("echo new > file", "echo new > file"),
    "same deletion": ("rm -r d", "rm -r d"),
    "same new directory": ("mkdir added; touch added/new", "mkdir added; touch added/own"),
    "rename beside a new file": ("mv file renamed", "touch own"),
    "move and edit beside a new file": ("mv other d; echo new >> d/other", "touch d/own"),
    "link beside a new file": ("ln file linked", "touch own"),
}


def run_both(host, when, inside, outside):
    if when == "during":
        status, errors = during_run(host, inside, outside)
        assert status == 0, errors
    else:
        host.inside(inside)
        host.outside(outside)


@pytest.mark.parametrize("when", ["during", "after"])
@pytest.mark.parametrize("case", CONFLICTS)
def test_conflict_stops_apply_and_changes_nothing(user, case, when):
    inside, outside = CONFLICTS[case]
    user.outside(SETUP)
    run_both(user, when, f"touch a-first z-last; {inside}", outside)
    before = snapshot(user.workspace)

    done = user.cordon("apply", status=3)

    assert "changed on the host since the run began" in done.stderr
    assert snapshot(user.workspace) == before
    assert any(record["conflict"] for record in user.records("diff"))


@pytest.mark.parametrize("when", ["during", "after"])
@pytest.mark.parametrize("case", NO_CONFLICTS)
def test_work_side_by_side_is_merged(user, case, when):
    inside, outside = NO_CONFLICTS[case]
    inside = f"touch first; {inside}"
    user.outside(f"{SETUP}; cp -a . ../copy; cd ../copy; {inside}; set +e; {outside}; true")
    run_both(user, when, inside, outside)

    user.cordon("apply")

    assert snapshot(user.workspace) == snapshot(user.home / "copy")


def test_apply_flag_is_held_with_status_3(host):
    host.outside(SETUP)

    status, errors = during_run(host, "echo new > file", "echo own > file", "--apply")

    assert (status, host.read("file")) == (3, "own\n")
    assert "changed on the host since the run began: file" in errors
    assert "+new" in host.cordon("diff").stdout


def test_second_of_two_runs_that_edit_one_file_is_held(host):
    host.outside(SETUP)
    first, second = [staged_id(host.inside(f"echo {word} > file")) for word in ("one", "two")]

    host.cordon("apply", second)
    host.cordon("apply", first, status=3)

    assert host.read("file") == "two\n"


@pytest.mark.parametrize("when", ["during", "after"])
def test_refreshed_index_is_no_conflict(host, when):
    host.outside(SETUP)
    host.git_init()
    refresh = """cp .git/index ../index; touch -d yesterday other; git status
        ! cmp .git/index ../index"""
    run_both(host, when, "echo new > file; git commit -qam second", refresh)

    host.cordon("apply")

    assert host.outside("git status --porcelain; git log --format=%s").stdout == "second\nfirst\n"


@pytest.mark.parametrize("when", ["during", "after"])
def test_index_that_the_host_added_to_is_a_conflict(host, when):
    host.outside(SETUP)
    host.git_init()
    run_both(host, when, "echo new > file; git add file", "echo own > other; git add other")

    assert ".git/index" in host.cordon("apply", status=3).stderr


@pytest.mark.parametrize("when", ["during", "after"])
def test_status_inside_does_not_clash_with_a_commit_on_the_host(host, when):
    host.outside(SETUP)
    host.git_init()
    inside = "touch -d yesterday other; git status >&2; echo new > file"
    run_both(host, when, inside, "echo own > d/file; git commit -qam own")

    host.cordon("apply")

    assert host.outside("git status --porcelain").stdout == " M file\n"


def test_submodule_index_refreshed_on_both_sides_is_no_conflict(host):
    host.outside(SETUP)
    host.git_init()
    host.outside("""git clone -q . ../library
        git -c protocol.file.allow=always submodule -q add ../library; git commit -qm added""")
    refresh = "touch -d '{} days ago' library/file; git -C library status >&2"
    run_both(host, "during", f"{refresh.format(2)}; echo new > file", refresh.format(3))

    assert [record["path"] for record in host.records("diff")] == ["file"]


def test_workspace_swapped_during_the_run_is_a_conflict(user):
    user.write("file", "old\n")
    user.write("../other/file", "precious\n")
    during_run(user, "echo new >> file", "cd ..; mv project was; mv other project")

    user.cordon("apply", status=3)

    assert user.read("file") == "precious\n"
