"""`rebase --fork` stops at a drifted fix, and goes on from there."""

import pytest

from tests.resolving.tiles import BASE, CLASHING, MINE, RESOLVED, take_patched_side
from tests.support.folders import snapshot, write
from tests.support.git import commit, git, subjects
from tests.support.project import diff
from tests.support.reports import said


@pytest.fixture
def fork(run, tmp_path):
    run("checkout", tmp_path / "1.0", folder := tmp_path / "fork")
    run("apply", folder, "--commit")
    return commit(folder, {"NOTES": "Mine.\n"}, "Add notes")


@pytest.fixture
def move(run, release, fork):
    def move(tile=CLASHING, version="2.0", code=1):
        return run("rebase", "toy", "--onto", release(version, tile), "--fork", fork, code=code)

    return move


def tile(fork):
    return (fork / "toy/tile.py").read_text()


def test_sm12x_goes_on_and_keeps_the_result(run, move, fork, release, fix_on):
    old = subjects(fork)
    assert "sm12x resolve --continue" in said(move())
    assert git(fork, "status", "--short") == "UU toy/tile.py"
    assert tile(fork).count("\n||||||| ") == 2
    assert "    count = 2\n" in tile(fork)
    assert "conflict markers" in said(run("resolve", "--continue", fork, code=1))
    run("resolve", "--continue", write(fork, {"toy/tile.py": RESOLVED}))
    assert subjects(fork) == ["Import toy 2.0", *old[1:]]
    assert (tile(fork), git(fork, "status", "--short")) == (RESOLVED, "")
    assert fix_on(release("2.0", CLASHING))["state"] == "needed"
    move("import os\n" + CLASHING, "3.0", code=0)
    run("revert", fork)
    assert tile(fork) == "import os\n" + CLASHING


def test_git_goes_on_and_the_next_move_keeps_that_commit(run, move, fork):
    move()
    git(write(fork, {"toy/tile.py": RESOLVED}), "add", "toy")
    git(fork, "-c", "core.editor=true", "rebase", "--continue")
    assert (git(fork, "branch", "--show-current"), subjects(fork)[-1]) == ("sm12x-2.0", "Add notes")
    move(CLASHING, "3.0", code=0)
    assert tile(fork) == RESOLVED
    run("revert", fork)
    assert tile(fork) == CLASHING


def test_giving_up_leaves_the_fork_and_its_receipt(run, move, fork):
    before = git(fork, "branch", "--verbose"), snapshot(fork)
    move()
    run("resolve", "--abort", fork)
    assert (git(fork, "branch", "--verbose"), snapshot(fork)) == before
    move()
    git(fork, "rebase", "--abort")
    run("revert", fork)
    assert tile(fork) == BASE


def test_a_landing_leaves_the_commit_out(run, move, fork, release, fix_on):
    move()
    run("resolve", "--continue", fork, "--landed")
    assert (subjects(fork), tile(fork)) == (["Import toy 2.0", "Add notes"], CLASHING)
    assert fix_on(release("2.0", CLASHING))["state"] == "landed"


def test_a_file_that_is_gone_comes_with_markers(move, fork):
    move(None)
    assert "<<<<<<< HEAD\n" in tile(fork)


def test_a_fix_that_builds_on_the_drifted_one_follows(run, move, fork, tmp_path):
    write(tmp_path, {"more.patch": diff("toy/tile.py", MINE, MINE.replace("32", "24"))})
    run("import", tmp_path / "more.patch", "--base", tmp_path / "1.0")
    run("apply", fork, "--commit")
    move()
    take_patched_side(fork / "toy/tile.py")
    run("resolve", "--continue", fork)
    assert tile(fork) == MINE.replace("32", "24")
