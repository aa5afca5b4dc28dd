"""Calls solve_tril, and sees whether it asks its kernel for TMA."""

import os
from unittest.mock import MagicMock

import torch
from sm12x_probe import NotRun, Reproduced, load

FLA = ("vllm.third_party.flash_linear_attention.ops", "vllm.model_executor.layers.fla.ops")


def probe():
    if os.environ.get("FLA_USE_TMA") == "1":
        raise NotRun("FLA_USE_TMA=1 asks for TMA.")
    module = load(*(f"{folder}.solve_tril" for folder in FLA))
    kernel = module.merge_16x16_to_64x64_inverse_kernel = MagicMock()
    # Its decorator only selects the tensor's GPU.
    module.input_guard = lambda function: function
    module.solve_tril(torch.zeros(1, 64, 2, 64))
    if kernel[0].call_args.kwargs["USE_TMA"]:
        raise Reproduced("solve_tril launches with TMA, for which the driver sets memory aside.")
    return "solve_tril launches without TMA."
