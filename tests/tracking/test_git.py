"""`track --git`."""

import pytest

from tests.support import toy_releases as toy
from tests.support.folders import contents, write
from tests.support.git import commit, git, head


def build(folder, script):
    """Each word is a commit: a state, or `.` for other work, and perhaps `:tag`."""
    commits = []
    for number, word in enumerate(script.split()):
        state, _, tag = word.partition(":")
        files = {"notes.txt": str(number)} if state == "." else toy.sources(state)
        commits.append(head(commit(folder, files, tag=tag)))
    return commits


def widen(run, where, *options):
    result = run("track", "toy", "--git", where, "--fix", "widen", "--json", *options)
    assert result.code == 0, result.err
    return result.json["fixes"][0]


@pytest.mark.parametrize(
    ("script", "release", "place"),
    [
        ("needed:v1.0 . landed . .:v1.1 .", "1.1", 2),
        ("needed:v1.0 landed . . . . needed landed .:v1.1", "1.1", 7),
        ("needed:v1.0 landed:v1.1 needed:v1.2 . landed .", "main", 4),
        ("absent:v1.0 drifted landed:v1.1 absent", "1.1", 2),
        ("landed:v1.0 .:v1.1", "1.0", None),
        ("needed:v1.0 landed needed", None, None),
    ],
)
def test_the_landing_commit(run, tmp_path, script, release, place):
    commits = build(tmp_path / "repo", script)
    row = widen(run, tmp_path / "repo")
    assert (row["landed_in"], row["landed_commit"]) == (release, place and commits[place])


def test_a_fix_that_lands_in_a_helper_far_from_its_site(run, tmp_path):
    gate = toy.GATES["needed"].replace("gpu import sm", "arch import wide")
    helper = "from toy.gpu import sm\n\n\ndef wide():\n    return sm() {}\n"
    before = {"toy/gate.py": gate.replace("sm() == 120", "wide()")}
    repo = tmp_path / "repo"
    commit(repo, toy.sources() | before | {"toy/arch.py": helper.format("== 120")}, tag="v1.0")
    build(repo, ". .")
    landing = head(commit(repo, {"toy/arch.py": helper.format("in (120, 121)")}))
    build(repo, ". . .:v1.1")
    assert widen(run, repo)["landed_commit"] == landing


def test_a_merged_fix_lands_at_its_merge(run, tmp_path):
    build(repo := tmp_path / "repo", "needed:v1.0")
    git(repo, "switch", "--quiet", "--create", "topic")
    build(repo, "landed")
    git(repo, "switch", "--quiet", "main")
    build(repo, ".")
    git(repo, "merge", "--quiet", "--no-edit", "topic")
    assert widen(run, repo)["landed_commit"] == git(repo, "rev-parse", "HEAD")


def test_only_objects_are_read(run, tmp_path):
    commit(repo := tmp_path / "repo", {"README": "No package yet."}, tag="v0.1")
    build(repo, "needed:v0.9 .:gateway-v5.0 .:v0.10 .:v1.0rc1")
    git(repo, "switch", "--quiet", "--create", "mine")
    build(repo, "landed")
    before = contents(write(repo, toy.sources("drifted")))
    states = widen(run, repo, "--since", "0.9")["states"]
    assert list(states.items()) == [("0.9", "needed"), ("0.10", "needed"), ("main", "needed")]
    assert "holds no toy" in run("track", "toy", "--git", repo, "--json").json["unreadable"]["0.1"]
    assert contents(repo) == before


def test_a_clone_shows_the_newer_of_its_own_and_the_remotes_branch(run, tmp_path):
    build(repo := tmp_path / "repo", "needed:v1.0")
    git(tmp_path, "clone", "--quiet", repo, clone := tmp_path / "clone")
    build(repo, "landed")
    git(clone, "fetch", "--quiet")
    assert widen(run, clone)["states"]["main"] == "landed"
    build(clone, "absent")
    assert widen(run, clone)["states"]["main"] == "absent"


@pytest.mark.parametrize("filters", ["true", "false"])
def test_an_address_is_mirrored_and_kept_up_to_date(run, cache, tmp_path, filters):
    commit(repo := tmp_path / "repo", toy.sources() | {"big.bin": "never read"})
    build(repo, "absent:v0.9 needed:v1.0 .:v1.1")
    git(repo, "config", "uploadpack.allowFilter", filters)
    git(repo, "branch", "--move", "trunk")
    assert list(widen(run, repo.as_uri())["states"]) == ["0.9", "1.0", "1.1", "trunk"]
    git(repo, "tag", "--delete", "v1.1")
    landing, _ = build(repo, "landed .:v1.2")
    row = widen(run, repo.as_uri())
    assert row["states"] == {"0.9": "absent", "1.0": "needed", "1.2": "landed", "trunk": "landed"}
    assert row["landed_commit"] == landing
    held = git(next(cache.glob("git/*/")), "cat-file", "--batch-all-objects", "--batch-check")
    assert (git(repo, "rev-parse", "HEAD:big.bin") in held) == (filters == "false")
