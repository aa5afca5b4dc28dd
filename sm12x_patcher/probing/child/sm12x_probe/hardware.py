"""The GPU that a probe sees: the machine's own, or a simulated one."""

from __future__ import annotations

import sys
from contextlib import nullcontext
from dataclasses import dataclass, field
from importlib import import_module
from types import SimpleNamespace
from typing import Any, NamedTuple

# The most shared memory that one block can have on SM120 and SM121, in bytes.
SHARED_MEMORY = 101_376
_GIB = 2**30


class _Card(NamedTuple):
    name: str
    multiprocessors: int
    memory: int
    integrated: bool


_CARDS = {
    120: _Card("NVIDIA RTX PRO 6000 Blackwell Workstation Edition", 188, 96 * _GIB, False),
    121: _Card("NVIDIA GB10", 48, 120 * _GIB, True),
}


@dataclass
class Gpu:
    # The compute capability, such as 121.
    sm: int = 121
    real: bool = False
    # Whether the user, or the machine, decided which GPU it is.
    settled: bool = False
    # The shared memory that each Triton kernel needed, in the order of their first launches.
    kernels: list[int] = field(default_factory=list)

    @property
    def device(self) -> str:
        """Where a probe puts its tensors."""
        return "cuda" if self.real else "cpu"


gpu = Gpu()


def find_real_gpu() -> dict[str, Any]:
    """Return the name, capability and driver of the first GPU; nothing if there is none."""
    torch = sys.modules.get("torch")
    # ROCm answers through `torch.cuda` too, and also has a major 12.
    if torch is None or not torch.version.cuda or not torch.cuda.is_available():
        return {}
    major, minor = torch.cuda.get_device_capability()
    return {"name": torch.cuda.get_device_name(), "sm": major * 10 + minor, "driver": _driver()}


def _driver() -> str:
    import ctypes

    version = ctypes.create_string_buffer(80)
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return ""
    nvml.nvmlInit_v2()
    nvml.nvmlSystemGetDriverVersion(version, len(version))
    return version.value.decode()


def use_gpu(sm: int, real: bool) -> None:
    """Set `gpu` and, unless it is real, make torch and Triton see it."""
    gpu.sm, gpu.real = sm, real
    if "torch" in sys.modules and not real:
        _simulate_torch(sys.modules["torch"], _CARDS[sm])
    if "triton" in sys.modules and not real:
        _simulate_triton(_CARDS[sm])


def prefer_gpu(sm: int) -> None:
    """Simulate this GPU, unless the user or the machine has decided. Call it first."""
    if not gpu.settled:
        use_gpu(sm, real=False)


def _simulate_torch(torch: Any, card: _Card) -> None:
    major, minor = divmod(gpu.sm, 10)
    properties = SimpleNamespace(
        name=card.name,
        gcnArchName=card.name,
        major=major,
        minor=minor,
        total_memory=card.memory,
        multi_processor_count=card.multiprocessors,
        is_integrated=card.integrated,
        shared_memory_per_block=49_152,
        shared_memory_per_block_optin=SHARED_MEMORY,
        shared_memory_per_multiprocessor=102_400,
        max_threads_per_multi_processor=1536,
        regs_per_multiprocessor=65_536,
        warp_size=32,
    )
    answers = {
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
        "get_device_capability": (major, minor),
        "get_device_name": card.name,
        "get_device_properties": properties,
        "mem_get_info": (card.memory, card.memory),
        "device": nullcontext(),
        "set_device": None,
        "synchronize": None,
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, _answering(answer))
    torch.version.cuda = torch.version.cuda or "13.0"
    torch.version.hip = None
    torch.Tensor.is_cuda = True


def _answering(answer: Any) -> Any:
    return lambda *_, **__: answer


def _simulate_triton(card: _Card) -> None:
    """Give Triton a driver with which it compiles a kernel and checks it, but launches nothing."""
    backends = import_module("triton.backends")
    target = import_module("triton.backends.compiler").GPUTarget("cuda", gpu.sm, 32)
    properties = {
        "max_shared_mem": SHARED_MEMORY,
        "multiprocessor_count": card.multiprocessors,
        "max_num_regs": 65_536,
        "warpSize": 32,
    }
    utils = SimpleNamespace(
        get_device_properties=_answering(properties),
        # The module, the function, registers, spills and the most threads.
        load_binary=_answering((1, 1, 0, 0, 1024)),
        unload_module=_answering(None),
    )
    driver = SimpleNamespace(
        utils=utils,
        launcher_cls=_answering(_answering(None)),
        get_current_target=_answering(target),
        get_current_device=_answering(0),
        get_current_stream=_answering(0),
        get_active_torch_device=lambda: sys.modules["torch"].device("cpu"),
        get_benchmarker=_answering(_time_nothing),
    )
    import_module("triton.runtime").driver.set_active(driver)
    for name, backend in backends.backends.items():
        backend.driver.is_active = staticmethod(_answering(name == "nvidia"))


def _time_nothing(launch: Any, **_: Any) -> list[float]:
    """Stand in for the autotuner's timer. Each configuration is compiled, and they all tie."""
    launch()
    return [1.0, 1.0, 1.0]


def record_kernels() -> None:
    """From now on, add each Triton kernel that fits the GPU to `gpu.kernels`."""
    kernel_class = import_module("triton.compiler").CompiledKernel
    load_onto_gpu = kernel_class._init_handles

    def record(kernel: Any) -> None:
        was_loaded = kernel.module is not None
        load_onto_gpu(kernel)
        if not was_loaded:
            gpu.kernels.append(kernel.metadata.shared)

    kernel_class._init_handles = record
