"""Seeded properties of apply and revert, over the ways in which people save files."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sm12x_patcher.patchsets.choice import Choice
from sm12x_patcher.workflows.apply import apply
from sm12x_patcher.workflows.revert import revert
from tests.support.folders import snapshot, sources, write
from tests.support.toy import DEFAULTS, FILES, RECIPES

_FILLERS = [b"", b"", b"", b"\n", b"# note\n", b"\x0c\n", "# größer\n".encode(), b"#\n" * 8]
quick = settings(max_examples=8)


@st.composite
def _saved(draw, data):
    indent = draw(st.sampled_from([b"    ", b"  ", b"\t"]))
    endings = st.sampled_from(draw(st.sampled_from([[b"\n"], [b"\r\n"], [b"\n", b"\r\n"]])))
    lines = (
        (draw(st.sampled_from(_FILLERS)) + line).replace(b"\n", draw(endings))
        for line in data.replace(b"    ", indent).splitlines(keepends=True)
    )
    text = draw(st.sampled_from([b"", b"\xef\xbb\xbf"])) + b"".join(lines)
    return text.rstrip() if draw(st.booleans()) else text


trees = st.fixed_dictionaries(
    {path: _saved(FILES[path]) for path in ("toy/gemm.py", "toy/weights.py")}
).map(FILES.__or__)
some_fixes = st.lists(st.sampled_from([*DEFAULTS, "flash"]), min_size=1, unique=True)


@pytest.fixture(scope="module")
def patch_set(tmp_path_factory):
    return write(tmp_path_factory.mktemp("set"), RECIPES)


@contextmanager
def folder_of(files):
    with tempfile.TemporaryDirectory() as name:
        yield write(Path(name), files)


@quick
@given(files=trees, names=some_fixes)
def test_apply_is_idempotent_and_revert_undoes_it(patch_set, files, names):
    with folder_of(files) as tree:
        assert apply(tree, patch_set=patch_set, choice=Choice(only=names)).ok
        once = snapshot(tree)
        assert sources(tree) != files
        assert apply(tree, patch_set=patch_set, choice=Choice(only=names)).ok
        assert snapshot(tree) == once
        assert revert(tree, patch_set=patch_set).ok
        assert snapshot(tree) == files


@quick
@given(files=trees, onward=st.permutations(DEFAULTS), back=st.permutations(DEFAULTS))
def test_the_order_of_independent_fixes_does_not_matter(patch_set, files, onward, back):
    with folder_of(files) as tree, folder_of(files) as together:
        assert apply(together, patch_set=patch_set).ok
        for name in onward:
            assert apply(tree, patch_set=patch_set, choice=Choice(only=[name])).ok
        assert sources(tree) == sources(together)
        for name in back:
            assert revert(tree, patch_set=patch_set, choice=Choice(only=[name])).ok
        assert snapshot(tree) == files
