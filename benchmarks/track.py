"""`sm12x track` on vLLM, against downloading and unpacking every sdist."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import requests

from sm12x_patcher import list_fixes
from sm12x_patcher.trees.index import Index, IndexFile
from sm12x_patcher.workflows.tracking.state_cache import AT_ONCE

CORE = ("triton-e8m0-upcast", "cutlass-e8m0-upcast", "cutlass-block-n128")
# The command itself, with a count of the bytes of each reply as they came over the wire.
_COUNTING = """
import atexit, sys, requests
from sm12x_patcher.cli.app import main
counts, close = [], requests.Response.close
requests.Response.close = lambda reply: (counts.append(reply.raw.tell()), close(reply))
atexit.register(lambda: print(sum(counts), file=sys.stderr))
main()
"""


def track(cache: str, fixes: Sequence[str] = ()) -> tuple[float, int, list[str]]:
    """Return the seconds, the bytes received, and the releases that were read."""
    command = [sys.executable, "-c", _COUNTING, "track", "vllm", "--json"]
    start = time.perf_counter()
    done = subprocess.run(
        [*command, *(f"--fix={fix}" for fix in fixes)],
        env=os.environ | {"SM12X_CACHE": cache},
        capture_output=True,
        check=True,
    )
    seconds = time.perf_counter() - start
    return seconds, int(done.stderr.split()[-1]), json.loads(done.stdout)["releases"]


def download_and_unpack(sdist: IndexFile, folder: str) -> int:
    path = Path(folder, sdist.filename)
    reply = requests.get(sdist.url, timeout=300)
    reply.raise_for_status()
    size = path.write_bytes(reply.content)
    subprocess.run(["tar", "-xzf", path, "-C", folder], check=True)
    return size


def run() -> None:
    with TemporaryDirectory() as scratch:
        python_fixes = [fix.id for fix in list_fixes(engine="vllm").fixes if not fix.compiled]
        core = track(f"{scratch}/core", CORE)
        python = track(f"{scratch}/python", python_fixes)
        cold, warm = track(f"{scratch}/all"), track(f"{scratch}/all")
        sdists = [f for f in Index().files("vllm") if f.is_sdist and f.version in cold[2]]
        start = time.perf_counter()
        with ThreadPoolExecutor(AT_ONCE) as pool:
            peer_bytes = sum(pool.map(download_and_unpack, sdists, [scratch] * len(sdists)))
        peer_time = time.perf_counter() - start
    print(f"| {len(sdists)} vLLM releases | Seconds | MB | Times faster | Times fewer bytes |")
    print("|---|---|---|---|---|")
    for name, seconds, size in (
        (f"Download and `tar -x`, {AT_ONCE} at once", peer_time, peer_bytes),
        (f"`sm12x track`, cold, {len(CORE)} Python fixes", *core[:2]),
        (f"`sm12x track`, cold, all {len(python_fixes)} Python fixes", *python[:2]),
        ("`sm12x track`, cold, with the compiled fixes", *cold[:2]),
        ("`sm12x track`, second run", *warm[:2]),
    ):
        ratios = f"{peer_time / seconds:.1f} | {peer_bytes / size:.0f}"
        print(f"| {name} | {seconds:.2f} | {size / 1e6:.1f} | {ratios} |")
