"""What a name stands for at a point in the code: locals, module constants and imports."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Self

from sm12x_patcher.analysis import flow
from sm12x_patcher.analysis.flow import Later
from sm12x_patcher.analysis.operators import BUILTINS, operate, subscript
from sm12x_patcher.analysis.scenario import GpuScenario, entry_for
from sm12x_patcher.analysis.source import Function, Module
from sm12x_patcher.analysis.values import (
    Branch,
    Unknown,
    Value,
    checksum,
    code_of,
    is_known,
    lift,
    names_hardware,
    suspects,
    unknown,
)
from sm12x_patcher.errors import Unparsable
from sm12x_patcher.patchsets.syntax import parse_expression

MAX_DEPTH = 10
MISSING = Unknown("missing", suspect=True)


@dataclass(frozen=True)
class Closure:
    """A function whose source can be followed."""

    code: str
    node: Function | ast.Lambda
    module: Module | None
    arguments: tuple[Value, ...] = ()
    keywords: tuple[tuple[str, Value], ...] = ()


@dataclass(frozen=True)
class Lazy:
    compute: Later


class Names(ABC):
    """The names of a module, of one call of a function in it, or of a recipe's expression."""

    def __init__(
        self,
        machine: GpuScenario,
        module: Module | None,
        arguments: Mapping[str, Value] | None = None,
        anchor: tuple[ast.stmt, bool] | None = None,
    ) -> None:
        self.machine = machine
        self.module = module
        self.arguments = arguments or {}
        # For code that is not in the module: it stands before this statement or, if the flag
        # is set, at the end of the statement's block.
        self.anchor = anchor
        # Each expression evaluated so far, and whether it asked about the GPU.
        self.memo: dict[ast.expr, tuple[Value, bool]] = {}

    @classmethod
    def of(cls, machine: GpuScenario, module: Module) -> Self:
        if module not in machine.frames:
            machine.frames[module] = cls(machine, module)
        frame: Self = machine.frames[module]
        return frame

    @abstractmethod
    def value(self, node: ast.expr) -> Value: ...

    def watch(self, compute: Later) -> tuple[Value, bool]:
        """A value, and whether working it out asked about the GPU."""
        before = self.machine.gpu_reads
        return compute(), self.machine.gpu_reads > before

    def declared(self, code: str) -> Value:
        """The value of an expression from `engine.toml` or a recipe's scenario."""
        frame = type(self)(self.machine, None)
        return self.machine.remember(code, partial(frame.value, parse_expression(code)))

    def give_up(
        self,
        code: str,
        operands: tuple[Value, ...] = (),
        suspect: bool = False,
        from_gpu: tuple[Value, ...] = (),
    ) -> Value:
        if self.module and (assumed := entry_for(code, self.machine.given)):
            return self.declared(assumed)
        # Code that is not followed is alike on two GPUs only where its inputs are.
        code += f"[0x{checksum(code_of(from_gpu))}]" if from_gpu else ""
        return unknown(code, suspect or bool(suspects(operands)))

    def opaque(self, code: str, inputs: Sequence[ast.expr]) -> Value:
        """The value of code that is not followed."""
        seen = [self.watch(partial(self.value, part)) for part in inputs]
        from_gpu = tuple(value for value, on_gpu in seen if on_gpu)
        values = tuple(value for value, _ in seen)
        return self.give_up(code, values, bool(from_gpu), from_gpu)

    def unfollowed(self, kind: str, node: ast.AST, *more: ast.AST) -> Value:
        """Stands for the effect of a statement that is not followed, or for a name it sets."""
        inputs = [
            part
            for inner in chain.from_iterable(map(ast.walk, (node, *more)))
            for field in ("test", "subject", "guard", "iter")
            if (part := getattr(inner, field, None))
        ]
        inputs += flow.sources(self.module, node, kind) if self.module else ()
        return self.opaque(f"{kind.replace('.', '_')}_{checksum(ast.dump(node))}", inputs)

    def lookup(self, name: str, node: ast.expr, otherwise: Later | None = None) -> Value:
        """`otherwise` is for a dotted name: its value where the function has not assigned it."""
        if self.module and not self.anchor:
            return self._before(self.module, self.module.statement_of(node), name, otherwise)
        if name in self.arguments:
            bound = self.arguments[name]
            return bound.compute() if isinstance(bound, Lazy) else bound
        if self.module and self.anchor:
            frame = self.of(self.machine, self.module)
            return frame._before(self.module, self.anchor[0], name, otherwise, self.anchor[1])
        if otherwise:
            return otherwise()
        fact = self.machine.gpu_fact(name)
        return BUILTINS.get(name, Unknown(name)) if fact is None else fact

    def _before(
        self, module: Module, node: ast.stmt, name: str, otherwise: Later | None, end: bool = False
    ) -> Value:
        if module.function_of(node) is None and (assumed := self.machine.given.get(name)):
            return self.declared(assumed)
        block = module.block_of(node)
        start = partial(self._entering, module, node, name, otherwise)
        return self._after(module, block if end else block[: block.index(node)], name, start)

    def _after(self, module: Module, block: Sequence[ast.stmt], name: str, start: Later) -> Value:
        return flow.value_after(self, module, block, name, start)

    def _entering(
        self, module: Module, node: ast.stmt, name: str, otherwise: Later | None
    ) -> Value:
        """What a name holds at the start of a statement's block."""
        holder = module.parent(node)
        if otherwise and isinstance(holder, Function | ast.Module):
            return otherwise()
        if isinstance(holder, ast.Module):
            return self._from_outside(module, name)
        if isinstance(holder, Function):
            return self._entering_function(module, holder, name)
        statement = module.statement_of(holder)
        # In a loop, or in a later clause of a `try`, any part of the statement may have run.
        repeats = isinstance(statement, flow.Loop) or flow.follows_a_clause(module, node)
        earlier = partial(self._before, module, statement, name, otherwise)
        parts = [statement] if repeats else flow.header_of(statement)
        if any(name in module.stores(part) for part in parts):
            return self._changed(statement, name, earlier)
        return earlier()

    def _entering_function(self, module: Module, function: Function, name: str) -> Value:
        if any(isinstance(p, ast.arg) and p.arg == name for p in ast.walk(function.args)):
            if name in self.arguments:
                return self.arguments[name]
            return self.give_up(name, suspect=names_hardware(name))
        outer = module.function_of(function)
        if outer is None:
            return self.global_value(module, name)
        return self._after(
            module, outer.body, name, partial(self._entering_function, module, outer, name)
        )

    def global_value(self, module: Module, name: str) -> Value:
        """A module's name as its functions and its importers see it."""
        qualified = f"{module.name}.{name}"
        if assumed := self.machine.given.get(name) or entry_for(qualified, self.machine.probes):
            return self.declared(assumed)
        if self.machine.leads_to_probe(qualified):
            return Unknown(qualified, suspect=True, imported=True)
        if name in module.rebound or self.machine.depth > MAX_DEPTH:
            return self.give_up(name, suspect=True)
        frame = self.of(self.machine, module)
        self.machine.depth += 1
        try:
            start = partial(frame._from_outside, module, name)
            found, on_gpu = self.watch(partial(frame._after, module, module.tree.body, name, start))
        finally:
            self.machine.depth -= 1
        if isinstance(found, Unknown) and not found.imported and found.code != name:
            return self.give_up(
                qualified, (found,), names_hardware(name), (found,) if on_gpu else ()
            )
        return found

    def _from_outside(self, module: Module, name: str) -> Value:
        if name in BUILTINS:
            return BUILTINS[name]
        for statement in reversed(module.tree.body):
            if isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*":
                source = self._source(_origin(module, statement))
                if source and (found := self.global_value(source, name)) != Unknown(name):
                    return found
        if self.machine.leads_to_probe(name):
            return self.resolve(name)
        if stand_in := entry_for(f"{module.name}.{name}", self.machine.gates.stand_ins):
            return self.declared(stand_in)
        return self.give_up(name, suspect=names_hardware(name))

    def _source(self, module_name: str) -> Module | None:
        try:
            return self.machine.project.imported(module_name)
        except Unparsable:
            return None

    def resolve(self, qualified: str) -> Value:
        """The value of something imported."""
        key = "imported", qualified, self.module is None
        return self.machine.remember(key, partial(self._resolve, qualified))

    def _resolve(self, qualified: str) -> Value:
        if probe := entry_for(qualified, self.machine.probes):
            return self.declared(probe)
        owner, _, name = qualified.rpartition(".")
        if not self.machine.leads_to_probe(qualified) and not self._is_module(qualified):
            source = self._source(owner) if owner and "(" not in owner else None
            if source and (found := self.global_value(source, name)) != Unknown(name):
                return found
            if stand_in := entry_for(qualified, self.machine.gates.stand_ins):
                return self.declared(stand_in)
        found = self.give_up(qualified, suspect=names_hardware(name))
        return replace(found, imported=True) if isinstance(found, Unknown) else found

    def _is_module(self, qualified: str) -> bool:
        stem = qualified.replace(".", "/")
        read = self.machine.project.tree.read
        return "(" not in stem and any(read(stem + e) is not None for e in (".py", "/__init__.py"))

    def assigned(self, statement: ast.stmt, name: str, earlier: Later) -> Value:
        """The value that a statement which stores `name` leaves in it."""
        module = self.module
        assert module is not None
        match statement:
            case ast.FunctionDef():
                return Closure(f"{module.name}.{name}", statement, module)
            case ast.ClassDef():
                return Unknown(f"{module.name}.{name}")
            case ast.Import() | ast.ImportFrom():
                return self.resolve(imported_names(module, statement)[name])
            case ast.AugAssign(target=ast.Name() | ast.Attribute()):
                operands = (earlier(), self.value(statement.value))
                return operate(type(statement.op), *operands, self.give_up)
            case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value):
                for target in getattr(statement, "targets", None) or [statement.target]:  # type: ignore[union-attr]
                    if name in module.stores(target):
                        found = self._unpack(module, target, name, partial(self.value, value))
                        if found is not MISSING:
                            return found
        return self._changed(statement, name, earlier)

    def _changed(self, statement: ast.stmt, name: str, earlier: Later) -> Value:
        """A name that an unfollowed statement may have changed, or may have left as it was."""
        was, on_gpu = self.watch(earlier)
        lost = self.unfollowed(name, statement)
        if not isinstance(lost, Unknown):
            return lost
        # A table that is changed in place may have gained or lost a GPU.
        changed_table = isinstance(was, tuple | dict | Branch) and is_known(was) and bool(was)
        from_gpu = (was,) if on_gpu else ()
        return self.give_up(lost.code, (was, lost), changed_table or on_gpu, from_gpu)

    def _unpack(self, module: Module, target: ast.expr, name: str, whole: Later) -> Value:
        if isinstance(target, ast.Name | ast.Attribute):
            return whole()
        parts = target.elts if isinstance(target, ast.Tuple | ast.List) else []
        if not parts or any(isinstance(part, ast.Starred) for part in parts):
            return MISSING
        index = next(i for i, part in enumerate(parts) if name in module.stores(part))
        item = partial(subscript, index=index, give_up=self.give_up)
        return self._unpack(module, parts[index], name, lambda: lift(item, whole()))


def imported_names(module: Module, statement: ast.Import | ast.ImportFrom) -> dict[str, str]:
    """Each name that an import binds, with the qualified name of what it stands for."""
    if isinstance(statement, ast.ImportFrom):
        origin = _origin(module, statement)
        return {alias.asname or alias.name: f"{origin}.{alias.name}" for alias in statement.names}
    tops = ((alias, alias.name.partition(".")[0]) for alias in statement.names)
    return {alias.asname or top: alias.name if alias.asname else top for alias, top in tops}


def _origin(module: Module, statement: ast.ImportFrom) -> str:
    package = module.path.split("/")[: -statement.level] if statement.level else []
    return ".".join(filter(None, [*package, statement.module]))
