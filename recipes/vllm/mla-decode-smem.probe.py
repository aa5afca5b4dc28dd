"""Runs Triton MLA decode with an FP8 cache, at DeepSeek's sizes."""

import torch
from sm12x_probe import OUT_OF_SHARED_MEMORY, gpu, kernel_result, load, reproduces

HEADS, KEY_SIZE, VALUE_SIZE, TOKENS, PAGE = 16, 576, 512, 64, 16


def probe():
    attention = load("vllm.v1.attention.ops.triton_decode_attention")
    with torch.device(gpu.device):
        query = torch.randn(1, HEADS, KEY_SIZE, dtype=torch.bfloat16)
        cache = torch.randn(TOKENS // PAGE, PAGE, 1, KEY_SIZE).to(torch.float8_e4m3fn)
        pages = torch.arange(TOKENS // PAGE, dtype=torch.int32)[None]
        lengths = torch.tensor([TOKENS], dtype=torch.int32)
        output = torch.zeros(1, HEADS, VALUE_SIZE, dtype=torch.bfloat16)
        log_sums = torch.zeros(1, HEADS, dtype=torch.bfloat16)
        splits = torch.zeros(1, HEADS, 4, VALUE_SIZE + 1)
        one = torch.tensor(1.0)
    with reproduces(OUT_OF_SHARED_MEMORY):
        attention.decode_attention_fwd(
            *(query, cache, cache[..., :VALUE_SIZE], output, log_sums, pages, lengths, splits),
            num_kv_splits=4,
            sm_scale=KEY_SIZE**-0.5,
            page_size=PAGE,
            k_scale=one,
            v_scale=one,
            is_mla=True,
        )

    def reference():
        keys = cache.float().view(TOKENS, KEY_SIZE)
        return (query.float() @ keys.T * KEY_SIZE**-0.5).softmax(-1) @ keys[:, :VALUE_SIZE]

    return kernel_result(output, reference)
