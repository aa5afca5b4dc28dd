"""Asks the MaxSim kernel for its shared-memory budget while Triton's driver does not answer."""

from sm12x_probe import Reproduced, Stub, load


def probe():
    module = load("vllm.v1.pool.flash_maxsim._common", having="_smem_budget")
    module.triton = Stub()
    budget = module._smem_budget()
    if budget > 101_376:
        raise Reproduced(f"The budget is {budget:,} bytes, and SM12x has 101,376.")
    return f"The budget is {budget:,} bytes."
