"""A series of 26 patches across vLLM's releases: `sm12x rebase` against `git rebase`."""

import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.timing import SM12X
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.system.cache import cache_folder
from sm12x_patcher.system.git import Repository
from sm12x_patcher.trees.opening import open_target
from sm12x_patcher.writing.base_commit import base_commit
from tests.releases import RELEASES, unpacked
from tests.resolving.series import BUSY_FILES, Patch, bump, import_series, make_series, redo

PATCHES, FIRST = 26, "0.25.0"
_SETTINGS = (
    "user.name=Benchmark",
    "user.email=benchmark@example.invalid",
    "core.editor=true",
    "merge.conflictStyle=diff3",
    "gc.auto=0",
)


def git(root: Path, *args: str, check: bool = True) -> str:
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    done = subprocess.run(["git", *settings, *args], cwd=root, capture_output=True, check=check)
    return done.stdout.decode().strip()


def cpu_seconds(job: Callable[[], object]) -> float:
    """Return the CPU time of the programs that `job` runs."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    job()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def import_release(fork: Path, version: str) -> None:
    """Store the release as a commit, under its tag."""
    base_commit(Repository(fork), open_target(unpacked("vllm", version), PatchSet()))


def git_bump(fork: Path, series: list[Patch], old: str, new: str) -> int:
    """Rebase the fork, resolve each stop as the series' author does, and count the stops."""
    by_id, stops = {patch.id: patch for patch in series}, 0
    git(fork, "rebase", "--onto", f"v{new}", f"v{old}", check=False)
    while conflicts := git(fork, "diff", "--name-only", "--diff-filter=U").split():
        stops += 1
        upstreams = git(fork, "ls-tree", "--name-only", "HEAD", *conflicts).split()
        for path in set(conflicts) - set(upstreams):
            git(fork, "rm", "--force", path)
        patch = by_id[git(fork, "log", "-1", "--format=%s", "REBASE_HEAD")]
        redo(patch, fork, [*upstreams, BUSY_FILES[0]])
        git(fork, "add", "--update")
        git(fork, "rebase", "--continue", check=False)
    return stops


def cherry_pick(fork: Path, commits: list[str], version: str) -> None:
    """Check the release out, and pick each commit or give it up at its conflict."""
    git(fork, "switch", "--detach", f"v{version}")
    for commit in commits:
        git(fork, "cherry-pick", commit, check=False)
        if git(fork, "rev-parse", "--verify", "--quiet", "CHERRY_PICK_HEAD", check=False):
            git(fork, "cherry-pick", "--abort")


def sm12x_rebase(patch_set: Path, release: Path) -> None:
    """Move a copy of the set, less the fixes that have drifted."""
    copy = shutil.copytree(patch_set, patch_set.with_name("copy"))
    command = ["rebase", "vllm", "--onto", release, "--set", copy, "--keep-going"]
    # An installed package has its bytecode, whatever this checkout has.
    bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{cache_folder()}/bytecode"}
    done = subprocess.run(
        [sys.executable, *SM12X, *command], env=os.environ | bytecode, capture_output=True
    )
    assert done.returncode in (0, 1), done.stderr
    shutil.rmtree(copy)


def run() -> None:
    versions = RELEASES["vllm"][RELEASES["vllm"].index(FIRST) :]
    series = make_series(unpacked("vllm", FIRST), PATCHES)
    print(f"| {PATCHES} patches to | Stops, sm12x | Stops, git | CPU s, sm12x | CPU s, git |")
    print("|---|---|---|---|---|")
    rows = []
    with TemporaryDirectory() as scratch:
        patch_set = import_series(series, unpacked("vllm", FIRST), Path(scratch))
        (fork := Path(scratch, "fork")).mkdir()
        git(fork, "init")
        import_release(fork, FIRST)
        git(fork, "switch", "--create", "mine", f"v{FIRST}")
        for patch in series:
            (fork / patch.path).write_text(patch.edit((fork / patch.path).read_text()))
            git(fork, "commit", "--message", patch.id, patch.path)
        for old, new in pairwise(versions):
            release = unpacked("vllm", new)
            import_release(fork, new)
            commits = git(fork, "rev-list", "--reverse", f"v{old}..mine").split()
            ours = cpu_seconds(partial(sm12x_rebase, patch_set, release))
            theirs = cpu_seconds(partial(cherry_pick, fork, commits, new))
            git(fork, "switch", "mine")
            stops = len(bump(series, patch_set, release)), git_bump(fork, series, old, new)
            rows.append((*stops, ours, theirs))
            print(f"| {new} | {stops[0]} | {stops[1]} | {ours:.1f} | {theirs:.1f} |", flush=True)
    our_stops, git_stops, our_times, git_times = zip(*rows, strict=True)
    times = f"{median(our_times):.1f} | {median(git_times):.1f}"
    print(f"| Sum of stops, median time | {sum(our_stops)} | {sum(git_stops)} | {times} |")


if __name__ == "__main__":
    run()
