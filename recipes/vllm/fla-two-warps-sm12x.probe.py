"""Reads the warp counts that the state kernel is tuned with. It does not look for the race."""

from sm12x_probe import Reproduced, load

FLA = ("vllm.third_party.flash_linear_attention.ops", "vllm.model_executor.layers.fla.ops")


def probe():
    module = load(*(f"{folder}.chunk_delta_h" for folder in FLA))
    tuner = module.chunk_gated_delta_rule_fwd_kernel_h_blockdim64.fn
    most = max(config.num_warps for config in tuner.configs)
    if most > 2:
        raise Reproduced(f"The tuner may choose {most} warps.")
    return f"The tuner may choose at most {most} warps."
