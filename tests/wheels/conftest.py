import pytest

from sm12x_patcher.diffs.make import make_diff
from tests.support.folders import write
from tests.support.toy import ENGINE
from tests.support.toy_wheels import FILES, KERNEL, SOURCES

GATE, OLD = FILES["toy/gate.py"], FILES["toy/old.py"]
FIXES = {
    "widen": {"toy/gate.py": (GATE, GATE.replace(b"== 120", b"in (120, 121)"))},
    "rename": {"toy/old.py": (OLD, None), "toy/new.py": (None, OLD)},
    "kernel": {"csrc/fill.cu": (KERNEL.encode(), KERNEL.replace("fill", "mended").encode())},
}


@pytest.fixture
def sources(tmp_path):
    return write(tmp_path / "toy-1.0", SOURCES)


@pytest.fixture
def toy_set(sm12x, tmp_path, sources):
    """A patch set with a Python fix, one that renames a file, and a compiled one."""
    root = write(tmp_path / "set", {"recipes/toy/engine.toml": ENGINE.encode()})
    for name, changes in FIXES.items():
        (diff := tmp_path / f"{name}.patch").write_text(make_diff(changes))
        result = sm12x("import", diff, "--id", name, "--base", sources, "--set", root)
        assert result.code == 0, result.err
    return root


@pytest.fixture
def wheel(sm12x, toy_set, tmp_path):
    """Runs `sm12x wheel` with the toy set, into `dist`."""

    def run(*args, out="dist", **settings):
        return sm12x("wheel", *args, "--set", toy_set, "-o", tmp_path / out, **settings)

    return run
