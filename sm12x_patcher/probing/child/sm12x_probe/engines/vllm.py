"""Gives vLLM its CUDA platform, and finds what several of its probes need."""

import re
import sys
from importlib.util import find_spec
from typing import Any

from .. import NotRun, load

# vLLM uses `regex` everywhere as `re`.
if not find_spec("regex"):
    sys.modules["regex"] = re

# vLLM finds its platform through NVML. Its own class for machines without NVML asks torch.
load("vllm.platforms").current_platform = load("vllm.platforms.cuda").NonNvmlCudaPlatform()


def block_fp8_cutlass_kernel() -> Any:
    """Return the class of the CUTLASS block-FP8 kernel, which vLLM 0.36.0 moved and renamed."""
    kernels = "vllm.model_executor.kernels.linear"
    try:
        name = "CutlassFp8BlockLinearKernel"
        return getattr(load(f"{kernels}.fp8.cutlass", having=name), name)
    except NotRun:
        name = "CutlassFp8BlockScaledMMKernel"
        return getattr(load(f"{kernels}.scaled_mm.cutlass", having=name), name)
