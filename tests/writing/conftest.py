import pytest

from sm12x_patcher.diffs.make import make_diff
from tests.support.folders import write
from tests.support.git import commit
from tests.support.toy import FILES, GEMM, RECIPES


@pytest.fixture
def patch_set(tmp_path):
    return write(tmp_path / "set", RECIPES)


@pytest.fixture
def tree(tmp_path):
    return write(tmp_path / "tree", FILES)


@pytest.fixture
def checkout(tmp_path):
    return commit(tmp_path / "checkout", FILES, "Release 1.0")


@pytest.fixture
def run(sm12x, patch_set):
    """Runs a command with the toy set, and checks its exit code."""

    def run(*args, code=0, **settings):
        outcome = sm12x(*args, "--set", patch_set, **settings)
        assert outcome.code == code, outcome.out + outcome.err
        return outcome

    return run


@pytest.fixture
def own_diffs(run, tmp_path):
    """Adds imported fixes: two to one line, and one that moves a file into a new folder."""
    base = write(tmp_path / "base", FILES)
    halved, quartered = (GEMM.replace(b"TILE = 128", line) for line in (b"TILE = 64", b"TILE = 32"))
    legacy = FILES["toy/legacy.py"]
    for name, changes in {
        "halve": {"toy/gemm.py": (GEMM, halved)},
        "quarter": {"toy/gemm.py": (halved, quartered)},
        "move": {"toy/legacy.py": (legacy, None), "toy/old/names.py": (None, legacy)},
    }.items():
        (diff := tmp_path / f"{name}.patch").write_text(make_diff(changes))
        run("import", diff, "--id", name, "--base", base)
