"""A starter recipe for one gate. Each guess at a site is put to the planner, and one kept."""

import ast
import re
from collections.abc import Iterator
from copy import deepcopy
from itertools import islice
from typing import Any

import msgspec
import tomlkit

from sm12x_patcher.analysis.source import Module, dotted
from sm12x_patcher.patchsets.fix import Fix
from sm12x_patcher.planning.inspection import inspect
from sm12x_patcher.planning.model import FixPlan, State
from sm12x_patcher.scanning.gates import Found
from sm12x_patcher.scanning.kinds import Kind
from sm12x_patcher.scanning.tables import listed_gpus
from sm12x_patcher.trees.target import Target

MAX_LANDMARKS = 12

# The GPU that SM12x is to be treated like, and those for which that is a change.
_AIMS = {
    Kind.SM120_ONLY: (120, ["sm121"]),
    Kind.SM121_ONLY: (121, ["sm120"]),
    Kind.SM100_ONLY: (100, ["sm120", "sm121"]),
    Kind.FLOOR: (89, ["sm120", "sm121"]),
}


def name_for(gate: Found) -> str:
    words = gate.scope.rpartition(".")[2] or gate.module.name.rpartition(".")[2]
    return "-".join([*re.findall(r"[a-z0-9]+", words.lower()), "sm12x"])


def draft(target: Target, gate: Found, fix_id: str) -> tuple[str, FixPlan]:
    """The recipe's text, and its state on the target: `needed` unless no guess was right."""
    assert gate.kind is not None
    like, gpus = _AIMS[gate.kind]
    head = {
        "format": 1,
        "id": fix_id,
        "title": f"Treat {' and '.join(gpus).upper()} as SM{like} in {gate.scope or 'this file'}",
        "symptom": "",
        "cause": "",
        "evidence": "Source reading only.",
        "gpus": gpus,
    }
    tried = []
    for site in _sites(gate, like):
        recipe = head | {"site": [site]}
        entry = inspect(target, msgspec.convert(recipe, Fix)).fix_plan
        tried.append((tomlkit.dumps(recipe), entry))
        if entry.state is State.NEEDED:
            return tried[-1]
    return tried[0]


def _sites(gate: Found, like: int) -> Iterator[dict[str, Any]]:
    where: dict[str, Any] = {"paths": gate.module.path, "scope": gate.scope}
    given = tomlkit.inline_table()
    given.update(gate.given)
    edit = tomlkit.array('[{ op = "narrow" }]') if gate.kind is Kind.FLOOR else None
    for find, question in islice(_landmarks(gate.module, gate.node), MAX_LANDMARKS):
        model = {"like": like != 120 and like}
        admit = {"admit": question != "reached" and question, **model}
        for goal in (admit, {"exclude": question}, {"same": question, **model}):
            site = where | {"find": find, "given": given} | goal | {"edit": edit}
            yield {key: value for key, value in site.items() if value}


def _landmarks(module: Module, gate: ast.expr) -> Iterator[tuple[str, str]]:
    """Patterns for the code that a gate guards or feeds, each with the question to ask there."""
    statement = module.statement_of(gate)
    if isinstance(statement, ast.If | ast.While):
        guarded = [node for part in (*statement.body, *statement.orelse) for node in ast.walk(part)]
        calls = (dotted(node.func) for node in guarded if isinstance(node, ast.Call))
        yield from ((f"{name}(...)", "reached") for name in dict.fromkeys(calls) if name)
        simple = (n for n in guarded if isinstance(n, ast.stmt) and not hasattr(n, "body"))
        yield from ((ast.unparse(node), "reached") for node in simple)
    question = "$gate"
    if listed_gpus(module, gate):
        is_pairs = any(isinstance(child, ast.Tuple) for child in ast.iter_child_nodes(gate))
        question = "capability_of(sm) in $gate" if is_pairs else "sm in $gate"
    for holder in module.ancestors(gate):
        if isinstance(holder, ast.keyword) and isinstance(call := module.parent(holder), ast.Call):
            value = _with_hole(holder, gate)
            yield f"{ast.unparse(call.func)}(..., {value})", question
        elif isinstance(holder, ast.expr) or (holder is statement and not hasattr(holder, "body")):
            yield _with_hole(holder, gate), question
        if holder is statement:
            break
    yield ast.unparse(gate), "reached"


def _with_hole(holder: ast.AST, gate: ast.expr) -> str:
    # `deepcopy` takes the hole for a copy of the gate that it has made already.
    return ast.unparse(deepcopy(holder, {id(gate): ast.Name("$gate")}))
