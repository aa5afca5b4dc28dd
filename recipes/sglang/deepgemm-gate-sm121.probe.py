"""Asks SGLang whether to use a DeepGEMM build that has no SM12x kernels."""

from sm12x_probe import NotRun, Reproduced, load, stand_in


def probe():
    stand_in("deep_gemm")
    settings = load("sglang.srt.layers.deep_gemm_wrapper.configurer")
    if not settings.ENABLE_JIT_DEEPGEMM:
        return "SGLang turns off a DeepGEMM build that has no SM12x kernels."
    settings.get_device_sm = lambda: 120
    if settings._compute_enable_deep_gemm():
        raise NotRun("SGLang turns it on for SM120 too, which is another bug.")
    raise Reproduced("SGLang turns on a DeepGEMM build that has no SM12x kernels, on SM121 only.")
