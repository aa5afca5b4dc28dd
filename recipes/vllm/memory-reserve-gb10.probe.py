"""Asks vLLM for its memory budget where that would take nearly all that is available."""

from sm12x_probe import Reproduced, Stub, load

GIB = 2**30


def probe():
    request_memory = load("vllm.v1.worker.utils", having="request_memory").request_memory
    config = Stub(gpu_memory_utilization=0.9, resolved_gpu_memory_utilization=0.9)
    budget = request_memory(Stub(total_memory=120 * GIB, free_memory=109 * GIB), config)
    left = 109 - budget // GIB
    if left < 4:
        raise Reproduced(f"The budget leaves the host {left} GiB.")
    return f"The budget leaves the host {left} GiB."
