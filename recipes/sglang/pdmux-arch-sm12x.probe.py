"""Asks SGLang for the sizes of this GPU's green-context partitions."""

from sm12x_probe import gpu, load, reproduces


def probe():
    pdmux = load("sglang.srt.multiplex.pdmux_context")
    with reproduces(r"Unsupported compute capability: 12\.\d"):
        smallest, step = pdmux.get_arch_constraints(divmod(gpu.sm, 10))
    return f"A partition has at least {smallest} multiprocessors, in steps of {step}."
