"""Asks SGLang whether an SM120 should use a DeepGEMM build that has no SM12x kernels."""

from sm12x_probe import Reproduced, load, prefer_gpu, stand_in


def probe():
    # From 0.5.13, what SM121 gets is the business of deepgemm-gate-sm121.
    prefer_gpu(120)
    stand_in("deep_gemm")
    if load("sglang.srt.layers.deep_gemm_wrapper.configurer").ENABLE_JIT_DEEPGEMM:
        raise Reproduced("SGLang turns on a DeepGEMM build that has no SM12x kernels.")
    return "SGLang turns off a DeepGEMM build that has no SM12x kernels."
