"""Puts questions about one tree to the evaluator, GPU by GPU."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

from sm12x_patcher.analysis.evaluator import Frame
from sm12x_patcher.analysis.scenario import GPUS, GpuScenario
from sm12x_patcher.analysis.source import Function, Module, Project, line_span
from sm12x_patcher.analysis.values import Branch, Unknown, Value, checksum
from sm12x_patcher.patchsets.engine import Gates
from sm12x_patcher.scanning.kinds import ASKED
from sm12x_patcher.scanning.mentions import Mentions, names_in

Question = Callable[[Frame], Value]
Given = tuple[tuple[str, str], ...]

# Names that, where the code does not say what they hold, stand for the GPU at hand.
_GPU_NAME = re.compile(
    r"(?<![\w.])(?:\w+\.)*_?"
    r"(?:(?:device_|compute_|cuda_)?capability|sm_version|(?:device_)?sm|arch(?=: int\b))\b"
)
_FIELD_NAME = re.compile(r"\.\w*(?:arch|capability)_(major|minor)\b|\.(sm)\b(?![.(])")
_GPU_WORD = re.compile(r"capability|sm|arch")
_AS_PAIR = r"(?:\.(?:major|minor|to_int)|\[[01]\]|: *\"?(?:\w*Capability|[tT]uple)| [<>=!]=? \(\d)"
_AS_NUMBER = r"(?:: *(?:Optional\[)?int\b| (?:[<>=!]=?|//) \d+\b| (?:not )?in [\[({]\d\d)"


def assumptions(module: Module, function: Function | None) -> Given:
    """What to take for granted in a function, as a recipe's `given`."""
    text = module.source_of(function) if function else ""
    text = "\n".join(line for line in text.splitlines() if _GPU_WORD.search(line))
    given = {f"*{field[0]}": field[1] or field[2] for field in _FIELD_NAME.finditer(text)}
    for name in sorted(set(_GPU_NAME.findall(text))):
        for usage, value in ((_AS_NUMBER, "sm"), (_AS_PAIR, "capability_of(sm)")):
            if re.search(r"(?<![\w.])" + re.escape(name) + usage, text):
                given[name] = value
    return tuple(given.items())


def is_logic(node: ast.AST) -> bool:
    return isinstance(node, ast.BoolOp) or isinstance(getattr(node, "op", None), ast.Not)


def is_test(module: Module, node: ast.expr) -> bool:
    """Whether only the truth of an expression counts."""
    outer = module.parent(node)
    return is_logic(outer) or node in (getattr(outer, "test", None), *getattr(outer, "ifs", ()))


def _is_unrelated_test(mentions: Mentions, module: Module, node: ast.expr) -> bool:
    if isinstance(node, ast.Constant) or not is_test(module, node):
        return False
    if any(isinstance(part, ast.Constant) and part.value in GPUS for part in ast.walk(node)):
        return False
    return not any(
        mentions.has_name(module, n) or mentions.names_platform(n) for n in names_in(node)
    )


@dataclass(eq=False, kw_only=True)
class _Machine(GpuScenario):
    is_unrelated_test: Callable[[Module, ast.expr], bool]


class RoughFrame(Frame):
    """The planner's evaluator, spared all that has no bearing on the GPU."""

    machine: _Machine

    def _compute(self, node: ast.expr) -> Value:
        if not self._is_beside_the_point(node):
            reads = self.machine.gpu_reads
            value = super()._compute(node)
            if not isinstance(value, Branch) or value.size == 1:
                return value
            is_reference = isinstance(node, ast.Name | ast.Attribute | ast.Call)
            if self.machine.gpu_reads > reads and (value.size <= 8 or not is_reference):
                return value
        place = (
            self.module and self.module.path,
            line_span(node),
            node.col_offset,
            node.end_col_offset,
        )
        return Unknown(f"value_{checksum(repr(place))}")

    def _is_beside_the_point(self, node: ast.expr) -> bool:
        if self.module is None or not self.machine.is_unrelated_test(self.module, node):
            return False
        return not any(isinstance(argument, int | tuple) for argument in self.arguments.values())


class Asker:
    """Keeps its machines, so that no expression is worked out twice for one GPU."""

    def __init__(self, project: Project, gates: Gates, mentions: Mentions) -> None:
        self._project = project
        self._gates = gates
        self._is_unrelated_test = cache(partial(_is_unrelated_test, mentions))
        self._machines: dict[Given, dict[int, _Machine]] = {}

    def machines(self, given: Given) -> dict[int, _Machine]:
        new = partial(_Machine, self._project, self._gates, given=dict(given), common={})
        return {sm: new(sm, is_unrelated_test=self._is_unrelated_test) for sm in ASKED}

    def answers(self, question: Question, module: Module, given: Given) -> dict[int, Value]:
        if given not in self._machines:
            self._machines[given] = self.machines(given)
        answers = {}
        for sm, machine in self._machines[given].items():
            machine.steps = machine.depth = 0
            frame = RoughFrame.of(machine, module)
            answers[sm], on_gpu = frame.watch(partial(question, frame))
            if not on_gpu:
                return dict.fromkeys(ASKED, answers[sm])
        return answers
