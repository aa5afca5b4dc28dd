import pytest

from sm12x_patcher.workflows.importing import import_diffs
from tests.resolving.tiles import BASE, MINE, release_files
from tests.support.folders import write
from tests.support.project import diff
from tests.support.toy import ENGINE
from tests.trees.conftest import cache, server

__all__ = ["cache", "server"]


@pytest.fixture
def release(tmp_path):
    """Makes the folder of a release with this `toy/tile.py`."""
    return lambda version, tile, **more: write(
        tmp_path / version, release_files(version, tile) | more
    )


@pytest.fixture
def patch_set(tmp_path, release):
    """A set with the one imported fix `mine`, made on release 1.0."""
    folder = write(tmp_path / "set", {"recipes/toy/engine.toml": ENGINE})
    inbox = write(tmp_path / "inbox", {"mine.patch": diff("toy/tile.py", BASE, MINE)})
    import_diffs(inbox, base=release("1.0", BASE), patch_set=folder)
    return folder


@pytest.fixture
def run(sm12x, patch_set):
    """Runs a command with that set, and checks its exit code."""

    def run(*args, code=0, sets=(patch_set,), **settings):
        outcome = sm12x(*args, *(f"--set={folder}" for folder in sets), **settings)
        assert outcome.code == code, outcome.out + outcome.err
        return outcome

    return run


@pytest.fixture
def fix_on(sm12x, patch_set):
    """Gives the status report of `mine` on a target."""

    def fix_on(target, sets=(patch_set,)):
        outcome = sm12x("status", target, "--json", *(f"--set={folder}" for folder in sets))
        return next(fix for fix in outcome.json["targets"][0]["fixes"] if fix["id"] == "mine")

    return fix_on
