"""Asks SGLang whether to use a DeepGEMM build that has no SM12x kernels."""

from sm12x_probe import Reproduced, load, stand_in


def probe():
    stand_in("deep_gemm")
    if load("sglang.srt.layers.deep_gemm_wrapper.configurer").ENABLE_JIT_DEEPGEMM:
        raise Reproduced("SGLang turns on a DeepGEMM build that has no SM12x kernels.")
    return "SGLang turns off a DeepGEMM build that has no SM12x kernels."
