"""Asks vLLM whether FP8 encoder attention is supported, given a cuDNN that is new enough."""

import torch
from sm12x_probe import Reproduced, load

CHECK = "is_flashinfer_cudnn_fp8_prefill_attn_supported"


def probe():
    is_supported = getattr(load("vllm.utils.flashinfer", having=CHECK), CHECK)
    torch.backends.cudnn.version = lambda: 99_999
    if is_supported():
        raise Reproduced("vLLM accepts FP8 encoder attention, which cuDNN lacks on SM12x.")
    return "vLLM refuses FP8 encoder attention."
