"""Each vLLM and SGLang fix, run before and after the tool's edit on faked GPUs."""

from functools import cache
from pathlib import Path

import pytest

from sm12x_patcher.patchsets.choice import Choice
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.planning.model import new_bytes
from sm12x_patcher.planning.planner import plan
from sm12x_patcher.trees.opening import open_target
from tests.behaviour import compiled_cases, sglang_cases, vllm_cases
from tests.releases import RELEASES, USUAL_RELEASES, unpacked

REPOSITORY = Path(__file__).parents[2]
RECIPES = PatchSet()
CASES = {"vllm": vllm_cases.CASES + compiled_cases.CASES, "sglang": sglang_cases.CASES}
BY_FIX = {case.fix: (engine, case) for engine, cases in CASES.items() for case in cases}


def releases_in_need(fix):
    engine, case = BY_FIX[fix]
    first, last = map(RELEASES[engine].index, case.needed)
    return RELEASES[engine][first : last + 1]


def usual_release(fix):
    """The newest release that needs the fix, of the usual ones if any of them does."""
    engine, _ = BY_FIX[fix]
    usual = [version for version in releases_in_need(fix) if version in USUAL_RELEASES[engine]]
    return (usual or releases_in_need(fix))[-1]


def needed():
    for fix in BY_FIX:
        for version in releases_in_need(fix):
            marks = () if version == usual_release(fix) else pytest.mark.exhaustive
            yield pytest.param(fix, version, marks=marks)


def landed():
    for fix, (engine, case) in BY_FIX.items():
        if case.landed:
            is_usual = {case.needed[1], case.landed} <= set(USUAL_RELEASES[engine])
            yield pytest.param(fix, marks=() if is_usual else pytest.mark.exhaustive)


@cache
def observed(fix, version, state):
    """What the release does on each GPU: as it is, and then with the tool's edit, if any."""
    engine, case = BY_FIX[fix]
    target = open_target(unpacked(engine, version), RECIPES)
    planned = plan(target, RECIPES, Choice(only=[fix]), edit=True)
    entry = next(entry for entry in planned.fixes if entry.fix.id == fix)
    assert entry.state == state, entry.reason
    paths = list(dict.fromkeys(place.path for place in entry.sites))
    trees = [target.tree] + [target.changed(new_bytes(planned.changes)).tree] * bool(entry.changes)
    return [{gpu: case.observe(tree, paths, gpu) for gpu in case.gpus} for tree in trees]


@pytest.mark.parametrize("engine", CASES)
def test_every_fix_has_a_case_or_a_probe(engine):
    fixes = {fix.id for fix in RECIPES.fixes(RECIPES.engine(engine))}
    cases = {case.fix for case in CASES[engine]}
    probes = (REPOSITORY / "recipes" / engine).glob("*.probe.py")
    assert cases | {path.name.removesuffix(".probe.py") for path in probes} == fixes


@pytest.mark.parametrize(("fix", "version"), list(needed()))
def test_only_what_is_promised_changes(fix, version):
    before, after = observed(fix, version, "needed")
    promise = {
        gpu: wanted if isinstance(wanted, dict) else before[wanted]
        for gpus, wanted in BY_FIX[fix][1].promise.items()
        for gpu in gpus
    }
    assert after != before
    assert after == {gpu: seen | promise.get(gpu, {}) for gpu, seen in before.items()}


@pytest.mark.parametrize("fix", list(landed()))
def test_ours_decides_as_upstreams_does(fix):
    case = BY_FIX[fix][1]
    _, ours = observed(fix, case.needed[1], "needed")
    assert [ours] == observed(fix, case.landed, "landed")
