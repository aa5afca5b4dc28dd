"""--drop-requirement and --set-requirement, and what a build needs."""

import json
import sys
from pathlib import Path

import pytest

from tests.releases import unpacked
from tests.support.archives import read_sound
from tests.support.folders import edit, write
from tests.support.reports import said
from tests.support.toy_wheels import make_wheel

METADATA = """\
Metadata-Version: 2.1
Name: toy
Version: 1.0
Requires-Dist: Torch==2.9.0
Requires-Dist: torchaudio (==2.9.0)
Requires-Dist: flashinfer_python[cu13]==0.6.1; sys_platform == "linux"
Requires-Dist: torch==2.9.0;
  extra == "gpu"

Requires-Dist: torch==1 in the description
"""
EDITS = ("--drop-requirement", "torch", "--set-requirement", "flashinfer-python>=0.7")


@pytest.fixture
def source(tmp_path):
    return make_wheel(tmp_path, extra={"toy-1.0.dist-info/METADATA": METADATA.encode()})


def requirements(report):
    text = read_sound(Path(report["wheel"]))["INFO/METADATA"].decode()
    return [line.partition(": ")[2] for line in text.splitlines() if line.startswith("Requires")]


def test_flags_and_the_manifest_give_one_wheel_with_a_version_of_its_own(wheel, source, toy_set):
    plain, edited = (wheel(source, "--json", *flags).json for flags in ((), EDITS))
    assert requirements(edited) == [
        "torchaudio (==2.9.0)",
        'flashinfer-python>=0.7 ; sys_platform == "linux"',
        "torch==1 in the description",
    ]
    assert plain["version"] != edited["version"] == wheel(edited["wheel"], "--json").json["version"]
    manifest = (
        'drop_requirements = ["torch", "gone"]\nset_requirements = ["flashinfer-python>=0.7"]'
    )
    write(toy_set, {"sm12x.toml": manifest})
    by_set = wheel(source, "--json")
    assert (by_set.json["version"], "names gone" in said(by_set)) == (edited["version"], True)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--drop-requirement", "trch"], "no requirement named trch"),
        (["--drop-requirement", "torch==2"], "not a bare name"),
        (["--set-requirement", "torch\nName: x"], "not a requirement"),
        (["--set-requirement", "torch>2", "--drop-requirement", "Torch"], "named twice"),
    ],
)
def test_refusals(wheel, source, tmp_path, flags, cause):
    result = wheel(source, *flags)
    assert (result.code, cause in said(result), (tmp_path / "dist").exists()) == (2, True, False)


def test_a_build_sees_the_edited_files(wheel, sources, tmp_path):
    lines = [
        "-r common.txt",
        "torch==2.9 # pinned",
        "flashinfer-python==0.6 \\",
        "  --hash=sha256:0",
    ]
    listed = "\r\n".join([*lines, "torchx"])
    seen = tmp_path / "seen.json"
    report = f"""import json
names = ["requirements/cuda.txt", "pyproject.toml"]
json.dump([open(name, newline="").read() for name in names], open({str(seen)!r}, "w"))
exit(1)"""
    project = '[build-system]\nrequires = ["setuptools", "torch == 99"]  # ours\n'
    write(
        sources, {"requirements/cuda.txt": listed, "pyproject.toml": project, "prepare.py": report}
    )
    build = ("--build", "--python", sys.executable, "--env", "TOY_DEVICE=empty")
    wheel(sources, *build, *EDITS, env={"TMPDIR": tmp_path})
    assert json.loads(seen.read_text()) == [
        "-r common.txt\r\nflashinfer-python>=0.7\r\ntorchx",
        '[build-system]\nrequires = ["setuptools"]  # ours\n',
    ]


def test_build_requirements_are_checked_by_version(wheel, sources, toy_set):
    write(sources, {"pyproject.toml": 'build-system.requires = ["setuptools<1", "pytest<1"]'})
    edit(toy_set / "recipes/toy/engine.toml", b"isolated", b'any_version = ["pytest"]\nisolated')
    command = (sources, "--build", "--python", sys.executable, "--env", "TOY_DEVICE=empty")
    refused = wheel(*command)
    assert (refused.code, "needs setuptools<1" in refused.err, "pytest<1" in refused.err) == (
        2,
        True,
        False,
    )
    assert "upstream asks for pytest<1" in said(wheel(*command, "--dry-run"))


@pytest.mark.parametrize(
    ("setting", "pinned"),
    [
        ("VLLM_USE_PRECOMPILED= True", True),
        ("VLLM_PRECOMPILED_WHEEL_LOCATION=/some/vllm.whl", False),
        ("VLLM_TARGET_DEVICE=cpu", False),
    ],
)
def test_vllms_ways_to_skip_the_compile(sm12x, setting, pinned):
    command = ["wheel", unpacked("vllm", "0.21.0"), "--build", "--dry-run", "--env", setting]
    assert "Unset VLLM_" in sm12x(*command, "--fix", "cutlass-sm120-only-trap").err
    report = sm12x(*command, "--fix", "cutlass-int8-decline", "--json").json
    assert ("0.21.0" in report["environment"].get("VLLM_PRECOMPILED_WHEEL_LOCATION", "")) == pinned
