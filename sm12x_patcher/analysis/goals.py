"""Asks a site's question on each GPU."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

from sm12x_patcher.analysis import flow
from sm12x_patcher.analysis.evaluator import Frame
from sm12x_patcher.analysis.names import Lazy
from sm12x_patcher.analysis.operators import Native
from sm12x_patcher.analysis.patterns import Match, find_all
from sm12x_patcher.analysis.scenario import GPUS, GpuScenario, Substitutes
from sm12x_patcher.analysis.source import Module, Project, line_of, line_span
from sm12x_patcher.analysis.values import Value, both, code_of, either, is_known, lift, truth
from sm12x_patcher.patchsets.engine import Gates
from sm12x_patcher.patchsets.fix import Site
from sm12x_patcher.patchsets.syntax import HOLE, parse_expression


@dataclass(frozen=True)
class LocatedSite:
    """A site's landmark in one file, and all that is needed to ask about it."""

    project: Project
    gates: Gates
    site: Site
    module: Module
    scope: ast.AST
    match: Match
    substitutes: Substitutes | None = None

    @property
    def statement(self) -> ast.stmt:
        return self.module.statement_of(self.match.node)

    @property
    def subject(self) -> ast.AST:
        """What `reached` is about. A landmark in an `if`'s test stands for that `if`'s body."""
        statement = self.statement
        in_test = isinstance(statement, ast.If) and statement is not self.match.node
        return statement.body[0] if isinstance(statement, ast.If) and in_test else self.match.node

    def frames(self, sm: int) -> list[Frame]:
        """One frame for each of the site's scenarios."""
        if sm not in self._frames:
            machines = (
                GpuScenario(self.project, self.gates, sm, given, self.substitutes or {}, common)
                for given, common in zip(self.site.scenarios, self._common, strict=True)
            )
            self._frames[sm] = [Frame.of(machine, self.module) for machine in machines]
        return self._frames[sm]

    @cached_property
    def _frames(self) -> dict[int, list[Frame]]:
        return {}

    @cached_property
    def _common(self) -> list[dict[ast.expr, Value]]:
        shared = [self.project.common[repr(given)] for given in self.site.scenarios]
        if self.substitutes is None:
            return shared
        first, last = line_span(self.module.function_of(self.match.node) or self.module.tree)
        return [{n: v for n, v in one.items() if not first <= n.lineno <= last} for one in shared]

    def trial(self, substitutes: Substitutes) -> "LocatedSite":
        """This spot with other values for some nodes, and the code around them not yet read."""
        return replace(self, substitutes=substitutes)

    def gate(self) -> ast.AST | None:
        """The innermost test around the landmark that tells some GPUs apart."""
        for test, _ in flow.conditions(self.module, self.subject):
            first, *others = ([truth(f.value(test)) for f in self.frames(sm)] for sm in GPUS)
            if any(other != first for other in others):
                return test
        return None

    def gate_statement(self) -> ast.stmt:
        """The whole `if` chain of the gate; without one, the landmark's statement."""
        statement = self.module.statement_of(self.gate() or self.match.node)
        while is_elif(self.module, statement):
            statement = self.module.statement_of(self.module.parent(statement))
        return statement

    def answer(self, frame: Frame) -> Value:
        """The site's goal in one scenario."""
        site = self.site
        if site.same:
            return self.ask(site.same, frame)
        if site.exclude:
            return truth(self.ask(site.exclude, frame))
        return both(self.ask("reached", frame), self.ask(site.admit or "True", frame))

    def ask(self, question: str, frame: Frame) -> Value:
        words: dict[str, Value] = {
            "sm": Lazy(partial(frame.machine.gpu_fact, "sm")),
            "reached": Lazy(partial(flow.reached, frame, self.module, self.subject)),
            "always": Lazy(partial(flow.reached, frame, self.module, self.subject, True)),
            "returned": Lazy(partial(self._returned, frame)),
            "has": Native("has", _has, symbolic=True),
            "known": Native("known", partial(lift, is_known), symbolic=True),
            "runs": Native("runs", partial(self._runs, frame), symbolic=True),
            "mentions": Native("mentions", partial(self._mentions, frame), symbolic=True),
        }
        words |= holes_of(self.match.captures, frame)
        asker = Frame(frame.machine, self.module, words, (self.statement, True))
        return asker.value(parse_expression(question))

    def _returned(self, frame: Frame) -> Value:
        function = self.module.function_of(self.match.node)
        return flow.returned(frame, function) if function else frame.give_up("returned", (), True)

    def _runs(self, frame: Frame, *patterns: str) -> Value:
        """Whether code like this runs in the block that holds the gate."""
        block = self.module.block_of(self.gate_statement())
        found = find_all(patterns, block)
        return reduce(either, (flow.reached(frame, self.module, f.node) for f in found), False)

    def _mentions(self, frame: Frame, expression: str) -> bool:
        """Whether code that can run, in the scope's class and its bases, has such a name."""
        wanted = re.compile(expression, re.IGNORECASE)
        return any(
            wanted.search(getattr(node, "id", None) or getattr(node, "attr", ""))
            and flow.reached(Frame.of(frame.machine, module), module, node) is not False
            for module, holder in self._family(frame)
            for node in ast.walk(holder)
            if isinstance(node, ast.Name | ast.Attribute)
        )

    def _family(self, frame: Frame) -> Iterator[tuple[Module, ast.AST]]:
        around = (self.scope, *self.module.ancestors(self.scope))
        holder = next((n for n in around if isinstance(n, ast.ClassDef)), self.scope)
        yield self.module, holder
        for base in getattr(holder, "bases", ()):
            owner, _, name = code_of(frame.value(base)).rpartition(".")
            if owner and (module := self.project.imported(owner)):
                yield from ((module, node) for _, node in module.scopes([name]))


def holes_of(captures: Mapping[str, ast.expr], frame: Frame) -> dict[str, Value]:
    return {HOLE + name: Lazy(partial(frame.value, node)) for name, node in captures.items()}


def is_elif(module: Module, statement: ast.stmt) -> bool:
    line = module.lines[line_of(statement) - 1]
    return isinstance(statement, ast.If) and line.lstrip().startswith(b"elif")


def _has(value: Value, *patterns: str) -> Value:
    """Whether the code that makes a value holds one of the patterns."""

    def holds(leaf: Value) -> bool:
        try:
            return any(find_all(patterns, [ast.parse(code_of(leaf))]))
        except SyntaxError:
            return False

    return lift(holds, value)
