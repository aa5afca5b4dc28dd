"""The main jobs under the settings that are announced as the defaults of git 3.0."""

import os
import subprocess

import pytest

from tests.support.folders import write
from tests.support.git import commit, git, head, subjects
from tests.support.reports import said
from tests.support.toy import FILES, release

SETTINGS = "[safe]\nbareRepository = explicit\n[init]\ndefaultBranch = main\n"


@pytest.fixture(autouse=True)
def coming_git(tmp_path, monkeypatch):
    """Set SM12X_TEST_GIT to a folder with git 2.45 or later, where the usual one is older."""
    if folder := os.environ.get("SM12X_TEST_GIT"):
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(write(tmp_path, {"config": SETTINGS}) / "config"))
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    monkeypatch.setenv("GIT_DEFAULT_REF_FORMAT", "reftable")
    monkeypatch.setenv("SM12X_CACHE", str(tmp_path / "cache"))
    if (
        git(write(tmp_path / "trial", {"a": ""}), "init")
        and not (tmp_path / "trial/.git/reftable").exists()
    ):
        pytest.skip("this git has no reftable")


@pytest.mark.parametrize("upstream_hash", ["sha1", "sha256"])
def test_checkout_apply_track_and_rebase(run, tmp_path, upstream_hash):
    upstream, fork = write(tmp_path / "upstream", FILES), tmp_path / "fork"
    git(upstream, "init", f"--object-format={upstream_hash}")
    commit(upstream, {}, tag="v1.0")
    commit(upstream, release("1.1"), tag="v1.1")
    assert run("track", "toy", "--git", upstream.as_uri(), "--json").json["releases"][:2] == [
        "1.0",
        "1.1",
    ]
    run("checkout", "toy", fork, "--url", upstream.as_uri(), "--ref", "v1.0")
    run("apply", fork, "--commit")
    git(fork, "fetch", "--depth=1", "origin", "tag", "v1.1")
    run("rebase", "toy", "--fork", fork, "--onto", "v1.1", "--base", "v1.0")
    assert len(subjects(fork, "v1.1..HEAD")) == 3


def test_commits_are_imported_from_a_bare_repository(run, tree, tmp_path):
    fork = commit(tmp_path / "fork", FILES, tag="v1.0")
    commit(fork, {"toy/legacy.py": "NAME = 1\n"}, "Rename it")
    git(tmp_path, "clone", "--mirror", fork, "fork.git")
    source = ("--commits", "v1.0..main", "--repo", tmp_path / "fork.git")
    [fix] = run("import", *source, "--base", tree, "--json").json["fixes"]
    assert fix["id"] == "rename-it"


def test_a_release_has_the_same_commit_id_as_before(run, tree, tmp_path, monkeypatch):
    new = run("checkout", tree, tmp_path / "new", "--json").json["commit"]
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha1")
    assert new == run("checkout", tree, tmp_path / "old", "--json").json["commit"]


def test_an_unfinished_cherry_pick_is_seen(run, tmp_path):
    root = commit(tmp_path / "fork", FILES | {"n": "0"})
    git(root, "switch", "--create", "side")
    commit(root, {"n": "1"})
    git(root, "switch", "main")
    before = head(commit(root, {"n": "2"}))
    subprocess.run(["git", "-C", root, "cherry-pick", "side"], capture_output=True)
    git(write(root, {"n": "3"}), "add", "n")
    assert "cherry-pick is under way" in said(run("apply", root, "--commit", code=1))
    assert head(root) == before
