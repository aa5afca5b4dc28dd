"""Runs both kinds of W8A8 INT8 layer, with a compiled kernel that fails as the real one does."""

import torch
from sm12x_probe import OUT_OF_SHARED_MEMORY, Stub, gpu, kernel_result, load, reproduces

QUANTIZATION = "sglang.srt.layers.quantization"
SCHEME = f"{QUANTIZATION}.compressed_tensors.schemes.compressed_tensors_w8a8_int8"


def compiled_kernel(*_, **__):
    raise NotImplementedError("No implemented int8_scaled_mm for current compute capability.")


def probe():
    rows = torch.randint(-8, 8, (16, 256), dtype=torch.int8, device=gpu.device)
    # Few rows and many outputs get the largest tile.
    weight = torch.randint(-8, 8, (8192, 256), dtype=torch.int8, device=gpu.device).t()
    layer = Stub(weight=weight, weight_scale=torch.ones(8192, 1, device=gpu.device))
    plain, scheme = load(f"{QUANTIZATION}.w8a8_int8"), load(SCHEME)
    for module in (plain, scheme):
        module.int8_scaled_mm = compiled_kernel
        module.per_token_quant_int8 = lambda _: (rows, torch.ones(16, 1, device=gpu.device))
    with reproduces(f"No implemented int8_scaled_mm|{OUT_OF_SHARED_MEMORY}"):
        plain.W8A8Int8LinearMethod.apply(Stub(), layer, rows.bfloat16())
        output = scheme.CompressedTensorsW8A8Int8.apply_weights(
            Stub(), layer, rows.bfloat16(), None
        )
    return kernel_result(output, lambda: rows.float() @ weight.float())
