"""Runs Inkling's grouped matrix product for a small batch that goes to one expert."""

import torch
from sm12x_probe import OUT_OF_SHARED_MEMORY, gpu, kernel_result, load, prefer_gpu, reproduces

TOKENS, WIDTH, DEPTH = 8, 256, 1024


def probe():
    # Later releases spare SM121 only.
    prefer_gpu(120)
    moe = load(
        "sglang.kernels.ops.moe.inkling_moe",
        "sglang.srt.layers.moe.moe_runner.triton_utils.inkling_moe",
    )
    with torch.device(gpu.device):
        inputs = torch.randn(TOKENS, DEPTH, dtype=torch.bfloat16)
        weights = torch.randn(1, WIDTH, DEPTH, dtype=torch.bfloat16)
        # Tokens for each expert, their offsets, the blocks' offsets, and each block's expert.
        tables = [torch.tensor(row).int() for row in ([TOKENS], [0, TOKENS], [0, 1], [0])]
    with reproduces(OUT_OF_SHARED_MEMORY):
        output = moe.grouped_gemm_triton(inputs, weights, 1, *tables, moe.SMALL_M_BLOCK_SIZE_M)
    return kernel_result(output, lambda: inputs.float() @ weights[0].float().T)
