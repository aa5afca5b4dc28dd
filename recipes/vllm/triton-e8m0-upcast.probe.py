"""Runs the Triton block-FP8 matrix product with E8M0 scales."""

import torch
from sm12x_probe import NotRun, gpu, kernel_result, load, reproduces

ANY_GPU = True
TOKENS, WIDTH, DEPTH, BLOCK = 33, 576, 1024, 128


def operand(rows, rows_per_scale):
    """Return FP8 values, their E8M0 scales, and what the two stand for."""
    with torch.device(gpu.device):
        values = torch.randn(rows, DEPTH).to(torch.float8_e4m3fn)
        scales = 2.0 ** torch.randint(-9, 1, (-(-rows // rows_per_scale), DEPTH // BLOCK))
    spread = scales.repeat_interleave(rows_per_scale, 0)[:rows].repeat_interleave(BLOCK, 1)
    return values, scales.to(torch.float8_e8m0fnu), values.float() * spread


def probe():
    fp8 = load("vllm.model_executor.layers.quantization.utils.fp8_utils")
    if not hasattr(fp8, "_upcast_e8m0_to_fp32"):
        raise NotRun("This release does not load E8M0 scales.")
    inputs, input_scales, plain_inputs = operand(TOKENS, 1)
    weights, weight_scales, plain_weights = operand(WIDTH, BLOCK)
    with reproduces("KeyError: 'float8_e8m0fnu'"):
        output = fp8.w8a8_triton_block_scaled_mm(
            inputs, weights, input_scales, weight_scales, [BLOCK, BLOCK], torch.float32
        )
    return kernel_result(output, lambda: plain_inputs @ plain_weights.T)
