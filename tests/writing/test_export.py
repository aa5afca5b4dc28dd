from email import message_from_bytes, policy

import pytest

from tests.support.folders import edit, snapshot, sources, write
from tests.support.git import commit, git, quilt_push, subjects
from tests.support.reports import said
from tests.support.toy import DRIFTED, FILES, LANDED


@pytest.fixture
def series(tmp_path):
    return tmp_path / "series"


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_git_am_and_quilt_both_give_the_bytes_of_apply(run, own_diffs, series, tmp_path, ending):
    files = {path: data.replace(b"\n", ending) for path, data in FILES.items()}
    by_git = commit(tmp_path / "git", files, "Base")
    by_quilt, by_us = (write(tmp_path / name, files) for name in ("quilt", "us"))
    outcome = run("export", by_us, "-o", series)
    flags = ["--keep-cr"] if "--keep-cr" in outcome.err else []
    run("apply", by_us)
    git(by_git, "am", *flags, *sorted(series.glob("*.patch")))
    assert snapshot(by_git) == sources(by_us) != files
    quilt_push(by_quilt, series)
    assert snapshot(by_quilt) == sources(by_us)


def test_a_header_says_where_the_fix_stands_and_its_text_stays_text(
    run, checkout, patch_set, series
):
    recipe = patch_set / "recipes/toy/gemm.toml"
    edit(recipe, b"Mend gemm on SM12x", "Größere\\nTiles ".encode() * 9)
    edit(recipe, b"It fails.", b"--- a/toy/gemm.py")
    edit(recipe, b"evidence =", b'upstream_status = "Backport"\nlanded_in = "2.0"\nevidence =')
    run("export", checkout, "-o", series, "--fix", "gemm")
    assert (series / "series").read_text() == "0001-gemm.patch\n"
    git(checkout, "am", series / "0001-gemm.patch")
    assert subjects(checkout)[-1] == " ".join(["Größere Tiles"] * 9)
    assert git(checkout, "log", "-1", "--format=%(trailers)").splitlines() == [
        "Upstream-Status: Backport [2.0]",
        "Link: https://example.invalid/gemm",
        "Sm12x-Fix: gemm",
    ]


def test_for_upstream_no_marker_is_left(run, checkout, series):
    run("export", checkout, "-o", series, "--upstream")
    for path in sorted(series.glob("*.patch")):
        body = message_from_bytes(path.read_bytes(), policy=policy.default).get_content()
        assert "sm12x:" not in body
        assert "Sm12x-Fix" not in body
        git(checkout, "am", path)
    assert "(3 landed)" in said(run("apply", checkout))


def test_a_patched_tree_gives_the_same_series(run, tree, series):
    run("export", tree, "-o", series)
    before = snapshot(series)
    run("apply", tree)
    run("export", tree, "-o", series)
    assert snapshot(series) == before


def test_a_later_export_leaves_no_stale_mail(run, tree, series):
    run("export", tree, "-o", write(series, {"README": b""}))
    run("export", write(tree, LANDED), "-o", series)
    assert set(snapshot(series)) == {"README", "series", "0001-softmax.patch", "0002-top-k.patch"}


def test_a_series_of_the_users_is_not_replaced(run, tree, series):
    theirs = {"series": b"mine.patch\n", "mine.patch": b"--- a/x\n"}
    assert "of your own" in said(run("export", tree, "-o", write(series, theirs), code=2))
    assert snapshot(series) == theirs


def test_a_drift_stops_the_export(run, tree, series):
    run("export", write(tree, DRIFTED), "-o", series, code=1)
    assert not series.exists()
    outcome = run("export", tree, "-o", series, "--keep-going", "--json", code=1)
    assert outcome.json["patches"] == ["0001-softmax.patch", "0002-top-k.patch"]
