"""What release 9de190a offered is still offered. Never regenerate `surface.json`."""

import json
from pathlib import Path

import pytest

import sm12x_patcher
from sm12x_patcher.diffs.make import make_diff
from tests.stored.surface import describe
from tests.support.folders import write
from tests.support.toy import DRIFTED, FILES, GEMM, RECIPES, release
from tests.support.toy_wheels import make_wheel

RELEASED = json.loads(Path(__file__).with_name("surface.json").read_text())
# Each runs in a fresh folder that `scene` fills: the command, its exit code and its JSON's type.
RUNS = [
    ("list", 0, "FixList"),
    ("list nowhere", 2, None),
    ("show gemm", 0, "FixInfo"),
    ("show nothing", 2, None),
    ("checkout tree fork", 0, "Checkout"),
    ("checkout tree drifted", 2, None),
    ("status tree", 0, "Report"),
    ("status tree --check", 1, "Report"),
    ("status drifted", 1, "Report"),
    ("status nowhere/", 2, None),
    ("apply tree", 0, "Report"),
    ("apply drifted", 1, "Report"),
    ("apply tree --fix nothing", 2, None),
    ("revert tree", 0, "Report"),
    ("revert nowhere/", 2, None),
    ("verify drifted", 1, "VerifyReport"),
    ("verify nowhere/", 2, None),
    ("track toy --git nowhere", 2, None),
    ("init copy", 0, "InitReport"),
    ("import mine.patch --base tree", 0, "ImportReport"),
    ("import nothing.patch --base tree", 2, None),
    ("rebase toy --onto tree", 0, "RebaseReport"),
    ("rebase toy --onto drifted", 1, "RebaseReport"),
    ("export tree -o series", 0, "ExportReport"),
    ("export drifted -o series", 1, "ExportReport"),
    ("wheel toy-1.0-py3-none-any.whl -o dist", 0, "WheelReport"),
    ("wheel tree -o dist", 2, None),
    ("archs toy-1.0-py3-none-any.whl", 0, "ArchsReport"),
    ("archs mine.patch", 2, None),
    ("scan tree", 0, "ScanReport"),
    ("scan tree --draft toy/weights.py:6", 0, "Draft"),
]


def lost(released, now, path=""):
    """Yield each part of the released surface that is gone or has changed."""
    if isinstance(released, dict):
        for key, value in released.items():
            if key not in now:
                yield f"{path}/{key}"
            elif key == "required":
                yield from (f"{path} now requires {name}" for name in set(now[key]) - set(value))
            else:
                yield from lost(value, now[key], f"{path}/{key}")
    elif isinstance(released, list):
        yield from (f"{path}/{item}" for item in released if item not in now)
    elif released != now:
        yield f"{path} was {released} and is {now}"


def test_the_surface_only_grows():
    assert list(lost(RELEASED, describe())) == []


def test_a_loss_is_noticed():
    released = {"f": {"a": {"position": 0}, "b": {}}, "names": ["f", "g"], "required": []}
    now = {"f": {"a": {"position": 1}, "c": {}}, "names": ["f"], "required": ["--x"]}
    assert len(list(lost(released, now))) == 4


def test_new_parameters_have_defaults():
    for name, function in describe()["functions"].items():
        if name in RELEASED["functions"]:
            old = RELEASED["functions"][name]["parameters"]
            added = [entry for key, entry in function["parameters"].items() if key not in old]
            assert all("default" in entry for entry in added), name


def test_every_returned_type_is_exported():
    assert set(describe()["types"]) <= set(sm12x_patcher.__all__)


def test_no_folder_hides_an_exported_name():
    folders = {path.stem for path in Path(sm12x_patcher.__file__).parent.iterdir()}
    assert folders.isdisjoint(sm12x_patcher.__all__)


@pytest.fixture
def scene(tmp_path):
    write(tmp_path / "set", RECIPES)
    write(tmp_path / "tree", FILES)
    write(tmp_path / "drifted", release("2.0", DRIFTED))
    make_wheel(tmp_path, files={path: FILES[path] for path in FILES if path.startswith("toy/")})
    mine = make_diff({"toy/gemm.py": (GEMM, GEMM.replace(b"TILE = 128", b"TILE = 64"))})
    return write(tmp_path, {"mine.patch": mine})


@pytest.mark.parametrize(("command", "code", "result"), RUNS, ids=[run[0] for run in RUNS])
def test_exit_codes_and_json(sm12x, scene, command, code, result):
    outcome = sm12x(*command.split(), "--set", "set", "--json", cwd=scene)
    assert outcome.code == code, outcome.err
    if result:
        assert set(RELEASED["types"][result]["json_keys"].values()) <= set(outcome.json)
    else:
        assert (outcome.out, outcome.err[:6]) == ("", "error:")
