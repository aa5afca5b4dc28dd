"""Asks SGLang for its block-FP8 backend when the option is left at `auto`."""

from sm12x_probe import Reproduced, Stub, call, load


def probe():
    fp8 = load("sglang.srt.layers.quantization.fp8_utils")
    options = Stub(fp8_gemm_runner_backend="auto")
    fp8.get_exec = lambda: Stub(kernel=options)
    call(fp8.initialize_fp8_gemm_config, server_args=options)
    backend = fp8.get_fp8_gemm_runner_backend().value
    if backend == "auto":
        raise Reproduced("SGLang stays at auto, which prefers the datacenter GPUs' backends.")
    return f"SGLang chooses the {backend} backend."
