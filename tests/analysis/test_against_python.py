"""The evaluator and the planner, with Python itself as the oracle, on generated gates."""

# ruff: noqa: E501
import ast
from collections import Counter
from textwrap import indent

import pytest

from sm12x_patcher.analysis.evaluator import Frame
from sm12x_patcher.analysis.scenario import GPUS, SM12X, GpuScenario
from sm12x_patcher.analysis.source import Project
from sm12x_patcher.analysis.values import truth
from sm12x_patcher.patchsets.engine import Gates
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.planning.planner import plan
from sm12x_patcher.trees.target import Target
from sm12x_patcher.trees.tree import MemoryTree
from tests.analysis.programs import FLAGS, PRELUDE, Writer, behaviour, loaded

PATH = "toy/gate.py"
ENGINE = """
format = 1
name = "toy"
package = "toy"
pin = "1"
gates.sm12x = [{ code = "version() in (120, 121)" }]
"""
RECIPE = """
format = 1
id = "gate"
title = "A gate"
[[site]]
scope = "choose"
find = "fast_path()"
"""
# Each goal, and what it means for the calls that each GPU really makes.
GOALS = {
    "": lambda seen: seen[120] == seen[121],
    "exclude = 'reached'": lambda seen: not any(seen[120] + seen[121]),
}


def planner(root, goal):
    (folder := root / "recipes/toy").mkdir(parents=True)
    (folder / "engine.toml").write_text(ENGINE)
    (folder / "gate.toml").write_text(RECIPE + goal)
    recipes = PatchSet(root)

    def planned(text):
        target = Target(recipes.engine("toy"), MemoryTree({PATH: text.encode()}))
        return plan(target, recipes, edit=True).fixes[0]

    return planned


def test_the_evaluator_agrees_with_python():
    answered = Counter()
    for seed in range(150):
        gate = Writer(seed).test(["a", "b"], depth=3)
        text = f"import torch\n{PRELUDE}\ndef gate(a, b):\n    return {gate}\n"
        project = Project(MemoryTree({PATH: text.encode()}))
        module = project.module(PATH)
        for sm in GPUS:
            flags = FLAGS[(seed + sm) % len(FLAGS)]
            machine = GpuScenario(project, Gates(), sm, {k: str(v) for k, v in flags.items()})
            answer = truth(Frame.of(machine, module).value(module.tree.body[-1].body[0].value))
            answered[isinstance(answer, bool)] += 1
            assert answer is not (not loaded(text, sm)["gate"](**flags)), (gate, sm, flags)
    assert answered[True] > 0.9 * answered.total()


@pytest.mark.parametrize("goal", GOALS)
@pytest.mark.parametrize(
    "seeds", [range(150), pytest.param(range(150, 4000), marks=pytest.mark.exhaustive)]
)
def test_no_state_and_no_edit_is_wrong(tmp_path, goal, seeds):
    planned, states, wrong = planner(tmp_path, goal), Counter(), []
    for seed in seeds:
        text = Writer(seed).module()
        entry, before = planned(text), behaviour(text)
        states[entry.state] += 1
        if entry.state == "landed" and not GOALS[goal](before):
            wrong.append((seed, "landed"))
        if entry.state == "needed":
            after = behaviour(entry.changes[PATH].after.decode())
            if not GOALS[goal](after) or any(after[s] != before[s] for s in GPUS if s not in SM12X):
                wrong.append((seed, "edit"))
        if seed % 5 == 0:
            assert planned(ast.unparse(ast.parse(text))).state == entry.state
    assert wrong == []
    assert min(states[state] for state in ("needed", "landed", "drifted")) >= len(seeds) / 30


@pytest.mark.parametrize(
    ("start", "step"),
    [
        ("'ab'", "x = x + x"),
        ("3", "x = x * x"),
        ("(1,)", "x = (x, x)"),
        ("(1,)", "x = (*x, *x)"),
        ("a", "x = f(x, x)"),
        ("a", "x = x if a.n{0} else b.n{0} if b.m{0} else not x"),
        ("a", "if a.n{0}: x = x + {0}"),
    ],
)
def test_values_that_would_grow_without_end_are_given_up(tmp_path, start, step):
    steps = "".join(f"    {step.format(n)}\n" for n in range(45))
    gate = "    if version() == 120 and x == 1:\n        fast_path()\n"
    text = f"import torch\n{PRELUDE}\ndef choose(a, b):\n    x = {start}\n{steps}{gate}"
    assert planner(tmp_path, "")(text).state in ("needed", "drifted")


@pytest.mark.parametrize(
    "body",
    [
        "try:\n    x = True\nfinally:\n    if x and version() == 120: fast_path()",
        "try:\n    x = True\nexcept OSError: pass\nelse:\n    if x and version() == 120: fast_path()",
        "x = version()\nfor _ in a:\n    x = 1 if b else x\nif x == 120 and version() > 90: fast_path()",
        "if version() > 90:\n    [fast_path() for _ in a if version() == 120]",
        "if version() > 90:\n    for _ in range(121 - version()): fast_path()",
    ],
)
@pytest.mark.parametrize("goal", GOALS)
def test_a_split_behind_unusual_control_flow_is_never_landed(tmp_path, goal, body):
    text = f"import torch\n{PRELUDE}\ndef choose(a, b):\n    x = False\n{indent(body, '    ')}\n"
    assert planner(tmp_path, goal)(text).state != "landed"


@pytest.mark.parametrize(
    "source",
    [
        "FLAG = (lambda: version() == 121)()\ndef choose(self):\n    if FLAG and version() == 120: fast_path()",
        "class Layer:\n    def load(self): self.flag = version() == 121\n    def choose(self):\n        if self.flag and version() == 120: fast_path()",
    ],
)
def test_a_name_for_an_unfollowed_split_is_not_alike_on_both_gpus(tmp_path, source):
    entry = planner(tmp_path, "")(f"import torch\n{PRELUDE}\n{source}\n")
    assert (entry.state, entry.changes) == ("drifted", {})
    assert "no known edit" in entry.reason
