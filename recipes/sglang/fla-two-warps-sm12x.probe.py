"""Reads how many warps FLA's state kernel gets. A race itself cannot be simulated."""

import os

import torch
from sm12x_probe import Reproduced, call, load

KERNEL = "chunk_gated_delta_rule_fwd_kernel_h_blockdim64"


class Recorder:
    def __getitem__(self, grid):
        return lambda **keywords: vars(self).update(keywords)


def warps(fla):
    if configs := getattr(getattr(fla, KERNEL), "configs", None):
        return max(config.num_warps for config in configs)
    setattr(fla, KERNEL, launch := Recorder())
    rows = torch.zeros(1, 64, 1, 64)
    call(fla.chunk_gated_delta_rule_fwd_h, k=rows, w=rows, u=rows)
    return launch.num_warps


def probe():
    os.environ.pop("SGLANG_GDN_CHUNK_H_NUM_WARPS", None)
    fla = load(
        "sglang.kernels.ops.attention.fla.chunk_delta_h",
        "sglang.srt.layers.attention.fla.chunk_delta_h",
    )
    if (count := warps(fla)) > 2:
        raise Reproduced(f"The state kernel gets {count} warps.")
    return f"The state kernel gets {count} warps."
