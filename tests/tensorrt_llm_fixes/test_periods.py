"""One fixture tree for each period of TensorRT-LLM, with all the fixes together."""

import pytest

from sm12x_patcher import Choice, apply, revert, verify
from tests.support.folders import contents, write
from tests.tensorrt_llm_fixes.fixtures import DENSE, FORMS, MLA, PERIODS

LINEAR = "tensorrt_llm/_torch/modules/linear.py"


@pytest.mark.parametrize("period", PERIODS.values(), ids=PERIODS)
def test_verify_apply_and_revert(period, tmp_path):
    files = period.files()
    write(tmp_path, files)
    report = verify(tmp_path)
    assert report.ok, report
    found = {fix.id: fix.state for fix in report.targets[0].fixes}
    assert found == dict.fromkeys(FORMS, "needed") | dict.fromkeys(period.landed, "landed")

    assert apply(tmp_path, choice=Choice(also=list(FORMS))).ok
    assert contents(tmp_path) != files
    assert revert(tmp_path).ok
    assert contents(tmp_path) == files


def test_verify_blames_only_the_fix_whose_diff_does_not_fit(tmp_path):
    """MLA's fix requires the dense one, and the CUDA-core fix edits the same file."""
    files = PERIODS["pin"].files()
    files[LINEAR] = files[LINEAR].replace(
        b"elif get_sm_version() ==", b"elif (get_sm_version()) =="
    )
    (problem,) = verify(write(tmp_path, files)).targets[0].problems
    assert problem.startswith(f"{DENSE}: no stored diff fits")


def test_verify_finds_a_fault_behind_another(tmp_path):
    files = {
        path: data.replace(b"elif get_sm", b"elif  get_sm").replace(b"is_sm120 =", b"is_sm120  =")
        for path, data in PERIODS["pin"].files().items()
    }
    problems = verify(write(tmp_path, files)).targets[0].problems
    assert [problem.partition(":")[0] for problem in problems] == [DENSE, MLA]
