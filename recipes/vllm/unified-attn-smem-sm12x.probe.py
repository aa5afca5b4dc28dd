"""Runs Triton attention on an fp32 prompt, at Gemma 2's sizes."""

from pathlib import Path

import torch
from sm12x_probe import OUT_OF_SHARED_MEMORY, gpu, kernel_result, load, reproduces

HEADS, KV_HEADS, SIZE, TOKENS, PAGE = 8, 4, 256, 64, 16
# Without a sliding window the kernel fits.
WINDOW = 4096


def probe():
    attention = load("vllm.v1.attention.ops.triton_unified_attention")
    # From 0.36.0 a causal window fits, and only one that is not causal still fails.
    causal = "MASK_V_IN_LOAD" not in Path(attention.__file__).read_text()
    with torch.device(gpu.device):
        query = torch.randn(TOKENS, HEADS, SIZE)
        keys, values = torch.randn(2, TOKENS // PAGE, PAGE, KV_HEADS, SIZE)
        output = torch.zeros_like(query)
        starts = torch.tensor([0, TOKENS], dtype=torch.int32)
        lengths = torch.tensor([TOKENS], dtype=torch.int32)
        pages = torch.arange(TOKENS // PAGE, dtype=torch.int32)[None]
        one = torch.ones(1, KV_HEADS)
    with reproduces(OUT_OF_SHARED_MEMORY):
        attention.unified_attention(
            *(query, keys, values, output, starts, TOKENS, lengths, TOKENS),
            softmax_scale=SIZE**-0.5,
            causal=causal,
            window_size=(WINDOW - 1, 0 if causal else WINDOW - 1),
            block_table=pages,
            softcap=0,
            q_descale=None,
            k_descale=one,
            v_descale=one,
        )

    def reference():
        by_head = (part.view(TOKENS, -1, SIZE).transpose(0, 1) for part in (query, keys, values))
        attend = torch.nn.functional.scaled_dot_product_attention
        return attend(*by_head, is_causal=causal, enable_gqa=True).transpose(0, 1)

    return kernel_result(output, reference)
