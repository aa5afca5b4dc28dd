"""The patching of a Dockerfile, in all five ways, moves to one set and gives the same bytes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from sm12x_patcher.trees.archives import open_archive, unpack
from sm12x_patcher.trees.index import Index
from sm12x_patcher.trees.release_wheels import wheel_or_sdist
from tests.support.archives import read_sound
from tests.support.folders import contents, write
from tests.support.git import commit, git
from tests.support.project import diff

RELEASE = "sglang==0.5.9"
BY_DIFF, BY_PULL_REQUEST = "sglang/global_config.py", "sglang/srt/constants.py"
BY_OVERLAY = "sglang/launch_server.py"
SED = f"sed -i.bak 's/SPARK_TILE = 64/SPARK_TILE = 32/' {BY_DIFF}"
SCRIPT = """\
import importlib.util, pathlib

package = pathlib.Path(importlib.util.find_spec("sglang").origin).parent
file = package / "srt/constants.py"
assert "SPARK_STAGES" in file.read_text(), "the pull request comes first"
file.write_text(file.read_text() + "SPARK_WARPS = SPARK_STAGES * 2\\n")
"""
DOCKERFILE = f"""
cd "$SITE"
patch -p1 < "$CONTEXT/tile.patch"
git -C "$CONTEXT/upstream" diff main...refs/pull/12/head | patch -p2
{SED} && rm {BY_DIFF}.bak
PYTHONPATH="$SITE" python -B "$CONTEXT/warps.py"
cp -R "$CONTEXT/overlay/." "$SITE"
"""


def package(files):
    return {path: data for path, data in files.items() if path.startswith("sglang/")}


@pytest.fixture
def wheel():
    index = Index()
    return index.download(index.release(*RELEASE.split("=="), wheel_or_sdist))


@pytest.fixture
def context(wheel, tmp_path):
    """The files beside the Dockerfile."""
    source = open_archive(wheel)
    config, constants, launcher = (
        source.read(path).decode() for path in (BY_DIFF, BY_PULL_REQUEST, BY_OVERLAY)
    )
    folder = tmp_path / "context"
    files = {"python/sglang/__init__.py": "", f"python/{BY_PULL_REQUEST}": constants}
    upstream = commit(folder / "upstream", files)
    git(upstream, "switch", "--quiet", "--detach")
    commit(upstream, {f"python/{BY_PULL_REQUEST}": constants + "SPARK_STAGES = 2\n"}, "Stages")
    git(upstream, "update-ref", "refs/pull/12/head", "HEAD")
    git(upstream, "switch", "--quiet", "main")
    files = {
        "tile.patch": diff(BY_DIFF, config, config + "SPARK_TILE = 64\n"),
        "warps.py": SCRIPT,
        f"overlay/{BY_OVERLAY}": launcher + "# Started on a Spark.\n",
        "overlay/sglang/srt/spark.py": "MEMORY_GIB = 128\n",
    }
    return write(folder, files)


@pytest.mark.parametrize(
    "way", ["step by step", pytest.param("from the image", marks=pytest.mark.exhaustive)]
)
def test_one_set_gives_the_bytes_of_the_dockerfile(way, sm12x, wheel, context, tmp_path):
    image, fresh = tmp_path / "image/site-packages", tmp_path / "fresh/site-packages"
    for site in (image, fresh):
        unpack(wheel, site)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    places = {"SITE": str(image), "CONTEXT": str(context), "PATH": path}
    subprocess.run(["sh", "-ec", DOCKERFILE], env=os.environ | places, check=True)
    wanted = package(contents(image))
    assert len(wanted.items() - package(contents(fresh)).items()) == 4

    steps = [
        [context / "tile.patch", "--base", wheel],
        ["--pr", 12, "--url", context / "upstream", "--base", wheel],
        ["--run", SED, "--base", wheel],
        ["--run", f"{sys.executable} {context}/warps.py", "--base", wheel],
        [context / "overlay", "--base", wheel],
    ]
    own = ["--set", tmp_path / "set"]
    for step in steps if way == "step by step" else [["--tree", image]]:
        result = sm12x("import", *step, *own)
        assert result.code == 0, result.err

    assert sm12x("apply", fresh, *own).code == 0
    assert package(contents(fresh)) == wanted
    assert sm12x("wheel", wheel, "-o", tmp_path / "dist", *own).code == 0
    assert package(read_sound(next((tmp_path / "dist").glob("*.whl")))) == wanted
