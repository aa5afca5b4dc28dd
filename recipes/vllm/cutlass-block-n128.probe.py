"""Offers the CUTLASS block-FP8 kernel a layer of width 576. It does not launch the kernel."""

from sm12x_probe import NotRun, Reproduced, Stub, load
from sm12x_probe.engines.vllm import block_fp8_cutlass_kernel


def probe():
    kernel = block_fp8_cutlass_kernel()
    keys = load("vllm.model_executor.layers.quantization.utils.quant_utils")

    def accepts(width):
        layer = Stub(
            weight_quant_key=keys.kFp8Static128BlockSym,
            activation_quant_key=keys.kFp8Dynamic128Sym,
            weight_shape=(width, 7168),
        )
        return kernel.can_implement(layer)[0]

    if not accepts(512):
        raise NotRun("The CUTLASS kernel declines even N = 512.")
    if accepts(576):
        raise Reproduced("The CUTLASS kernel accepts N = 576, which it cannot run on SM12x.")
    return "The CUTLASS kernel accepts N = 512 and declines N = 576."
