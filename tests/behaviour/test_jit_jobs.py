"""FlashInfer's count of compile jobs after `jit-jobs-memory-cap`, on made-up hosts."""

from types import SimpleNamespace

import pytest

from sm12x_patcher.patchsets.choice import Choice
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.planning.model import new_bytes
from sm12x_patcher.planning.planner import plan
from sm12x_patcher.trees.opening import open_target
from tests.behaviour.lifting import SM121, World
from tests.releases import unpacked

CORES = 20


# The newer release is 120 MB.
@pytest.fixture(
    scope="module", params=["0.6.3", pytest.param("0.7.8", marks=pytest.mark.exhaustive)]
)
def fixed_tree(request):
    recipes = PatchSet()
    target = open_target(unpacked("flashinfer-python", request.param), recipes)
    planned = plan(target, recipes, Choice(only=["jit-jobs-memory-cap"]), edit=True)
    return target.changed(new_bytes(planned.changes)).tree


def available(gib):
    return f"MemFree: 1 kB\nMemAvailable:   {gib << 20} kB\nBuffers: 2 kB\n"


# None leaves the number to ninja, which takes two more than it has CPUs.
@pytest.mark.parametrize(
    ("max_jobs", "meminfo", "cpu_quota", "jobs"),
    [
        (None, available(47), None, 5),
        (None, available(3), None, 1),
        (None, available(8 * (CORES + 1)), None, CORES + 1),
        (None, available(8 * (CORES + 2)), None, None),
        (None, available(80), "max 100000\n", 10),
        (None, available(80), "400000 100000\n", None),
        ("16", available(3), None, 16),
        (None, None, None, None),
        (None, "MemFree: 1 kB\n", None, None),
        (None, "MemAvailable: lots\n", None, None),
    ],
)
def test_jobs(fixed_tree, tmp_path, max_jobs, meminfo, cpu_quota, jobs):
    for name, text in (("meminfo", meminfo), ("cpu.max", cpu_quota)):
        if text is not None:
            (tmp_path / name).write_text(text)
    host = SimpleNamespace(
        environ={"MAX_JOBS": max_jobs} if max_jobs else {},
        sched_getaffinity=lambda process: set(range(CORES)),
    )
    world = World(fixed_tree, SM121, os=host, Path=lambda path: tmp_path / path.split("/")[-1])
    assert world.file("flashinfer/jit/cpp_ext.py")._get_num_workers() == jobs
