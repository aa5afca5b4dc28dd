"""`import` beside the tools that it replaces: a series against git, and `--tree` against diff."""

import os
import resource
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import SM12X
from sm12x_patcher.diffs.make import make_diff
from sm12x_patcher.system.cache import cache_folder
from sm12x_patcher.trees.archives import open_archive, unpack
from sm12x_patcher.trees.index import Index
from sm12x_patcher.trees.release_wheels import wheel_or_sdist

RELEASES = ("0.25.0", "0.26.0", "0.27.0")
PATCHES = 26
FILES_IN_A_PATCH = 3
RUNS = 3
# As in an installed copy, our own code has its bytecode.
_ENV = os.environ | {
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONPYCACHEPREFIX": f"{cache_folder()}/bytecode",
    **{f"GIT_{role}_{key}": "x" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")},
}


def write_series(folder: Path, index: Index) -> None:
    """Write upstream's own changes as patches. The second half builds on the first."""
    trees = [open_archive(index.download(index.release("vllm", one))) for one in RELEASES]
    versions = {
        path: [tree.read(path) for tree in trees]
        for path in trees[0].paths("vllm")
        if path.endswith(".py")
    }
    changed = [path for path, texts in versions.items() if all(texts) and len(set(texts)) == 3]
    groups = PATCHES // 2
    chosen = changed[:: len(changed) // (groups * FILES_IN_A_PATCH)]
    folder.mkdir()
    for number in range(PATCHES):
        step, group = divmod(number, groups)
        paths = chosen[group * FILES_IN_A_PATCH :][:FILES_IN_A_PATCH]
        text = make_diff({path: (versions[path][step], versions[path][step + 1]) for path in paths})
        (folder / f"{number:02}.patch").write_text(text)


def cost(script: str, folder: Path, prepare: Callable[[], object]) -> tuple[float, float]:
    """Return the median wall and CPU seconds of a shell script, after one run that warms up."""
    walls, cpus = [], []
    for _ in range(RUNS + 1):
        prepare()
        cpu, wall = _children_cpu(), time.perf_counter()
        subprocess.run(["sh", "-ec", script], cwd=folder, env=_ENV, check=True, capture_output=True)
        walls.append(time.perf_counter() - wall)
        cpus.append(_children_cpu() - cpu)
    return statistics.median(walls[1:]), statistics.median(cpus[1:])


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def compare(job: str, folder: Path, arguments: str, other: str, reset: str = "true") -> None:
    def prepare() -> None:
        shutil.rmtree(folder / "set", ignore_errors=True)
        subprocess.run(["sh", "-ec", reset], cwd=folder, env=_ENV, check=True)

    command = " ".join([sys.executable, *SM12X, "import", arguments, "--set set"])
    ours, theirs = cost(command, folder, prepare), cost(other, folder, prepare)
    cells = [f"{a:.2f} | {b:.2f} | {a / b:.1f}" for a, b in zip(ours, theirs, strict=True)]
    print(f"| {job} | {' | '.join(cells)} |", flush=True)


def series(folder: Path, index: Index) -> None:
    write_series(folder / "patches", index)
    unpack(index.download(index.release("vllm", RELEASES[0])), folder / "fork")
    start = "git init -q; git add -Af; git -c gc.auto=0 commit -qm base; git tag base"
    subprocess.run(["sh", "-ec", start], cwd=folder / "fork", env=_ENV, check=True)
    by_git = "cd fork; for p in ../patches/*; do git apply $p; git add -A; git commit -qm $p; done"
    reset = "git -C fork config gc.auto 0; git -C fork reset -q --hard base"
    compare(f"{PATCHES} patches, against git", folder, "patches --base fork", by_git, reset)


def tree(folder: Path, index: Index) -> None:
    wheel = index.download(index.release("vllm", RELEASES[0], wheel_or_sdist))
    for name in ("clean", "image"):
        unpack(wheel, folder / name)
    for file in sorted((folder / "image/vllm/v1/core").glob("[a-z]*.py"))[:5]:
        file.write_text(file.read_text().replace(" is None:", " in (None, ()):", 1))
    compare("`--tree`, against `diff -r`", folder, "--tree image", "diff -r clean image || true")


def run() -> None:
    print("| vLLM 0.25.0 | Seconds | Theirs | Ratio | CPU seconds | Theirs | Ratio |")
    print("|---|---|---|---|---|---|---|")
    for job in (series, tree):
        with TemporaryDirectory() as scratch:
            job(Path(scratch), Index())
