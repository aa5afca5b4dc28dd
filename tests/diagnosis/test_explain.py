"""From a log to the cure."""

import subprocess
import sys

from hypothesis import given, settings
from hypothesis import strategies as st

from sm12x_patcher import explain, list_fixes
from sm12x_patcher.diagnosis.findings import known_errors
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.workflows import explain as explaining
from tests.support.folders import write

BUNDLED = PatchSet()
LOG = """\
INFO 12-26 [api_server.py:1] vLLM API server version {version}
\x1b[1;36m(EngineCore pid=7)\x1b[0m   File "/opt/env/site-packages/vllm/ops.py", line 3, in run
\x1b[1;36m(EngineCore pid=7)\x1b[0m KeyError: \x1b[31m'float8_e8m0fnu'\x1b[0m
ptxas fatal   : Value 'sm_121a' is not
  defined for option 'gpu-name'
KeyError: 'float8_e8m0fnu'
"""


def cures(log):
    return explain(log, patch_set=BUNDLED).matches


def test_each_error_of_a_log_is_named_once_with_its_line():
    fix, finding = cures(LOG.format(version="0.25.0"))
    assert (fix.kind, fix.id, fix.line) == ("fix", "triton-e8m0-upcast", 3)
    assert (fix.text, "`sm12x apply`" in fix.advice) == (
        "(EngineCore pid=7) KeyError: 'float8_e8m0fnu'",
        True,
    )
    assert (finding.kind, finding.id, finding.line) == ("doctor", "ptxas-too-old", 4)


def test_nobody_is_sent_to_apply_what_their_release_has():
    advice = cures(LOG.format(version="0.35.0"))[0].advice
    assert ("landed in 0.30.0" in advice, "sm12x apply" in advice) == (True, False)


def test_general_advice_only_where_no_fix_has_the_figures():
    line = "OutOfResources: out of resource: shared memory, Required: {}, Hardware limit: 101376"
    assert [cure.id for cure in cures(line.format(999999))] == ["shared-memory"]
    known = [cure.id for cure in cures(line.format(102400))]
    assert ("mla-decode-smem" in known, "shared-memory" in known) == (True, False)


ERRORS = [(one.id, error) for one in known_errors().values() if one.checked for error in one.errors]
ERRORS += [(fix.id, error) for fix in list_fixes(patch_set=BUNDLED).fixes for error in fix.errors]


@settings(max_examples=60)
@given(st.sampled_from(ERRORS), st.text(max_size=30), st.sampled_from([" ", "\n  ", "\r\n"]))
def test_explain_and_grep_find_every_known_error_in_any_noise(known, noise, space):
    name, error = known
    log = f"{noise}\n{space.join(error.split())}\n{noise}"
    listed = list_fixes(patch_set=BUNDLED, grep=log)
    assert name in {one.id for one in (*listed.fixes, *listed.known_errors)}
    assert name in {cure.id for cure in cures(log)}


def test_standard_input():
    command = [sys.executable, "-m", "sm12x_patcher", "explain", "-"]
    log = b"\xff\0\nImportError: libcudart.so.12: cannot open shared object file\r\n"
    assert b"doctor missing-library" in subprocess.check_output(command, input=log)


def test_no_match_a_missing_file_and_the_limit(sm12x, tmp_path, monkeypatch):
    log = write(tmp_path, {"log": "All is well.\n" * 100_000}) / "log"
    assert "No known error" in sm12x("explain", log).out
    assert sm12x("explain", tmp_path / "none").code == 2
    monkeypatch.setattr(explaining, "MAX_LOG_MIB", 1)
    assert "over the limit" in sm12x("explain", log).err
