"""`rebase --fork`."""

import shutil

import pytest

from sm12x_patcher.patchsets.choice import Choice
from sm12x_patcher.workflows.apply import apply
from tests.support.folders import edit, snapshot, sources, write
from tests.support.git import commit, git, subjects
from tests.support.reports import said, states
from tests.support.toy import DRIFTED, FILES, GEMM, LANDED, RECIPES, release

FIXES = ["Mend softmax on SM12x", "Mend top-k on SM12x"]
CLASH = {"toy/gemm.py": GEMM.replace(b"tiles of", b"panels of")}


@pytest.fixture(scope="module")
def first_fork(tmp_path_factory):
    """On the branch `mine`, with commits of the user's before and after the fixes."""
    folder = tmp_path_factory.mktemp("fork")
    git(fork := commit(folder / "fork", FILES, "Release 1.0"), "tag", "v1.0")
    git(fork, "switch", "--quiet", "--create", "mine")
    commit(fork, {"NOTES": b"Mine.\n"}, "Add notes")
    apply(
        fork, patch_set=write(folder / "set", RECIPES), choice=Choice(also=["flash"]), commit=True
    )
    edit(fork / "toy/gemm.py", b"tiles of", b"blocks of")
    return commit(fork, {}, "Say blocks")


@pytest.fixture
def fork(first_fork, tmp_path):
    return shutil.copytree(first_fork, tmp_path / "mine")


@pytest.fixture
def move(run, fork):
    """Upstream releases 2.0 with these changes, and the fork moves there."""

    def move(changes, *flags, **settings):
        if not git(fork, "tag", "--list", "v2.0"):
            git(fork, "worktree", "add", upstream := fork.with_name("upstream"), "main")
            git(commit(upstream, release("2.0", changes), "Release 2.0"), "tag", "v2.0")
        return run("rebase", "toy", "--onto", "v2.0", "--fork", fork, *flags, **settings)

    return move


def state(fork):
    return git(fork, "branch", "--verbose", "--list", "mine", "sm12x*"), snapshot(fork)


def test_fixes_are_made_afresh_landed_ones_go_and_own_commits_follow(move, run, fork, tmp_path):
    old = git(fork, "rev-parse", "mine")
    git(fork, "config", "rebase.updateRefs", "true")
    report = move(LANDED, "--json", env={"GIT_SEQUENCE_EDITOR": "false"}).json
    assert {fix["id"]: fix["outcome"] for fix in report["fixes"]}["gemm"] == "landed"
    assert git(fork, "branch", "--show-current") == report["branch"] == "sm12x-2.0"
    assert subjects(fork, "v2.0..") == ["Mend flash on SM12x", *FIXES, "Add notes", "Say blocks"]
    assert (git(fork, "rev-parse", "mine"), git(fork, "status", "--short")) == (old, "")

    plain = write(tmp_path / "plain", release("2.0", LANDED) | {"NOTES": b"Mine.\n"})
    edit(plain / "toy/gemm.py", b"tiles of", b"blocks of")
    before = state(fork)
    assert "is on v2.0 already" in said(move(LANDED))
    assert state(fork) == before
    run("revert", fork, "--keep-edits")
    assert sources(fork) == snapshot(plain)


def test_a_conflict_stops_where_git_can_go_on(move, fork):
    old = git(fork, "rev-parse", "mine")
    message = said(move(CLASH, code=1))
    assert "'Say blocks' conflicts in toy/gemm.py" in message
    assert "git rebase --continue" in message
    assert "rebase is under way" in said(move(CLASH, code=1))
    git(fork, "rebase", "--abort")
    assert "conflicts" in said(move(CLASH, code=1))
    git(fork, "checkout", "--theirs", "toy/gemm.py")
    git(fork, "add", "toy/gemm.py")
    git(fork, "-c", "core.editor=true", "rebase", "--continue")
    assert subjects(fork, "v2.0..sm12x-2.0")[-3:] == [FIXES[-1], "Add notes", "Say blocks"]
    assert git(fork, "rev-parse", "mine") == old


@pytest.mark.parametrize(
    ("changes", "flags", "code", "message"),
    [
        (LANDED, ["--dry-run"], 0, ""),
        (DRIFTED, ["--dry-run"], 1, "gemm: drifted"),
        (LANDED, ["--branch", "mine"], 2, "exists already"),
        (LANDED, ["--branch", "main"], 2, "exists already"),
        (LANDED, ["--branch=--force"], 2, "not a git branch"),
        (LANDED, ["--base", "v2.0"], 2, "not a commit under HEAD"),
        (LANDED, ["--onto", "nowhere"], 2, "Fetch it with git first"),
    ],
)
def test_what_leaves_the_fork_as_it_is(move, fork, changes, flags, code, message):
    before = state(fork)
    assert message in said(move(changes, *flags, code=code))
    assert state(fork) == before


def test_uncommitted_edits_are_refused(move, fork):
    before = state(write(fork, {"NOTES": b"Changed.\n"}))
    assert "uncommitted changes" in said(move(LANDED, code=1))
    assert state(fork) == before


def test_keep_going_leaves_a_drifted_fix_out(move, fork):
    git(fork, "switch", "--quiet", "--detach")
    move(DRIFTED, "--keep-going", "--skip", "top-k", "--branch", "next", code=1)
    assert subjects(fork, "v2.0..next") == [FIXES[0], "Add notes", "Say blocks"]


def test_a_fix_commit_that_holds_more_than_the_fix_is_refused(move, fork):
    git(fork, "reset", "--quiet", "--soft", "HEAD~")
    git(fork, "commit", "--quiet", "--amend", "--no-edit")
    before = state(fork)
    assert "Mend top-k on SM12x' has been changed" in said(move(LANDED, code=1))
    assert state(fork) == before


def test_a_fork_of_a_release_moves_twice_with_no_git_identity(run, tree, tmp_path):
    run("checkout", tree, fork := tmp_path / "fork")
    run("apply", fork, "--commit")
    commit(fork, {"NOTES": b"Mine.\n"}, "Add notes")
    git(fork, "config", "user.useConfigOnly", "true")
    nobody = {"GIT_COMMITTER_NAME": None, "GIT_COMMITTER_EMAIL": None}
    for version in ("2.0", "3.0"):
        onto = write(tmp_path / version, release(version, LANDED))
        run("rebase", "toy", "--onto", onto, "--fork", fork, env=nobody)
        assert subjects(fork) == [f"Import toy {version}", *FIXES, "Add notes"]
    git(fork, "fsck", "--strict")


def test_a_drifted_recipe_stops_with_markers(move, run, fork):
    assert "Stopped at gemm" in said(move(DRIFTED, code=1))
    assert b"<<<<<<< " in (fork / "toy/weights.py").read_bytes()
    mended = DRIFTED["toy/weights.py"].replace(b"== 120", b">= 120")
    run("resolve", "--continue", write(fork, {"toy/weights.py": mended}))
    assert subjects(fork, "v2.0..")[2:4] == ["Mend gemm on SM12x", "Mend flash on SM12x"]
    assert set(states(run("status", fork, "--json")).values()) == {"applied"}


def test_a_rebase_that_git_refuses_changes_nothing(move, fork):
    before = state(write(fork, {"toy/new.py": b"MINE = 1\n"}))
    assert "The fork is as it was" in said(move({"toy/new.py": b"THEIRS = 1\n"}, code=2))
    assert state(fork) == before
    assert git(fork, "branch", "--show-current") == "mine"


@pytest.mark.parametrize("amendment", ["empty file", "mode", "moved line", "no digest"])
def test_an_amendment_that_the_digest_misses_is_named(move, fork, amendment):
    git(fork, "reset", "--quiet", "--hard", "HEAD~")
    message = git(fork, "log", "-1", "--format=%B")
    if amendment == "empty file":
        write(fork, {"toy/py.typed": b""})
    elif amendment == "mode":
        (fork / "toy/legacy.py").chmod(0o755)
    elif amendment == "moved line":
        edit(fork / "toy/gemm.py", b"TILE = 128\nSTAGES = 4", b"STAGES = 4\nTILE = 128")
    else:
        message = message.partition("Sm12x-Digest")[0]
        git(fork, "commit", "--quiet", "--amend", "--message", message)
        move(LANDED, "--dry-run")
        write(fork, {"toy/mine.py": b"MINE = 1\n"})
    git(fork, "add", "--all")
    git(fork, "commit", "--quiet", "--amend", "--message", message)
    assert "has been changed since" in said(move(LANDED, code=1))


def test_a_fix_that_was_reverted_and_made_again_stays(move, fork):
    git(fork, "revert", "--no-edit", fix := git(fork, "rev-parse", "HEAD~"))
    git(fork, "cherry-pick", fix)
    move({})
    assert b"# sm12x: top-k" in (fork / "toy/gemm.py").read_bytes()


def test_what_only_a_merge_holds_is_carried_or_named(move, fork):
    def merge(side, files):
        git(fork, "switch", "--quiet", "--create", side, "HEAD~")
        commit(fork, files, side)
        git(fork, "switch", "--quiet", "mine")
        git(fork, "merge", "--no-commit", "--no-ff", "-Xours", side)

    merge("side", {"SIDE": b"Side.\n"})
    commit(fork, {"JOINT": b"Only in the merge.\n"}, "Join side")
    move(LANDED)
    assert (fork / "SIDE").exists()
    assert (fork / "JOINT").exists()
    git(fork, "switch", "--quiet", "mine")
    merge("rival", {"SIDE": b"Rival.\n"})
    commit(fork, {}, "Join rival")
    assert "The merge 'Join rival'" in said(move(LANDED, "--branch", "next", code=1))


def test_commits_under_a_tag_of_the_users_are_named(move, fork):
    git(fork, "tag", "v1.0.post1", git(fork, "rev-list", "--reverse", "v1.0..").split()[0])
    message = said(move(LANDED, code=1))
    assert "under the tag v1.0.post1: 'Add notes'" in message
    move(LANDED, "--base", message.partition("--base ")[2].partition(".")[0])
    assert (fork / "NOTES").exists()


def test_a_change_to_an_imported_release_is_named(run, tree, tmp_path):
    run("checkout", tree, fork := tmp_path / "fork")
    edit(fork / "toy/gemm.py", b"tiles of", b"blocks of")
    git(fork, "commit", "--quiet", "--all", "--amend", "--no-edit")
    onto = write(tmp_path / "2.0", release("2.0"))
    outcome = run("rebase", "toy", "--onto", onto, "--fork", fork, code=1)
    assert "'Import toy 1.0' has been changed" in said(outcome)
