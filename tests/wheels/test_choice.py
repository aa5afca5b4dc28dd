import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.trees.index import IndexFile
from sm12x_patcher.wheels.choice import best_wheel
from sm12x_patcher.wheels.tags import platform_for
from tests.support.toy_wheels import make_wheel

SPARK = platform_for("manylinux_2_39_aarch64", "3.12")
ABI3 = "1.0-cp38-abi3-manylinux_2_28_aarch64"


def entry(name, **fields):
    return IndexFile(filename=f"toy-{name}.whl", version=name.split("-")[0], **fields)


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        (ABI3, "1.0-cp38-abi3-manylinux_2_28_x86_64"),
        (ABI3, "1.0-cp38-abi3-manylinux_2_41_aarch64"),
        (ABI3, "1.0-cp38-abi3-manylinux2014_aarch64"),
        (ABI3, "1.0-cp38-abi3-musllinux_1_2_aarch64"),
        (ABI3, "1.0-cp313-abi3-manylinux_2_31_aarch64"),
        (ABI3, "1.0-cp311-cp311-manylinux_2_31_aarch64"),
        (ABI3, "1.0-py3-none-any"),
        (ABI3, "1.0-9-cp38-abi3-linux_aarch64"),
        (ABI3, "1.0-broken"),
        ("1.0-cp312-cp312-manylinux2014_aarch64", ABI3),
        ("1.0-1-cp38-abi3-manylinux_2_28_aarch64", ABI3),
        ("1.0-10-py3-none-any", "1.0-9b-py3-none-any"),
        ("1.0+cu130-py3-none-any", ABI3),
        ("1.0-py2.py3-none-any", "1.0-cp312-cp312-win_amd64"),
    ],
)
def test_order(winner, loser):
    files = [entry(winner), entry(loser)]
    assert best_wheel(files, SPARK) == best_wheel(files[::-1], SPARK) == files[0]


def test_a_yanked_file_is_the_last_resort():
    yanked, pure = entry(ABI3, yanked=True), entry("1.0-py3-none-any")
    assert best_wheel([yanked, pure], SPARK) == pure
    assert best_wheel([yanked], SPARK) == yanked


def test_names_the_choices_when_none_fits():
    files = [entry(ABI3, requires_python="<3.12"), entry("1.0-cp311-cp311-linux_x86_64")]
    with pytest.raises(Sm12xError, match=r"(?s)Python 3.12 on aarch64.*\(Python <3.12\).*cp311"):
        best_wheel(files, SPARK)


@pytest.mark.parametrize(("platform", "python"), [("arm", None), ("aarch64", "312")])
def test_bad_machine(platform, python):
    with pytest.raises(Sm12xError, match=r"--platform|--python"):
        platform_for(platform, python)


HERE = platform_for(None, None)
OURS = f"cp3{HERE.python[1]}"
TAGS = st.builds(
    "{}{}-{}".format,
    st.sampled_from(["", "1-", "2-"]),
    st.sampled_from([f"{OURS}-{OURS}", "cp38-abi3", "cp310-abi3", "cp399-abi3", "py3-none"]),
    st.sampled_from(["manylinux2014", "manylinux_2_28", "manylinux_2_99", "linux"]).map(
        lambda name: f"{name}_{HERE.arch}"
    ),
)


@pytest.mark.exhaustive
@settings(max_examples=20)
@given(tags=st.sets(TAGS, min_size=3, max_size=8))
def test_agrees_with_pip(tags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("links")
    wheels = [make_wheel(folder, tags=tag) for tag in sorted({*tags, "py3-none-any"})]
    pip = [sys.executable, "-m", "pip", "download", "--no-index", "-f", folder]
    subprocess.run([*pip, "-d", folder / "got", "toy"], check=True, capture_output=True)
    files = [IndexFile(filename=wheel.name, version="1.0") for wheel in wheels]
    assert (folder / "got" / best_wheel(files, HERE).filename).exists()
