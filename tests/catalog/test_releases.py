"""Every bundled vLLM and SGLang fix on the real releases."""

import ast

import pytest

from sm12x_patcher import Choice, apply, revert, status
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.planning.planner import plan
from sm12x_patcher.trees.opening import open_target
from tests.catalog import expected
from tests.releases import RELEASES, unpacked, working_copy

EACH_RELEASE = [
    pytest.param(
        engine,
        version,
        marks=() if version in expected.USUAL[engine] else pytest.mark.exhaustive,
    )
    for engine, versions in RELEASES.items()
    for version in versions
]


def states(report):
    return {fix.id: fix.state for fix in report.targets[0].fixes}


@pytest.mark.parametrize(("engine", "version"), EACH_RELEASE)
def test_states_apply_and_revert(engine, version, tmp_path):
    recipes = PatchSet()
    original, fork = unpacked(engine, version), working_copy(engine, version, tmp_path)
    wanted = expected.states(engine, version)
    opt_ins = [fix.id for fix in recipes.fixes(recipes.engine(engine)) if not fix.default]
    assert states(status(fork)) == wanted

    for choice in (Choice(), *(Choice(only=[name]) for name in opt_ins)):
        by_diff = plan(open_target(fork, recipes), recipes, choice, edit=True, via="diff")
        files = {by_diff.target.real_path(path): new for path, (_, new) in by_diff.changes.items()}
        first = apply(fork, choice=choice, via="codemod").targets[0]
        chosen = [fix.id for fix in first.fixes if fix.chosen]
        needed = [name for name in chosen if wanted[name] == "needed"]
        assert [fix.id for fix in first.fixes if fix.changed] == needed
        assert {path: (fork / path).read_bytes() for path in files} == files
        assert first.digest == by_diff.digest(after=True)

        again = apply(fork, choice=choice)
        assert again.ok
        assert again.targets[0].digest == first.digest
        assert not any(fix.changed for fix in again.targets[0].fixes)
        assert {name: states(again)[name] for name in needed} == dict.fromkeys(needed, "applied")

        assert revert(fork).ok
        for path in files:
            assert (fork / path).read_bytes() == (original / path).read_bytes() != files[path]


def test_every_fix_has_an_expectation_and_its_landing_on_record():
    recipes = PatchSet()
    for engine, fixes in expected.CHANGES.items():
        recorded = {fix.id: fix.landed_in for fix in recipes.fixes(recipes.engine(engine))}
        landings = {fix: {new: at for at, new in changes.items()} for fix, changes in fixes.items()}
        assert recorded == {fix: first.get("landed", "") for fix, first in landings.items()}


@pytest.mark.parametrize(
    ("engine", "version", "choice"),
    [
        ("vllm", "0.35.0", Choice()),
        ("sglang", "0.5.20", Choice(also=["mla-trtllm-default"])),
        ("sglang", "0.5.8", Choice(also=["mla-trtllm-default"])),
    ],
)
def test_gates_to_leave_alone_never_change(engine, version, choice):
    recipes = PatchSet()
    target = open_target(unpacked(engine, version), recipes)
    changes = plan(target, recipes, choice, edit=True).changes
    words = """
        _supports_current_device is_blackwell cutlass_group_gemm_supported support_deep_gemm
        flashinfer_trtllm trtllm_mha _kimi_k3_overrides DEEPGEMM_BLACKWELL trtllm_sparse_decode
    """.split()  # noqa: SIM905

    def guarded(data):
        """The innermost tests and assignments that name one of those gates."""
        found = []
        for node in ast.walk(ast.parse(data)):
            if isinstance(node, ast.If | ast.Assign):
                text = ast.unparse(node)
                if "trtllm_mla" not in text and any(word in text for word in words):
                    found.append(text)
        return sorted(found)

    pairs = [(guarded(old), guarded(new)) for old, new in changes.values()]
    assert all(old == new for old, new in pairs)
    assert engine == "vllm" or any(old for old, _ in pairs)
    assert len(changes) >= 2
