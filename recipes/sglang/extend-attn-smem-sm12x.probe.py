"""Runs Triton extend attention at DeepSeek's sizes, for one request with no cached prefix."""

import torch
from sm12x_probe import OUT_OF_SHARED_MEMORY, attention, call, gpu, kernel_result, load, reproduces

TOKENS, HEADS, KEY_SIZE, VALUE_SIZE = 80, 2, 576, 512


def probe():
    extend = load(
        "sglang.kernels.ops.attention.extend_attention",
        "sglang.srt.layers.attention.triton_ops.extend_attention",
    )
    with torch.device(gpu.device):
        query, key = torch.randn(2, TOKENS, HEADS, KEY_SIZE, dtype=torch.bfloat16)
        value = torch.randn(TOKENS, HEADS, VALUE_SIZE, dtype=torch.bfloat16)
        output = torch.zeros_like(value)
        query_bounds = torch.tensor([0, TOKENS], dtype=torch.int32)
        prefix_bounds = torch.tensor([0, 0], dtype=torch.int32)
        prefix_slots = torch.zeros(1, dtype=torch.int64)
    with reproduces(OUT_OF_SHARED_MEMORY):
        call(
            extend.extend_attention_fwd,
            q_extend=query,
            k_extend=key,
            v_extend=value,
            o_extend=output,
            k_buffer=key,
            v_buffer=value,
            qo_indptr=query_bounds,
            kv_indptr=prefix_bounds,
            kv_indices=prefix_slots,
            custom_mask=None,
            is_causal=True,
            mask_indptr=None,
            max_len_extend=TOKENS,
            k_scale=1.0,
            v_scale=1.0,
        )
    return kernel_result(output, lambda: attention(query, key, value))
