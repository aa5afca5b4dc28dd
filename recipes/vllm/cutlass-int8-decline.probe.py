"""Asks vLLM's chooser for the kernel of a W8A8 int8 layer."""

from sm12x_probe import Reproduced, call, load


def probe():
    kernels = load(
        "vllm.model_executor.kernels.linear",
        "vllm.model_executor.layers.quantization.kernels.scaled_mm",
    )
    kernel = call(
        kernels.init_int8_linear_kernel,
        is_channelwise=True,
        is_static_input_scheme=False,
        input_symmetric=True,
        module_name="probe",
    )
    name = type(kernel).__name__
    if name.startswith("Cutlass"):
        raise Reproduced(f"vLLM chooses {name}, which has no SM12x code.")
    return f"vLLM chooses {name}."
