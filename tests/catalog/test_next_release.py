"""Changes that upstream might make at the sites of vLLM's fixes, and the states that may result."""

from functools import cache

import pytest

from sm12x_patcher.patchsets.choice import Choice
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.planning.planner import plan
from sm12x_patcher.trees.opening import open_target
from tests.releases import unpacked

RECIPES = PatchSet()
# The bug is still there, or it is gone. `drifted` is a safe answer to both.
BROKEN, CURED = {"needed", "drifted"}, {"landed", "drifted"}
SM12X = "current_platform.is_device_capability_family(120)"

# Fix and release -> a text in its first file, what replaces it, and the right states.
CHANGES = {
    ("fla-tma-off-sm12x", "0.24.0"): [
        ('"FLA_USE_TMA", "0"', '"FLA_USE_TMA", "1"', BROKEN),
        ('"FLA_USE_TMA", "0") == "1"', '"FLA_NO_TMA", "0") != "1"', BROKEN),
    ],
    ("unified-attn-smem-sm12x", "0.35.0"): [
        ("    if is_prefill:\n", "    if is_prefill and element_size < 4:\n", BROKEN),
        (
            "    if _is_gemma3_",
            "    if element_size > 2:\n        return 16\n    if _is_gemma3_",
            CURED,
        ),
        (
            "    if _is_gemma3_",
            "    if t := tile_that_fits():\n        return t\n    if _is_gemma3_",
            {"drifted"},
        ),
    ],
    ("cudnn-fp8-vit-exclude", "0.35.0"): [
        (
            f"GB10).\n    if {SM12X}",
            "GB10).\n    if current_platform.is_device_capability(121)",
            BROKEN,
        ),
    ],
    ("nvml-total-memory-gb10", "0.35.0"): [
        (
            'return int(cuda_get_device_properties(device_id, ("total_memory",))[0])',
            "raise",
            BROKEN,
        ),
        (
            'return int(cuda_get_device_properties(device_id, ("total_memory",))[0])',
            "return 0\n    def cores(cls): return cuda_get_device_properties(0, ['cores'])",
            BROKEN,
        ),
        (
            "NVMLError:\n            # Integrated",
            "NVMLError_Timeout:\n            # Integrated",
            BROKEN,
        ),
    ],
    ("router-cublas-gate", "0.35.0"): [
        (
            "(current_platform.is_cuda() or current_platform.is_rocm())",
            "(is_hopper or is_blackwell)",
            BROKEN,
        ),
        ("and self._router_gemm_cublas_capable", "and self.allow_specialized_router_gemm", BROKEN),
    ],
    ("gdn-prefill-flashinfer", "0.35.0"): [
        (SM12X, "current_platform.is_device_capability(120)", BROKEN),
        ("and supports_flashinfer:", f"and supports_flashinfer and not {SM12X}:", BROKEN),
    ],
    ("shm-spin-gb10", "0.35.0"): [
        ("busy_loop_s: float = 1,", "busy_loop_s: float = 0.002,", CURED),
        ("busy_loop_s: float = 1,", "busy_loop_s: float = 1e-3,", CURED),
        ("= busy_loop_s\n", "= busy_loop_s or envs.VLLM_SPIN\n", BROKEN),
    ],
    ("profile-free-memory-gb10", "0.35.0"): [
        (
            ">= 0 or not current_platform.is_rocm()",
            ">= 0 or not (current_platform.is_rocm() or current_platform.is_integrated_gpu())",
            CURED,
        ),
        ("if rocm_fallback is None:", "if False:", BROKEN),
    ],
    ("memory-reserve-gb10", "0.24.0"): [
        ("    return requested_memory", "    return cap_for_host(requested_memory)", {"drifted"}),
        (
            "    return requested_memory",
            "    requested_memory -= 1\n    return requested_memory",
            BROKEN,
        ),
    ],
    ("fla-big-tiles-sm12x", "0.35.0"): [
        ("DEFAULT = 102400", "DEFAULT = 101376", CURED),
        (
            "    try:\n        if is_amd:",
            f"    if {SM12X}:\n        return False\n    try:\n        if is_amd:",
            BROKEN,
        ),
    ],
    ("fla-two-warps-sm12x", "0.35.0"): [
        ("NUM_WARPS = [2, 4, 8, 16]", "NUM_WARPS = [2]", {"needed"}),
        ("num_warps in [2, 4]", "num_warps in [16]", BROKEN),
        (
            "num_warps in [2, 4]",
            "num_warps in ([2] if torch.cuda.get_device_capability()[0] >= 10 else [2, 4])",
            CURED,
        ),
    ],
    ("maxsim-smem-sm12x", "0.35.0"): [
        ("cap.major >= 9", "cap.major in (9, 10, 11)", CURED),
        (
            "if cap.major >= 9:",
            "if cap.major == 12: return 200_000\n                if cap.major >= 9:",
            BROKEN,
        ),
    ],
    ("cmake-marlin-sm12x-archs", "0.35.0"): [
        ('MARLIN_MOE_ARCHS "8.0+PTX"', 'MARLIN_MOE_ARCHS "8.0+PTX;12.0f"', {"needed"}),
        ("(MARLIN_MOE_ARCHS ", "(MOE_MARLIN_ARCHS ", {"drifted"}),
    ],
}


@cache
def release(version):
    return open_target(unpacked("vllm", version), RECIPES)


def planned(fix, target):
    fix_plans = plan(target, RECIPES, Choice(only=[fix])).fixes
    return next(fix_plan for fix_plan in fix_plans if fix_plan.fix.id == fix)


@pytest.mark.parametrize(("fix", "version"), CHANGES)
def test_the_state_is_right_or_drifted(fix, version):
    target = release(version)
    path = planned(fix, target).sites[0].path
    text, wrong = target.tree.read(path).decode(), []
    for old, new, right in CHANGES[fix, version]:
        assert old in text
        state = planned(fix, target.changed({path: text.replace(old, new).encode()})).state
        if state not in right:
            wrong.append((new, str(state)))
    assert wrong == []
