"""Times whole commands, start-up included."""

import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from sm12x_patcher.system.cache import cache_folder

SM12X = ("-m", "sm12x_patcher")
# A child's peak memory starts at its parent's, so each command gets a small parent of its own.
_PARENT = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(*arguments: str | Path) -> Cost:
    """Of `python ARGUMENTS`."""
    # An installed package has its bytecode, whatever this checkout has.
    bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{cache_folder()}/bytecode"}
    command = [sys.executable, "-Sc", _PARENT, sys.executable, *arguments]
    os.sync()
    seconds, kibibytes = subprocess.check_output(command, env=os.environ | bytecode).split()
    return Cost(float(seconds), int(kibibytes) * 1024 / 1e6)


def median(costs: list[Cost]) -> Cost:
    """The first run only warms the caches."""
    return Cost(
        statistics.median(c.seconds for c in costs[1:]), max(c.megabytes for c in costs[1:])
    )
