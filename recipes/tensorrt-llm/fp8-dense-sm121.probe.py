"""Runs one FP8 block-scale linear layer, with no model.

Unpatched, an SM121 gets `fp8_quantize_1x128`, whose fp32 scales `fp8_block_scaling_gemm_impl`
refuses. The probe calls the layer and not those two, as the fix is in the layer's choice.
"""

import torch
from sm12x_probe import NotRun, Reproduced, Stub, gpu, import_normally, load, reproduces

TOKENS, WIDTH, DEPTH = 16, 256, 512


class Packed(BaseException):
    """The layer asked for the packed scales of SM120."""


def make_layer(linear):
    method, layer = linear.FP8BlockScalesLinearMethod(), torch.nn.Module()
    layer.use_cute_dsl_blockscaling_mm = layer.disable_deep_gemm = False
    with torch.device(gpu.device):
        method.create_weights(layer, DEPTH, WIDTH, False, torch.bfloat16)
        layer.weight.data = torch.randn(WIDTH, DEPTH).to(torch.float8_e4m3fn)
        layer.weight_scale.data.fill_(0.5)
        return method, layer, torch.randn(TOKENS, DEPTH, dtype=torch.bfloat16)


def launch():
    import_normally()
    method, layer, inputs = make_layer(load("tensorrt_llm._torch.modules.linear"))
    expected = inputs.float() @ (layer.weight.float() * 0.5).T
    (getattr(method, "transform_weights", None) or method.post_load_weights)(layer)
    with reproduces("Scale dtype must be Int32."):
        output = method.apply(layer, inputs, None)
    error = float((output.float() - expected).norm() / expected.norm())
    # The layer rounds its inputs to FP8, which costs about 3%.
    if not error <= 0.1:
        raise NotRun(f"The layer ran, but its relative error against PyTorch is {error:.1e}.")
    return f"The layer ran. Its relative error against PyTorch is {error:.1e}."


def watch_the_choice():
    """Stop the layer at the compiled function that it chooses, which needs a real GPU."""

    def plain_scales(*_, **__):
        raise Reproduced("The layer calls fp8_quantize_1x128, whose scales are not Int32.")

    def packed_scales(*_, **__):
        raise Packed

    linear = load("tensorrt_llm._torch.modules.linear")
    torch.ops.trtllm = Stub(fp8_quantize_1x128=plain_scales)
    linear.per_token_quant_and_transform = packed_scales
    method, layer, inputs = make_layer(linear)
    try:
        method.apply(layer, inputs, None)
    except Packed:
        return "The layer asks for SM120's packed scales. Nothing was launched."
    raise NotRun("The layer quantized its input in neither of the two known ways.")


def probe():
    return launch() if gpu.real else watch_the_choice()
