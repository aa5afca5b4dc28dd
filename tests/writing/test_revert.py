import json
import shutil
import zipfile
from pathlib import Path

import msgspec
import pytest

from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.trees.opening import open_target
from sm12x_patcher.trees.receipts import folder_entries
from tests.support.folders import edit, snapshot, sources, write
from tests.support.git import git
from tests.support.reports import said, states
from tests.support.toy import FILES, GEMM, RECIPES, WEIGHTS, installed, release

# Written by the first release. Never regenerate it: later ones must still read it.
FORMAT_1 = Path(__file__).parent.parent / "stored/receipt-format-1.json"


def test_it_restores_every_byte_and_leaves_nothing(run, tree, own_diffs):
    run("apply", tree, "--with", "flash")
    assert set(states(run("revert", tree, "--json")).values()) == {"needed"}
    assert snapshot(tree) == FILES
    assert "none of the fixes is applied" in said(run("revert", tree))


@pytest.mark.parametrize("old", [b"tiles of", b"plain_gemm(a, b)"], ids=["far", "beside"])
def test_a_later_edit_is_refused_or_kept(run, tree, old):
    run("apply", tree)
    edit(tree / "toy/gemm.py", old, old.upper())
    before = snapshot(tree)
    assert "toy/gemm.py has changed since gemm" in said(run("revert", tree, code=1))
    assert snapshot(tree) == before
    run("revert", tree, "--keep-edits")
    assert snapshot(tree) == FILES | {"toy/gemm.py": GEMM.replace(old, old.upper())}


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"(120, 121)", b"(120, 121, 122)"), (b'f"tiles of {TILE}"', b"is_sm12x()")],
    ids=["in our line", "needs our import"],
)
def test_an_edit_that_rests_on_a_fix_stops_even_keep_edits(run, tree, old, new):
    run("apply", tree)
    edit(tree / "toy/gemm.py", old, new)
    before = snapshot(tree)
    assert "cannot be taken out" in said(run("revert", tree, "--keep-edits", code=1))
    assert snapshot(tree) == before


def test_earlier_edits_and_the_index_are_untouched(run, checkout):
    edit(checkout / "toy/gemm.py", b"TILE = 128", b"TILE = 64")
    git(checkout, "add", "--all")
    edit(checkout / "toy/gemm.py", b"tiles of", b"blocks of")
    before = snapshot(checkout), git(checkout, "write-tree")
    run("apply", checkout)
    run("revert", checkout)
    assert (snapshot(checkout), git(checkout, "write-tree")) == before


@pytest.mark.parametrize("receipt", [True, False])
@pytest.mark.parametrize("name", ["gemm", "softmax", "top-k"])
def test_one_fix_goes_and_the_others_keep_their_import(run, tree, checkout, name, receipt):
    run("rebase", "toy", "--onto", tree)
    run("apply", tree)
    if not receipt:
        shutil.rmtree(tree / ".sm12x")
    run("revert", tree, "--fix", name)
    run("apply", checkout, "--skip", name)
    assert sources(tree) == sources(checkout)
    run("revert", tree)
    assert snapshot(tree) == FILES


def test_a_fix_that_another_requires_stays(run, tree):
    run("apply", tree, "--with", "flash")
    before = snapshot(tree)
    assert "flash is applied and requires gemm" in said(
        run("revert", tree, "--fix", "gemm", code=2)
    )
    assert snapshot(tree) == before


def test_one_file_of_a_fix_was_restored_by_hand(run, tree):
    run("apply", tree)
    write(tree, {"toy/weights.py": WEIGHTS})
    run("apply", tree)
    run("revert", tree)
    assert snapshot(tree) == FILES


def test_an_upgrade_is_not_overwritten_with_the_old_release(run, tree):
    run("apply", tree)
    newer = release("2.0", {"toy/gemm.py": GEMM.replace(b"128", b"256")})
    write(tree, newer)
    assert "The receipt was stale" in said(run("revert", tree))
    assert snapshot(tree) == newer


def test_the_receipt_of_another_release_does_not_restore_its_lines(run, tree, tmp_path):
    """As after `git switch`: both releases look alike where they are patched."""
    newer = release(
        "2.0", {"toy/weights.py": b"# 2\n" + WEIGHTS.replace(b"sm() == 120", b"120 == sm()")}
    )
    other = write(tmp_path / "other", newer)
    for folder in (tree, other):
        run("rebase", "toy", "--onto", folder)
        run("apply", folder)
    write(tree, sources(other))
    run("revert", tree, "--keep-edits")
    assert snapshot(tree) == newer


def test_without_a_receipt_or_a_diff_nothing_is_guessed(run, tree):
    run("apply", tree)
    shutil.rmtree(tree / ".sm12x")
    before = snapshot(tree)
    assert "no stored diff tells what stood there" in said(run("revert", tree, code=1))
    assert snapshot(tree) == before


def test_the_fixes_of_another_set_stay_unless_named(run, sm12x, tree, own_diffs, tmp_path):
    run("apply", tree)
    plain = write(tmp_path / "plain", RECIPES)
    first = sm12x("revert", tree, "--set", plain)
    assert (first.code, "quarter, of another patch set, stays" in said(first)) == (0, True)
    assert (tree / "toy/gemm.py").read_bytes() == GEMM.replace(b"TILE = 128", b"TILE = 32")
    named = [word for name in ("halve", "quarter", "move") for word in ("--fix", name)]
    assert sm12x("revert", tree, "--set", plain, *named).code == 0
    assert snapshot(tree) == FILES


@pytest.mark.parametrize("text", [b"", b"\xff{", b"[]", b'{"format": 2, "fixes": []}'])
def test_a_damaged_receipt_is_named(run, tree, text):
    run("apply", tree)
    before = snapshot(write(tree, {".sm12x/toy.json": text}))
    assert "toy.json is damaged or from a newer sm12x" in said(run("revert", tree, code=2))
    assert snapshot(tree) == before


def test_a_receipt_of_format_1_opens_whole(run, tree, patch_set, own_diffs):
    run("apply", tree)
    write(tree, {".sm12x/toy.json": FORMAT_1.read_bytes()})
    entries = folder_entries(open_target(tree, PatchSet(patch_set)))
    assert msgspec.to_builtins(entries) == json.loads(FORMAT_1.read_bytes())["fixes"]
    assert [entry.id for entry in entries] == "halve quarter move gemm softmax top-k".split()  # noqa: SIM905
    run("revert", tree)
    assert snapshot(tree) == FILES


def test_an_installed_patched_wheel_is_reverted_by_its_own_receipt(run, tmp_path, own_diffs):
    with zipfile.ZipFile(plain := tmp_path / "toy-1.0-py3-none-any.whl", "w") as wheel:
        for path, data in installed().items():
            wheel.writestr(path, data)
        wheel.writestr("toy-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
        wheel.writestr("toy-1.0.dist-info/RECORD", "".join(f"{p},,\n" for p in wheel.namelist()))
    run("wheel", plain, "-o", tmp_path / "dist")
    (patched,) = (tmp_path / "dist").glob("*.whl")
    shutil.unpack_archive(patched, site := tmp_path / "site-packages", "zip")
    run("revert", site, "--fix", "softmax")
    assert states(run("status", site, "--json"))["top-k"] == "applied"
    run("revert", site)
    assert snapshot(site / "toy") == snapshot(tmp_path / "base/toy")
