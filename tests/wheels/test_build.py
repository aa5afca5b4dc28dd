import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.trees.opening import open_target
from sm12x_patcher.wheels.toolchain import Toolchain
from tests.releases import unpacked
from tests.support.archives import read_sound
from tests.support.folders import snapshot, write
from tests.support.reports import states_in
from tests.support.toy_wheels import needs_nvcc

EMPTY = ("--env", "TOY_DEVICE=empty")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def build(wheel):
    return lambda *args, **rest: wheel(*args, "--build", "--python", sys.executable, **rest)


@needs_nvcc
def test_compiles_a_patched_copy(build, sources, scratch, tmp_path):
    before = snapshot(sources)
    result = build(sources, env={"TOY_ARCH": "sm_80"})
    assert result.code == 0, result.err
    assert result.err.index("TOY_ARCH is set to") < result.err.index("Building wheel for toy")
    assert "none    native  toy/_C.so" in result.out
    (patched,) = (tmp_path / "dist").iterdir()
    files = read_sound(patched)
    assert b"mended" in files["toy/_C.so"]
    assert b"in (120, 121)" in files["toy/gate.py"]
    assert set(states_in(json.loads(files["INFO/sm12x.json"])).values()) == {"applied"}
    assert (snapshot(sources), snapshot(scratch)) == (before, {})


@needs_nvcc
@pytest.mark.exhaustive
def test_a_wheel_that_the_gpu_cannot_run_needs_attention(build, sources):
    assert build(sources, "--gpu", "sm120").code == 0
    result = build(sources, "--env", "TOY_ARCH=sm_120a")
    assert (result.code, "no native code for sm121" in result.err) == (1, True)


def test_an_sdist_without_compiling(build, sources, tmp_path):
    sdist = shutil.make_archive(sources, "gztar", tmp_path, sources.name)
    report = build(sdist, "--json", env={"TOY_DEVICE": "empty"}).json
    assert (report["left_out"], report["archs"]["libraries"]) == (["kernel"], [])
    receipt = json.loads(read_sound(Path(report["wheel"]))["INFO/sm12x.json"])
    assert states_in(receipt) == {"widen": "applied", "rename": "applied", "kernel": "needs-source"}
    assert "Unset TOY_DEVICE" in build(sdist, *EMPTY, "--fix", "kernel").err


def test_dry_run(build, sources, scratch, tmp_path):
    result = build(sources, "--dry-run", "--gpu", "sm120", "--jobs", "3")
    assert result.code == 0
    assert "export MAX_JOBS=3\nexport TOY_ARCH=sm_120a\n" in result.out
    assert f"{sys.executable} -m pip wheel" in result.out
    assert "prepare.py" not in result.out
    assert not (tmp_path / "dist").exists()
    assert snapshot(scratch) == {}


def test_checks_the_toolchain_first(build, sources, toy_set, tmp_path):
    engine = toy_set / "recipes/toy/engine.toml"
    engine.write_text(engine.read_text().replace('["nvcc"]', '["nvcc", "no-such-tool"]'))
    write(sources, {"pyproject.toml": b'build-system.requires = ["No_Such.Backend>=2"]'})
    old = write(tmp_path / "cuda", {"bin/nvcc": b"#!/bin/sh\necho sm_90 sm_120\n"})
    (old / "bin/nvcc").chmod(0o755)
    result = build(sources, env={"CUDA_HOME": old})
    assert result.code == 2
    for problem in ("PATH: no-such-tool", "cannot compile for sm_121", "lacks no-such-backend"):
        assert problem in result.err


def test_a_failed_build_is_kept_and_gives_no_wheel(build, sources, scratch, tmp_path):
    stale = {".venv/pyvenv.cfg": b"", "build/CMakeCache.txt": b""}
    write(sources, {"prepare.py": b"print('out of memory'); exit(3)", **stale})
    result = build(sources, *EMPTY)
    (kept,) = scratch.iterdir()
    assert result.code == 1
    assert all(text in result.err for text in ("out of memory", "exit code 3", str(kept)))
    assert (kept / "source/toy/new.py").exists()
    assert not any((kept / "source" / path).parent.exists() for path in stale)
    assert snapshot(tmp_path / "dist") == {}


def test_a_build_that_drops_a_fix_is_refused(build, sources, tmp_path):
    write(sources, {"prepare.py": b"open('toy/gate.py', 'w')"})
    result = build(sources, *EMPTY)
    assert (result.code, "patched toy/gate.py" in result.err) == (1, True)
    assert snapshot(tmp_path / "dist") == {}


def test_a_linked_worktree_is_refused(build, sources, scratch):
    write(sources, {".git": b"gitdir: ../elsewhere\n"})
    assert "git clone" in build(sources, *EMPTY).err
    assert snapshot(scratch) == {}


@pytest.mark.parametrize(
    ("version", "gpu", "kernels"),
    [
        pytest.param("0.18.1", "sm121", "12.0f", marks=pytest.mark.exhaustive),
        pytest.param("0.19.0", "sm121", "12.1a", marks=pytest.mark.exhaustive),
        ("0.35.0", "sm121", "12.0f"),
        ("0.35.0", "sm120", "12.0a"),
    ],
)
def test_vllms_own_cmake_picks_sm12x_kernels(version, gpu, kernels, tmp_path):
    root = unpacked("vllm", version)
    target = open_target(root, PatchSet())
    toolchain = Toolchain(target, target.engine.build, gpu, sys.executable, {})
    commands = toolchain.commands(tmp_path, tmp_path, None)
    assert commands.variables["SETUPTOOLS_SCM_PRETEND_VERSION"] == version
    assert sum(step[1].endswith("use_existing_torch.py") for step in commands.steps) == 1

    # The first list is that of CUDA 13.
    supported = re.search(r'CUDA_SUPPORTED_ARCHS (".*")', (root / "CMakeLists.txt").read_text())[1]
    (script := tmp_path / "archs.cmake").write_text(
        f"""
        cmake_minimum_required(VERSION 3.20)
        include({root}/cmake/utils.cmake)
        cuda_archs_loose_intersection(all {supported} {commands.variables["TORCH_CUDA_ARCH_LIST"]})
        cuda_archs_loose_intersection(family 12.0f "${{all}}")
        message("${{family}}")
        """
    )
    if not shutil.which("cmake"):
        pytest.skip("cmake is not installed")
    assert subprocess.getoutput(f"cmake -P {script}") == kernels
