"""A set as the first release stored it. Never regenerate it: later ones must still open it."""

from pathlib import Path

import pytest

from sm12x_patcher import apply, verify
from tests.support.folders import write
from tests.support.toy import FILES

SET = Path(__file__).with_name("set-format-1")


@pytest.mark.parametrize("via", ["codemod", "diff"])
def test_a_set_in_format_1(tmp_path, via):
    tree = write(tmp_path, FILES | {"csrc/top.cu": b"CHECK(arch == 120);\n"})
    assert verify(tree, patch_set=SET).ok
    fixes = apply(tree, patch_set=SET, via=via).targets[0].fixes
    assert [fix.id for fix in fixes if fix.changed] == ["own", "gemm", "every-key"]
    assert "'old'" in (tree / "toy/legacy.py").read_text()
    assert "if is_sm12x(): return scores" in (tree / "toy/gemm.py").read_text()
