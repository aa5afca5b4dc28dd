"""Asks for the TileLang sparse kernel of 16 heads with no RoPE part, and sizes it.

With TileLang installed the kernel is lowered, which needs no GPU. Without it, only the tiles of
keys are counted, which is less than the kernel needs.
"""

import inspect
from importlib.util import find_spec

import torch
from sm12x_probe import NotRun, Reproduced, Stub, gpu, load

LIMIT = 101_376


class Built(Exception):
    """Carries a kernel's factory, its arguments and its compiler options."""


def record_instead_of_compiling(pass_configs=None, **_):
    def decorate(factory):
        def build(*arguments, **keywords):
            bound = inspect.signature(factory).bind(*arguments, **keywords)
            bound.apply_defaults()
            raise Built(factory, bound.arguments, pass_configs)

        return build

    return decorate


def lowered_bytes(tilelang, kernel, options):
    target = tilelang.tvm.target.Target({"kind": "cuda", "arch": f"sm_{gpu.sm}"})
    with tilelang.tvm.transform.PassContext(opt_level=3, config=options), target:
        (function,) = tilelang.lower(kernel, target=target).device_mod.functions.values()
    return int(function.attrs["dyn_shared_memory_buf"])


def probe():
    kernels = load("sglang.kernels.ops.attention.dsa.tilelang_kernel")
    installed = find_spec("tilelang") is not None
    if not installed:
        kernels.tilelang = Stub(PassConfigKey=Stub())
    kernels.tilelang.jit = record_instead_of_compiling
    query = torch.zeros(1, 16, 512, dtype=torch.bfloat16)
    indices = torch.zeros(1, 1, 2048, dtype=torch.int32)
    try:
        kernels.tilelang_sparse_fwd(query, query[:, :1], indices, 1.0)
    except Built as built:
        factory, arguments, options = built.args
    if factory.__name__ != "sparse_attention_fwd_kernel_v1":
        raise NotRun("This release has no kernel for heads with no RoPE part.")
    if installed:
        needed = lowered_bytes(kernels.tilelang, factory(**arguments), options)
        size = f"The kernel needs {needed:,} bytes of shared memory"
    else:
        needed = arguments["num_stages"] * arguments["block_I"] * 512 * query.element_size()
        size = f"The kernel's tiles of keys alone take {needed:,} bytes of shared memory"
    if needed > LIMIT:
        raise Reproduced(f"{size}, and the GPU has {LIMIT:,}.")
    return f"{size}. It was not launched."
