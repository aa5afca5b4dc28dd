"""Reads the tile sizes that the output kernel of the gated delta rule is tuned with."""

from sm12x_probe import Reproduced, load

FLA = ("vllm.third_party.flash_linear_attention.ops", "vllm.model_executor.layers.fla.ops")


def probe():
    kernel = load(*(f"{folder}.chunk_o" for folder in FLA)).chunk_fwd_kernel_o
    largest = max(config.kwargs["BK"] for config in kernel.fn.configs)
    if largest < 128:
        raise Reproduced(f"The tuner's largest tile is {largest}.")
    return f"The tuner's largest tile is {largest}."
