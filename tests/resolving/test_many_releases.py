"""A series of one's own goes across real vLLM releases, and each can still be patched."""

import pytest

from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.planning.planner import plan
from sm12x_patcher.trees.opening import open_target
from tests.releases import RELEASES, unpacked
from tests.resolving.series import BUSY_FILES, bump, import_series, make_series


def patched_files(patch_set, release):
    opened = PatchSet(patch_set)
    planned = plan(open_target(release, opened), opened, edit=True)
    assert planned.blocked == []
    return planned.changes


@pytest.mark.parametrize(
    ("files", "first", "last"),
    [
        (BUSY_FILES[5:7], "0.29.0", "0.30.0"),
        pytest.param(BUSY_FILES[2:8], "0.19.1", "0.28.0", marks=pytest.mark.exhaustive),
    ],
)
def test_every_release_on_the_way_is_patched_from_the_final_set(tmp_path, files, first, last):
    versions = RELEASES["vllm"]
    versions = versions[versions.index(first) : versions.index(last) + 1]
    releases = [unpacked("vllm", version) for version in versions]
    series = make_series(releases[0], len(files), files=files)
    patch_set = import_series(series, releases[0], tmp_path)
    stops, at_the_time = [], []
    for release in releases:
        stops += bump(series, patch_set, release)
        at_the_time.append(patched_files(patch_set, release))
    assert stops
    for release, expected in zip(releases, at_the_time, strict=True):
        assert patched_files(patch_set, release) == expected
        text = b"".join(change.after for change in expected.values()).decode()
        assert [text.count(patch.mark) for patch in series] == [1] * len(series)
