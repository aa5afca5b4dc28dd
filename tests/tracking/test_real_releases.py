"""`track` with the bundled recipes, on vLLM's real code."""

import pytest

from tests import releases
from tests.support.git import git

FIX = "triton-e8m0-upcast"
FILE = "vllm/model_executor/layers/quantization/utils/fp8_utils.py"


@pytest.mark.parametrize("since", ["0.29.0", pytest.param("0.16.0", marks=pytest.mark.exhaustive)])
def test_the_wheels_on_the_index(sm12x, tmp_path, since):
    options = ["--fix", FIX, "--since", since, "--json"]
    (row,) = sm12x("track", "vllm", *options, env={"SM12X_CACHE": tmp_path}).json["fixes"]
    known = releases.RELEASES["vllm"]
    for version in known[known.index(since) :]:
        state = "absent" if version < "0.20" else "needed" if version < "0.30" else "landed"
        assert row["states"][version] == state
    assert not (tmp_path / "files").exists()


def test_a_history_made_from_releases(sm12x, tmp_path):
    git(tmp_path, "init", "--quiet", "--bare", "--initial-branch=main", repo := tmp_path / "repo")
    old, new = (releases.unpacked("vllm", version) for version in ("0.29.0", "0.30.0"))

    def commit(work_tree, path, tag=None):
        git(repo, "--work-tree", work_tree, "add", "--force", path)
        git(repo, "--work-tree", work_tree, "commit", "--quiet", "--message", path)
        if tag:
            git(repo, "tag", tag)
        return git(repo, "rev-parse", "HEAD")

    commit(old, "vllm/*.py", "v0.29.0")
    # Upstream's file arrives, is taken back and arrives again, all before the next release.
    *_, landing = (commit(release, FILE) for release in (new, old, new))
    commit(new, "vllm/*.py", "v0.30.0")
    options = ["--git", repo, "--fix", FIX, "--json"]
    (row,) = sm12x("track", "vllm", *options, env={"SM12X_CACHE": tmp_path}).json["fixes"]
    assert row["states"] == {"0.29.0": "needed", "0.30.0": "landed", "main": "landed"}
    assert (row["landed_in"], row["landed_commit"]) == ("0.30.0", landing)
