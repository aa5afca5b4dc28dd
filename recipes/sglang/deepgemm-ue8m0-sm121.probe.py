"""Asks SGLang which scales to give a DeepGEMM build that has the SM12x kernels."""

import inspect

from sm12x_probe import NotRun, Reproduced, load, stand_in

ENTRY_POINTS = (
    "fp8_einsum",
    "m_grouped_fp8_fp4_gemm_nt_contiguous",
    "transform_sf_into_required_layout",
)


def probe():
    stand_in("deep_gemm", **dict.fromkeys(ENTRY_POINTS, lambda: None))
    settings = load("sglang.srt.layers.deep_gemm_wrapper.configurer")
    # Without this entry point in its source, the release knows no SM12x DeepGEMM.
    if ENTRY_POINTS[1] not in inspect.getsource(settings):
        raise NotRun("This release does not know DeepGEMM's SM12x kernels.")
    if not settings.ENABLE_JIT_DEEPGEMM:
        raise NotRun("SGLang turns DeepGEMM off here.")
    if not settings.DEEPGEMM_SCALE_UE8M0:
        raise Reproduced("SGLang turns DeepGEMM on, but does not give it UE8M0 scales.")
    return "SGLang gives DeepGEMM UE8M0 scales."
