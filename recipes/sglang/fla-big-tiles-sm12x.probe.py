"""Asks FLA which tiles its cumulative-sum kernel is tuned over."""

from sm12x_probe import Reproduced, load


def probe():
    cumsum = load(
        "sglang.kernels.ops.attention.fla.cumsum", "sglang.srt.layers.attention.fla.cumsum"
    )
    if max(cumsum.BS_LIST) < 64:
        raise Reproduced(f"FLA offers tiles of {cumsum.BS_LIST}.")
    return f"FLA offers tiles of {cumsum.BS_LIST}."
