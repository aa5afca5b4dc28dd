"""Files as the first release stored them. Never regenerate them: later ones must open them."""

import json
from pathlib import Path

import pytest

from sm12x_patcher import State, apply, revert, status, verify
from tests.support.folders import snapshot, sources, write

HERE = Path(__file__).parent
SET = HERE / "set-format-1"


def sample(name):
    """A stored folder, as each file's bytes by its path."""
    stored = json.loads((HERE / f"{name}-format-1.json").read_text())
    return {path: text.encode() for path, text in stored.items()}


@pytest.mark.parametrize("via", ["codemod", "diff"])
def test_a_set_in_format_1(tmp_path, via):
    tree = write(tmp_path, sample("tree"))
    assert verify(tree, patch_set=SET).ok
    fixes = apply(tree, patch_set=SET, via=via).targets[0].fixes
    assert [fix.id for fix in fixes if fix.changed] == ["own", "gemm", "every-key"]
    assert "'old'" in (tree / "toy/legacy.py").read_text()
    assert "if is_sm12x(): return scores" in (tree / "toy/gemm.py").read_text()


def test_a_wheel_receipt_in_format_1(tmp_path):
    site = write(tmp_path / "site-packages", sample("wheel"))
    [info] = site.glob("*.dist-info")
    write(info, {"sm12x.json": (HERE / "wheel-receipt-format-1.json").read_bytes()})
    fixes = status(site, patch_set=SET).targets[0].fixes
    assert [fix.id for fix in fixes if fix.state is State.APPLIED] == ["own", "gemm"]
    assert revert(site, patch_set=SET).ok
    original = {path: data for path, data in sample("tree").items() if path.startswith("toy/")}
    assert {f"toy/{path}": data for path, data in sources(site / "toy").items()} == original


def test_a_journal_in_format_1(tmp_path):
    tree = write(tmp_path, sample("tree") | sample("journal"))
    assert "An interrupted run" in revert(tree, patch_set=SET).notices[0]
    assert snapshot(tree) == sample("tree")
