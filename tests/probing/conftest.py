import os
import subprocess
import sys
import venv
from textwrap import dedent

import pytest

from tests.support import toy
from tests.support.folders import write

GEMM_PROBE = """
from sm12x_probe import Reproduced, load

def probe():
    kernel = load("toy.gemm").gemm(1, 2)
    if kernel == "plain_gemm":
        raise Reproduced("It chooses plain_gemm.")
    return f"It chooses {kernel}."
"""


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    """An interpreter with no package at all: neither torch nor this tool."""
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    return folder / "bin/python"


@pytest.fixture(scope="session")
def torch_python():
    python = os.environ.get("SM12X_PROBE_PYTHON", sys.executable)
    check = "from importlib.util import find_spec as f; assert f('torch') and f('triton')"
    if subprocess.run([python, "-c", check], capture_output=True).returncode:
        assert not os.environ.get("SM12X_REQUIRE_TORCH"), f"{python} lacks torch or triton"
        pytest.skip("needs torch and triton")
    return python


class Bench:
    """The toy engine, its patch set, and a way to probe it."""

    def __init__(self, folder, sm12x, python):
        self.tree = write(folder / "tree", toy.FILES)
        self.set = write(folder / "set", toy.RECIPES)
        self.sm12x, self.python = sm12x, python
        self.script(GEMM_PROBE)

    def script(self, text, fix="gemm"):
        write(self.set, {f"recipes/toy/{fix}.probe.py": dedent(text)})

    def body(self, line, fix="gemm"):
        imports = "import os, signal, socket, time\nfrom sm12x_probe import *"
        self.script(f"{imports}\ndef probe():\n    {line}\n", fix)

    def apply(self):
        assert self.sm12x("apply", self.tree, "--set", self.set).code == 0

    def run(self, *flags, target=None, **more):
        common = ("--set", self.set, "--python", self.python)
        return self.sm12x("probe", target or self.tree, *common, *flags, **more)

    def gemm(self, *flags, **more):
        """Return the exit code, and the JSON of the one probe."""
        outcome = self.run("--fix", "gemm", "--json", *flags, **more)
        [found] = outcome.json["targets"][0]["probes"]
        return outcome.code, found


@pytest.fixture
def bench(tmp_path, sm12x, bare_python):
    return Bench(tmp_path, sm12x, bare_python)
