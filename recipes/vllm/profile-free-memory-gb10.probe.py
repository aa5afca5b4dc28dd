"""Runs the worker's memory profiling on made-up readings, in which the free memory grows."""

from contextlib import nullcontext
from unittest.mock import MagicMock

import torch
from sm12x_probe import NotRun, Stub, load, reproduces

GIB = 2**30
WEIGHTS, BUDGET = 5 * GIB, 60 * GIB


def probe():
    memory, module = load("vllm.utils.mem_utils"), load("vllm.v1.worker.gpu_worker")
    # Free memory and torch's share: at first, and before and after the profiling run.
    readings = iter([(80 * GIB, 0), (75 * GIB, WEIGHTS), (90 * GIB, WEIGHTS)])

    def measure(snapshot):
        snapshot.free_memory, snapshot.torch_memory = next(readings)
        snapshot.total_memory = 120 * GIB
        snapshot.non_torch_memory = 120 * GIB - snapshot.free_memory - snapshot.torch_memory

    memory.MemorySnapshot.measure = measure
    for owner in (torch.cuda, torch.accelerator):
        owner.empty_cache = owner.reset_peak_memory_stats = lambda *_: None
        owner.memory_stats = lambda device: {}
    module.WorkerBase = object
    module.set_current_vllm_config = lambda config: nullcontext()
    module.maybe_apply_startup_plan = lambda worker: None
    module.reserve_mm_ipc_gpu_memory = lambda size, *_: size
    worker = MagicMock(
        init_snapshot=memory.MemorySnapshot(device="cuda:0"),
        requested_memory=BUDGET,
        cache_config=Stub(gpu_memory_utilization=0.5, resolved_gpu_memory_utilization=0.5),
    )
    worker.model_runner.model_memory_usage = WEIGHTS
    worker.model_runner.profile_cudagraph_memory.return_value = 0
    with reproduces(r"AssertionError: Error in memory profiling\."):
        module.Worker.determine_available_memory(worker)
    cache = worker.available_kv_cache_memory_bytes
    if cache > BUDGET - WEIGHTS:
        raise NotRun(f"vLLM starts, but its KV cache of {cache // GIB} GiB is over the budget.")
    return f"vLLM starts, with {cache // GIB} GiB of KV cache beside 5 of weights in 60."
