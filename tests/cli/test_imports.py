"""What the package imports, and when."""

import re
import subprocess
import sys
from pathlib import Path

import sm12x_patcher
from tests.releases import unpacked

PACKAGE = Path(sm12x_patcher.__file__).parent


def test_status_loads_no_heavy_library_and_needs_no_git():
    command = [sys.executable, "-Ximporttime", "-m", "sm12x_patcher", "status"]
    run = subprocess.run([*command, unpacked("vllm", "0.35.0")], env={}, capture_output=True)
    loaded = set(re.findall(r"\| +(\w+)", run.stderr.decode()))
    assert (run.returncode, "typer" in loaded) == (0, True)
    assert not loaded & {"libcst", "git", "requests", "jinja2", "tomlkit", "pyflakes", "vllm"}


def test_the_api_is_the_same_for_a_type_checker_and_at_run_time():
    declared = re.findall(r"from (\S+) import (\w+) as", (PACKAGE / "__init__.py").read_text())
    homes = {name: getattr(sm12x_patcher, name).__module__ for name in sm12x_patcher.__all__}
    assert homes == {name: module for module, name in declared}
