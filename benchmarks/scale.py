"""Time and memory at ten times vLLM's size, and how soon an archive past a limit is refused."""

import gzip
import os
import shutil
import subprocess
import tarfile
import time
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import carry_scale
from benchmarks.timing import SM12X, measure
from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.trees import limits
from sm12x_patcher.trees.archives import open_archive, unpack
from sm12x_patcher.trees.index import Index


def enlarge(release: Path, folder: Path, times: int) -> None:
    """Make a tree, an sdist and a wheel in which each top folder holds further copies of itself."""
    tree = shutil.copytree(release, folder / "tree", copy_function=os.link)
    for top in filter(Path.is_dir, release.iterdir()):
        for number in range(1, times):
            shutil.copytree(top, tree / top.name / f"copy{number}", copy_function=os.link)
    packing = ["tar", "--hard-dereference", "-I", "gzip -1", "-cf", "vllm.tar.gz", "tree"]
    subprocess.run(packing, cwd=folder, check=True)
    with zipfile.ZipFile(folder / "vllm.whl", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as wheel:
        for path in (tree / "vllm").rglob("*"):
            wheel.write(path, path.relative_to(tree))


def figures(folder: Path) -> dict[str, tuple[float, float]]:
    commands: dict[str, list[str | Path]] = {
        "`status` of a folder": ["status", folder / "tree"],
        "`status` of a wheel": ["status", folder / "vllm.whl"],
        "`status` of an sdist": ["status", folder / "vllm.tar.gz"],
        "`checkout` of an sdist": ["checkout", folder / "vllm.tar.gz", folder / "fork"],
        "`apply --commit`": ["apply", folder / "fork", "--commit"],
    }
    return {name: measure(*SM12X, *command) for name, command in commands.items()}


def refusal(path: Path, members: int, size: int) -> float:
    """Return the seconds until an archive with these members is refused."""
    header = tarfile.TarInfo("member")
    header.size = size
    path.write_bytes(gzip.compress(header.tobuf(tarfile.GNU_FORMAT) * members, 1))
    start = time.perf_counter()
    try:
        open_archive(path)
    except Sm12xError as error:
        if "over the limit" in str(error):
            return time.perf_counter() - start
    raise AssertionError("The archive was not refused for its size.")


def run() -> None:
    index = Index()
    with TemporaryDirectory() as name:
        scratch = Path(name)
        unpack(index.download(index.release("vllm", "0.35.0")), scratch / "release")
        for times in (1, 10):
            enlarge(scratch / "release", scratch / str(times), times)
        small, large = figures(scratch / "1"), figures(scratch / "10")
        print("| vLLM 0.35.0 | Seconds | At ten times | Peak MB | At ten times |")
        print("|---|---|---|---|---|")
        for job in small:
            seconds, peaks = zip(small[job], large[job], strict=True)
            print("| {} | {:.2f} | {:.2f} | {:.0f} | {:.0f} |".format(job, *seconds, *peaks))
        huge = refusal(scratch / "huge.tar.gz", 1, 1 << 40)
        many = refusal(scratch / "many.tar.gz", 2 * limits.MAX_MEMBERS, 0)
        print(f"\nRefused: a 1 TiB member in {huge:.3f} s, too many members in {many:.1f} s.\n")
    carry_scale.run()
