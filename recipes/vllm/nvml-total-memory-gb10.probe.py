"""Asks vLLM's NVML platform for the total memory. A simulated NVML answers as a GB10's does."""

from sm12x_probe import define_all, gpu, load, reproduces


def probe():
    cuda = load("vllm.platforms.cuda")
    nvml = cuda.pynvml
    # Its error classes are made as a side effect.
    define_all(nvml)

    def not_supported(handle):
        raise nvml.NVMLError(nvml.NVML_ERROR_NOT_SUPPORTED)

    if not gpu.real:
        nvml.nvmlInit = nvml.nvmlShutdown = nvml.nvmlDeviceGetHandleByIndex = lambda *_: None
        nvml.nvmlDeviceGetMemoryInfo = not_supported
    with reproduces("NVMLError_NotSupported: .*"):
        total = cuda.NvmlCudaPlatform.get_device_total_memory()
    return f"vLLM finds {total / 2**30:.0f} GiB."
