"""Evaluates the tests that may bear on the GPU, and keeps those that do."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import groupby

from sm12x_patcher.analysis import flow
from sm12x_patcher.analysis.scenario import SM12X
from sm12x_patcher.analysis.source import Module
from sm12x_patcher.analysis.values import Branch, TooComplex, Value, truth, unknowns
from sm12x_patcher.errors import Unparsable
from sm12x_patcher.scanning.asking import Asker, Given, assumptions, is_logic, is_test
from sm12x_patcher.scanning.kinds import ASKED, Kind, kind_of, passing
from sm12x_patcher.scanning.mentions import Mentions
from sm12x_patcher.scanning.tables import listed_gpus

_ABOUT_GPU = re.compile(r"capabilit|device_name|(?<![a-z])sm(_?\d|_version)|blackwell", re.I)


@dataclass(eq=False)
class Found:
    module: Module
    node: ast.expr
    given: Given = ()
    # None for a gate that treats SM12x in no odd way, or that was not evaluated.
    kind: Kind | None = None
    passes: list[int] = field(default_factory=list)
    evaluated: bool = True
    # A long chain of tests, with `...` for those that do not mention the GPU.
    gist: ast.expr | None = None

    @property
    def scope(self) -> str:
        return self.module.scope_of(self.node)


def find_gates(
    module: Module, nodes: Iterable[ast.expr], mentions: Mentions, asker: Asker
) -> Iterator[Found]:
    """`nodes` has outer expressions before inner ones."""
    assumed = cache(assumptions)
    settled: set[ast.AST] = set()
    for node in nodes:
        gpus = listed_gpus(module, node)
        if len(gpus & set(SM12X)) == 1 and settled.isdisjoint(module.ancestors(node)):
            answers = {sm: sm in gpus for sm in ASKED}
            yield Found(module, node, (), kind_of(answers), passing(answers))
        elif _may_be_gate(module, node, mentions):
            gate = Found(module, node, assumed(module, module.function_of(node)))
            try:
                is_gate = _evaluate(gate, asker)
            except (TooComplex, RecursionError, Unparsable):
                is_gate, gate.evaluated = True, False
            settled |= {node} if gate.evaluated else set()
            if is_gate:
                gate.gist = _gist(module, node, mentions)
                yield gate


def _may_be_gate(module: Module, node: ast.expr, mentions: Mentions) -> bool:
    outer = module.parent(node)
    if is_logic(outer) or node is getattr(outer, "func", None):
        return False
    if is_test(module, node) or is_logic(node) or isinstance(node, ast.Compare):
        return mentions.is_in(module, node)
    return isinstance(node, ast.Call | ast.Attribute) and mentions.carries(module, node)


def _gist(module: Module, node: ast.expr, mentions: Mentions) -> ast.expr:
    if isinstance(node, ast.UnaryOp):
        return ast.UnaryOp(node.op, _gist(module, node.operand, mentions))
    if not isinstance(node, ast.BoolOp):
        return node
    parts: list[ast.expr] = []
    for telling, run in groupby(node.values, partial(mentions.is_in, module)):
        parts += (_gist(module, part, mentions) for part in run) if telling else [ast.Constant(...)]
    return ast.BoolOp(node.op, parts)


def _evaluate(gate: Found, asker: Asker) -> bool:
    """Fills in a gate. False where the expression turns out to be none."""
    module, node = gate.module, gate.node
    values = asker.answers(lambda frame: frame.value(node), module, gate.given)
    enough = any if is_logic(node) else all
    if not is_test(module, node) and not isinstance(node, ast.Compare):
        gate.evaluated = enough(map(_is_truth, values.values()))
        if not gate.evaluated:
            return False
    answers = {sm: truth(value) for sm, value in values.items()}
    one, other = ({u.code for u in unknowns(answers[sm])} for sm in SM12X)
    if one - other and other - one:
        # Each GPU's number went into code that cannot be followed.
        gate.evaluated = False
        return True
    if all(answer == answers[120] for answer in answers.values()):
        gate.evaluated = not one
        return any(map(_ABOUT_GPU.search, one))
    if kind := kind_of(answers):
        reached = asker.answers(lambda frame: flow.reached(frame, module, node), module, gate.given)
        concerned = (100, 103) if kind is Kind.SM100_ONLY else SM12X
        if any(reached[sm] is not False for sm in concerned):
            gate.kind = kind
            gate.passes = [sm for sm in passing(answers) if reached[sm] is not False]
    return True


def _is_truth(value: Value) -> bool:
    if isinstance(value, Branch):
        return _is_truth(value.then) or _is_truth(value.otherwise)
    return isinstance(value, bool)
