"""Code away from a gate that shuts SM121 out, with Python itself as the oracle.

`ONE` stands for a test of one GPU. Each case runs with SM121 there, and with SM90 as a control.
"""

# ruff: noqa: C408

import importlib
import sys
from textwrap import dedent

import pytest

from sm12x_patcher import apply
from tests.support.folders import contents, write

SET = {
    "recipes/far/engine.toml": """
        format = 1
        name = "far"
        package = "far"
        pin = "1"
        gates.probes = { "far.hardware.sm" = "lambda: sm" }
        gates.sm12x = [{ code = "sm() in (120, 121)" }]
    """,
    "recipes/far/gate.toml": """
        format = 1
        id = "gate"
        title = "A gate"
        [[site]]
        scope = "Layer.run"
        find = "fast(...)"
    """,
}
HARDWARE = """
SM, CALLS, ENVIRON = 0, [], {}
def sm(): return SM
def fast(*arguments): CALLS.append("fast")
def slow(*arguments): CALLS.append("slow")
"""
LAYER = """
{above}
class Layer({bases}):
    {member}
    def run(self, wanted=True):
        {before}
        if {gate}:
            {call}
        {after}
"""
PARTS = {
    **dict.fromkeys(("above", "bases", "other", "start"), ""),
    **dict.fromkeys(("member", "before", "after"), "pass"),
    "flag": "True",
    "call": "fast()",
    "run": "Layer().run()",
}
FROM_OTHER = "from far.other import Base, helper"
OTHER = "class Base: pass\ndef helper(*arguments): pass\n"

# With the gate open to both GPUs, these must not read as landed.
SHUT_OUT = {
    "a flag of the module": dict(above="ON = True", flag="ON", start="if ONE: layer.ON = False"),
    "a flag of the class": dict(member="on = True", flag="self.on", start="Layer.on = not ONE"),
    "setattr": dict(
        member="on = True", flag="self.on", start="if ONE: setattr(Layer, 'on', False)"
    ),
    "a helper's flag": dict(
        above=FROM_OTHER,
        flag="helper()",
        other="ON = True\ndef helper(): return ON",
        start="if ONE: other.ON = False",
    ),
    "a replaced helper": dict(
        above="def allowed(): return True",
        flag="allowed()",
        start="if ONE: layer.allowed = lambda: False",
    ),
    "the environment": dict(before="ENVIRON['OFF'] = ONE", flag="not ENVIRON.get('OFF')"),
    "a table of defaults": dict(
        above="from far import other",
        flag="other.USE_IT",
        other="TABLE = {'USE_IT': lambda: not ONE}\ndef __getattr__(name): return TABLE.get(name, int)()",  # noqa: E501
    ),
    "a setter": dict(
        member="on = True\n    def stop(self): self.on = False",
        before="if ONE: self.stop()",
        flag="self.on",
    ),
    "a setter of a global": dict(
        above="from far import other",
        flag="other.ON",
        other="ON = True\ndef stop():\n    global ON\n    ON = False",
        start="if ONE: other.stop()",
    ),
    "an alias": dict(member="on = True", before="twin = self; twin.on = not ONE", flag="self.on"),
    "an argument": dict(flag="wanted", run="Layer().run(not ONE)"),
    "an argument of the constructor": dict(
        member="def __init__(self, on): self.on = on", flag="self.on", run="Layer(not ONE).run()"
    ),
    "the only caller": dict(run="if not ONE: Layer().run()"),
    "a replaced method": dict(member="def __init__(self):\n        if ONE: self.run = slow"),
    "an import": dict(before="import far.other", other="assert not ONE"),
    "a check on import": dict(above="def check(): assert not ONE\ncheck()"),
    "a base class": dict(
        above=FROM_OTHER, bases="Base", other="class Base:\n    def __init__(self): assert not ONE"
    ),
    "a later refusal": dict(after="if ONE: raise NotImplementedError"),
    "an unset variable": dict(before="if not ONE: size = 1", call="fast(size)"),
}
# With the gate closed to SM121, opening it alone would do harm.
HALF_A_PAIR = {
    "an unset variable": dict(before="if not ONE: size = 1", call="fast(size)"),
    "an unset attribute": dict(
        member="def __init__(self):\n        if not ONE: self.size = 1", call="fast(self.size)"
    ),
    "an import that is left out": dict(above=f"if not ONE: {FROM_OTHER}", call="fast(helper)"),
    "a stand-in for an import": dict(
        above=f"helper = None\nif not ONE: {FROM_OTHER}", call="fast(helper())"
    ),
    "a helper that refuses": dict(above="def size(): assert not ONE", call="fast(size())"),
    "an import that refuses": dict(call="import far.other; fast()", other="assert not ONE"),
    "a later refusal": dict(after="assert not ONE"),
}


def package(root, gate, case, one):
    parts = PARTS | case
    head = "from far.hardware import ENVIRON, fast, slow, sm\n"
    files = {
        "layer": head + LAYER.format(**parts, gate=f"{gate} and {parts['flag']}"),
        "other": head + OTHER + parts["other"] + "\n",
        "hardware": HARDWARE,
        "__init__": "",
        "main": f"{head}from far import layer\nfrom far.layer import Layer\n"
        + ("from far import other\n" if "other." in parts["start"] else "")
        + f"{parts['start']}\n{parts['run']}\n",
    }
    texts = {name: text.replace("ONE", f"(sm() == {one})") for name, text in files.items()}
    return write(root, {f"far/{name}.py": text.encode() for name, text in texts.items()})


def calls_on(sm, root):
    """What the package really calls on one GPU, and the error that ends it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(root)
        patch.setattr(sys, "dont_write_bytecode", True)
        hardware = importlib.import_module("far.hardware")
        hardware.SM = sm
        try:
            importlib.import_module("far.main")
        except Exception as error:
            hardware.CALLS.append(type(error).__name__)
        for name in [name for name in sys.modules if name.partition(".")[0] == "far"]:
            del sys.modules[name]
    return hardware.CALLS


@pytest.fixture
def fixed(tmp_path):
    recipes = write(tmp_path / "set", {path: dedent(text).encode() for path, text in SET.items()})
    return lambda root: apply(root, patch_set=recipes).targets[0].fixes[0]


@pytest.mark.parametrize("case", SHUT_OUT.values(), ids=SHUT_OUT)
def test_a_gpu_that_is_shut_out_from_afar_has_not_landed(fixed, tmp_path, case):
    control = package(tmp_path / "control", "sm() >= 120", case, one=90)
    assert calls_on(120, control) == calls_on(121, control) == ["fast"]
    assert fixed(control).state == "landed"

    split = package(tmp_path / "split", "sm() >= 120", case, one=121)
    assert calls_on(120, split) == ["fast"] != calls_on(121, split)
    assert fixed(split).state == "drifted"


@pytest.mark.parametrize("case", HALF_A_PAIR.values(), ids=HALF_A_PAIR)
def test_half_a_pair_of_gates_is_not_opened(fixed, tmp_path, case):
    control = package(tmp_path / "control", "sm() == 120", case, one=90)
    assert fixed(control).changed
    assert calls_on(121, control) == ["fast"]

    by_hand = package(tmp_path / "by hand", "sm() >= 120", case, one=121)
    assert calls_on(121, by_hand)[-1].endswith("Error")
    split = package(tmp_path / "split", "sm() == 120", case, one=121)
    before = contents(split)
    fix = fixed(split)
    assert (fix.state, contents(split)) == ("drifted", before)
    assert "SM121" in fix.reason


@pytest.mark.parametrize(
    ("case", "named"),
    [
        (dict(after="if sm() != 120: slow()"), "`slow()`"),
        (dict(above="SIZES = {120: 1}", call="fast(SIZES[sm()])"), "`SIZES[sm()]`"),
    ],
)
def test_the_reason_names_the_other_half(fixed, tmp_path, case, named):
    fix = fixed(package(tmp_path / "tree", "sm() == 120", case, one=0))
    assert (fix.state, named in fix.reason) == ("drifted", True), fix.reason


def test_the_other_half_may_be_a_site_of_the_fix(fixed, tmp_path):
    with (tmp_path / "set/recipes/far/gate.toml").open("a") as recipe:
        recipe.write('[[site]]\nscope = "Layer.__init__"\nfind = "self.size = 1"\n')
    member = "def __init__(self):\n        if sm() == 120:\n            self.size = 1"
    for index, gate in enumerate(("sm() == 120", "sm() >= 120")):
        root = package(tmp_path / str(index), gate, dict(member=member, call="fast(self.size)"), 0)
        assert fixed(root).changed
        assert calls_on(121, root) == ["fast"]


@pytest.fixture
def excluding(fixed, tmp_path):
    with (tmp_path / "set/recipes/far/gate.toml").open("a") as recipe:
        recipe.write('exclude = "reached"\n')
    return fixed


def with_else(call):
    return dict(call=f"fast()\n        else:\n            {call}")


@pytest.mark.parametrize(
    "case",
    [
        dict(call="result = fast()", after="slow(result)"),
        dict(call="self.weights = fast()", after="if sm() >= 90: slow(self.weights)"),
        with_else("helper()") | dict(above=f"if sm() < 90: {FROM_OTHER}"),
        with_else("slow(SIZES[sm()])") | dict(above="SIZES = {80: 1}"),
    ],
)
def test_sm12x_is_not_turned_away_into_an_error(excluding, tmp_path, case):
    assert calls_on(120, package(tmp_path / "by hand", "sm() == 90", case, 0))[-1].endswith("Error")
    assert excluding(package(tmp_path / "tree", "sm() >= 90", case, 0)).state == "drifted"
    assert excluding(package(tmp_path / "control", "sm() >= 90", with_else("slow()"), 0)).changed


@pytest.mark.parametrize(
    "case",
    [
        with_else("helper()") | dict(above=FROM_OTHER, other="def helper(): COPY()"),
        with_else("one()") | dict(above="def one(): two()\ndef two(): COPY()"),
        dict(start="class Real(Layer):\n    def run(self): COPY()", run="Real().run()"),
    ],
)
@pytest.mark.parametrize(("called", "state"), [("fast", "drifted"), ("slow", "landed")])
def test_an_exclusion_has_not_landed_beside_a_copy(excluding, tmp_path, case, called, state):
    case = {part: text.replace("COPY", called) for part, text in case.items()}
    root = package(tmp_path / "tree", "90 <= sm() < 120", case, 0)
    assert (calls_on(120, root), excluding(root).state) == ([called], state)
