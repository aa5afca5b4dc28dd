"""Judges mutants of the bundled fixes' real sites, with CPython as the oracle."""

import gc
import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import islice

from tests.analysis.mutants import judged_mutants

# Fewer for the sites in long functions, where a mutant takes up to ten times as long.
MUTANTS = {
    "prefill-attn-smem-sm12x": 2200,
    "cutlass-e8m0-upcast": 1800,
    "deepgemm-gate-sm121": 1500,
    "inkling-stages-sm12x": 1500,
    "fp8-gemm-auto-sm12x": 1400,
    "cutlass-int8-decline": 700,
    "cutlass-block-n128": 300,
    "mla-decode-smem": 300,
    "triton-e8m0-upcast": 200,
    "cooperative-topk-exclude": 100,
}


def tally(fix: str) -> Counter[str]:
    """Count one fix's mutants that are right, drifted and wrong, and print the wrong ones."""
    gc.set_threshold(100_000)
    counts: Counter[str] = Counter()
    for seed, state, fault in islice(judged_mutants(fix), MUTANTS[fix]):
        if fault:
            print(f"wrong: {fix}, seed {seed}, reads {state}: {fault}", flush=True)
            counts["wrong"] += 1
        else:
            counts["drifted" if state == "drifted" else "right"] += 1
    return counts


def _print_row(name: str, counts: Counter[str]) -> None:
    cells = (name, counts.total(), counts["right"], counts["drifted"], counts["wrong"])
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def run() -> None:
    print("| Fix | Mutants | Right | Drifted | Wrong |\n" + "|---" * 5 + "|", flush=True)
    total: Counter[str] = Counter()
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        for fix, counts in zip(MUTANTS, pool.map(tally, MUTANTS), strict=True):
            _print_row(fix, counts)
            total += counts
    _print_row("all", total)


if __name__ == "__main__":
    run()
