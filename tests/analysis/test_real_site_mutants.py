"""A seeded sample of the mutants that `python -m benchmarks mutants` judges."""

from itertools import islice

import pytest

from tests.analysis.mutants import FIXES, fault_of, judged_mutants, site_of

QUICK = ["prefill-attn-smem-sm12x", "inkling-stages-sm12x", "cutlass-int8-decline"]
SAMPLES = [(fix, 20) for fix in QUICK]
SAMPLES += [pytest.param(fix, 100, marks=pytest.mark.exhaustive) for fix in FIXES]


@pytest.mark.parametrize(("fix", "count"), SAMPLES)
def test_each_mutant_is_right_or_drifted(fix, count):
    unchanged = [fault_of(fix, text) for text in site_of(fix).texts]
    assert unchanged == [("needed", None), ("landed", None)]
    judged = list(islice(judged_mutants(fix), count))
    assert [one for one in judged if one[2]] == []
    assert {"landed", "drifted"} <= {state for _, state, _ in judged}
