"""The gate evaluator: what code comes to on one GPU, worked out without running any of it.

It works backwards from the expression that it is asked about, so it reads only the
assignments, helpers and files that bear on the answer.
"""

import ast
import builtins
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from sm12x_patcher.analysis import flow
from sm12x_patcher.analysis.names import MAX_DEPTH, MISSING, Closure, Lazy, Names
from sm12x_patcher.analysis.operators import GiveUp, Native, attempt, member, operate, subscript
from sm12x_patcher.analysis.source import Function, Module, dotted
from sm12x_patcher.analysis.values import (
    TooComplex,
    Unknown,
    Value,
    both,
    code_of,
    if_else,
    is_known,
    lift,
    names_hardware,
    negate,
)

MAX_STEPS = 50_000
MAX_ITEMS = 5_000
MAX_SETTERS = 2
_CACHES = ("functools.cache", "functools.lru_cache")


class Frame(Names):
    def value(self, node: ast.expr) -> Value:
        if node not in self.memo:
            self._evaluate(node)
        result, on_gpu = self.memo[node]
        self.machine.gpu_reads += on_gpu
        return result

    def _evaluate(self, node: ast.expr) -> None:
        machine = self.machine
        is_plain = self.module is not None and machine.frames.get(self.module) is self
        common = machine.common if is_plain else {}
        if node in common:
            self.memo[node] = common[node], False
            return
        machine.steps += 1
        if machine.steps > MAX_STEPS:
            raise TooComplex
        compute = partial(self._compute, node)
        if substitute := machine.substitutes.get(node):
            compute = partial(substitute, self, compute)
        # A loop can feed a value back into itself.
        self.memo[node] = Unknown(f"earlier_{node.lineno}_{node.col_offset}"), False
        try:
            result, on_gpu = self.watch(compute)
        finally:
            del self.memo[node]
        self.memo[node] = result, on_gpu or substitute is not None
        if not self.memo[node][1]:
            common[node] = result

    def _compute(self, node: ast.expr) -> Value:
        give_up = partial(self._give_up_since, self.machine.gpu_reads)
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return self.lookup(node.id, node)
            case ast.Attribute():
                fetch = partial(self._attribute, node, give_up)
                return self.lookup(name, node, fetch) if (name := dotted(node)) else fetch()
            case ast.Tuple() | ast.List() | ast.Set():
                return self._items(node.elts, give_up)
            case ast.Dict() if all(isinstance(k, ast.Constant) for k in (*node.keys, *node.values)):
                return ast.literal_eval(node)
            case ast.BoolOp():
                return self._chain(node.values, isinstance(node.op, ast.And))
            case ast.UnaryOp(op=ast.Not()):
                return negate(self.value(node.operand))
            case ast.UnaryOp(op=ast.USub()):
                return operate(ast.Sub, 0, self.value(node.operand), give_up)
            case ast.BinOp():
                return operate(
                    type(node.op), self.value(node.left), self.value(node.right), give_up
                )
            case ast.Compare():
                result: Value = True
                sides = [self.value(side) for side in (node.left, *node.comparators)]
                for op, left, right in zip(node.ops, sides, sides[1:], strict=False):
                    result = both(result, operate(type(op), left, right, give_up))
                return result
            case ast.IfExp():
                then, otherwise = (partial(self.value, arm) for arm in (node.body, node.orelse))
                return if_else(self.value(node.test), then, otherwise)
            case ast.NamedExpr():
                return self.value(node.value)
            case ast.Subscript():
                item = partial(subscript, give_up=give_up)
                return lift(item, self.value(node.value), self.value(node.slice))
            case ast.Slice():
                bounds = tuple(b and self.value(b) for b in (node.lower, node.upper, node.step))
                return attempt(slice, bounds, f"slice{code_of(bounds)}", give_up)
            case ast.Lambda() if self.module is None:
                return Closure("probe", node, None)
            case ast.GeneratorExp(generators=[loop]) | ast.ListComp(generators=[loop]):
                return self._other(node) if loop.ifs else self._comprehension(node, loop)
            case ast.Call():
                return self._call_node(node, give_up)
        return self._other(node)

    def _give_up_since(self, reads: int, code: str, operands: tuple[Value, ...]) -> Value:
        numbers = any(isinstance(operand, int | float | tuple) for operand in operands)
        return self.give_up(code, operands, numbers and self.machine.gpu_reads > reads)

    def _other(self, node: ast.expr) -> Value:
        """Code of a kind that is not evaluated. It is suspect if any part reads the GPU."""
        parts = (p for p in ast.walk(node) if isinstance(p, ast.Name | ast.Attribute | ast.Call))
        return self.opaque(f"({ast.unparse(node)})", [p for p in parts if p is not node])

    def _comprehension(
        self, node: ast.GeneratorExp | ast.ListComp, loop: ast.comprehension
    ) -> Value:
        items = self.value(loop.iter)
        if not (self.module and isinstance(items, tuple) and isinstance(loop.target, ast.Name)):
            return self._other(node)
        names = (part for part in ast.walk(node.elt) if isinstance(part, ast.Name))
        outer = {name.id: Lazy(partial(self.value, name)) for name in names}
        anchor = self.anchor or (self.module.statement_of(node), False)
        scopes = (outer | {loop.target.id: item} for item in items)
        return tuple(Frame(self.machine, self.module, s, anchor).value(node.elt) for s in scopes)

    def _items(self, nodes: list[ast.expr], give_up: GiveUp) -> Value:
        items: list[Value] = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                items.append(self.value(node))
            elif isinstance(spread := self.value(node.value), tuple):
                items += spread
            else:
                return give_up(f"(*{code_of((*items, spread))},)", (*items, spread))
        if _count(items) > MAX_ITEMS:
            raise TooComplex
        return tuple(items)

    def _chain(self, nodes: list[ast.expr], is_and: bool) -> Value:
        first = self.value(nodes[0])
        if len(nodes) == 1:
            return first
        rest = partial(self._chain, nodes[1:], is_and)
        return (
            if_else(first, rest, lambda: first) if is_and else if_else(first, lambda: first, rest)
        )

    def _attribute(self, node: ast.Attribute, give_up: GiveUp) -> Value:
        owner = self.value(node.value)
        if self.module and owner in (Unknown("self"), Unknown("cls")):
            here = self.anchor[0] if self.anchor else node
            holders = (n for n in self.module.ancestors(here) if isinstance(n, ast.ClassDef))
            if holder := next(holders, None):
                return self._own_attribute(self.module, holder, owner, node.attr)
        return lift(partial(self._member, name=node.attr, give_up=give_up), owner)

    def _member(self, owner: Value, name: str, give_up: GiveUp) -> Value:
        code = f"{code_of(owner)}.{name}"
        if isinstance(owner, Unknown) and owner.imported:
            found = self.resolve(code)
            return (
                replace(found, suspect=True) if owner.suspect and found == Unknown(code) else found
            )
        if (found := member(owner, name)) is not None:
            return found
        if names_hardware(name):
            return self.give_up(code, suspect=True)
        # A plainly named field of some settings object is no test of the GPU.
        return give_up(code, (owner,)) if names_hardware(code) else self.give_up(code)

    def _own_attribute(
        self, module: Module, holder: ast.ClassDef, owner: Value, name: str
    ) -> Value:
        """Instance state can change later, so it counts only where it comes from the GPU."""
        frame = self.of(self.machine, module)
        code = f"{owner.code}.{name}"
        shared = partial(frame._after, module, holder.body, name, lambda: MISSING)
        found, on_gpu = self.watch(shared)
        if isinstance(found, Closure) and isinstance(found.node, Function):
            decorators = " ".join(map(ast.unparse, found.node.decorator_list))
            bound = replace(found, code=code, arguments=() if "static" in decorators else (owner,))
            return self._follow(bound, (), {}, code) if "property" in decorators else bound
        stored = f"self.{name}"
        methods = (m for m in holder.body if isinstance(m, Function))
        near = (m for m in methods if f".{name}" in module.source_of(m))
        setters = [m for m in near if any(module.sets(s, stored) for s in m.body)]
        values: tuple[Value, ...] = ()
        if setters and self.machine.depth <= MAX_DEPTH:
            self.machine.depth += 1
            found = MISSING
            if [m.name for m in setters] == ["__init__"]:
                start = partial(Unknown, code)
                found, on_gpu = self.watch(
                    partial(frame._after, module, setters[0].body, stored, start)
                )
                values = (found,)
            # What many methods set is a setting, and no flag for the GPU.
            elif len(setters) <= MAX_SETTERS:
                sources = [part for m in setters for part in flow.sources(module, m, stored)]
                # A choice among names is a setting too.
                flags = [s for s in sources if lift(_is_text, frame.value(s)) is not True]
                values, on_gpu = self.watch(lambda: tuple(map(frame.value, flags)))
            self.machine.depth -= 1
        if found is not MISSING and (on_gpu or (isinstance(found, tuple) and not setters)):
            return found
        return self.give_up(code, values, on_gpu or names_hardware(name), values if on_gpu else ())

    def _call_node(self, node: ast.Call, give_up: GiveUp) -> Value:
        function = self.value(node.func)
        arguments = self._items(node.args, give_up)
        keywords = {keyword.arg or "**": self.value(keyword.value) for keyword in node.keywords}
        if not isinstance(arguments, tuple) or "**" in keywords:
            operands = (function, arguments, *keywords.values())
            return give_up(f"{code_of(function)}(*{code_of(operands[1:])})", operands)
        asks = _asks_about_surroundings(node, function)
        return lift(lambda f: self._call(f, arguments, keywords, give_up, asks), function)

    def _call(
        self,
        function: Value,
        arguments: tuple[Value, ...],
        keywords: dict[str, Value],
        give_up: GiveUp,
        asks: bool,
    ) -> Value:
        name = code_of(function)
        code = _spell(name, arguments, keywords)
        operands = (function, *arguments, *keywords.values())
        if isinstance(function, Closure):
            return self._follow(function, arguments, keywords, code)
        if isinstance(function, Native) and not keywords:
            if function.symbolic:
                return function.function(*arguments)
            return lift(lambda *a: attempt(function.function, a, code, give_up), *arguments)
        if arguments and isinstance(first := arguments[0], Closure):
            if name.startswith(_CACHES):
                return first
            if name == "functools.partial":
                bound = (*first.keywords, *keywords.items())
                return replace(first, arguments=first.arguments + arguments[1:], keywords=bound)
        if name == "getattr" and len(arguments) > 1 and isinstance(arguments[1], str):
            return lift(partial(self._member, name=arguments[1], give_up=give_up), arguments[0])
        if self.machine.leads_to_probe(code):
            return Unknown(code, suspect=True, imported=True)
        if name.startswith(_CACHES):
            return Unknown(name, imported=True)
        if asks or any(isinstance(a, str) and names_hardware(a) for a in arguments):
            return self.give_up(code, suspect=True)
        return lift(lambda *a: give_up(_spell(name, a, keywords), (*operands, *a)), *arguments)

    def _follow(
        self, closure: Closure, arguments: tuple[Value, ...], keywords: dict[str, Value], code: str
    ) -> Value:
        bound = self._bind(
            closure, closure.arguments + arguments, dict(closure.keywords) | keywords
        )
        if bound is None or self.machine.depth > MAX_DEPTH:
            return self.give_up(code, suspect=True)
        frame = type(self)(self.machine, closure.module, bound)
        remember = partial(self.machine.remember, (closure.node, repr(bound)))
        if isinstance(closure.node, ast.Lambda):
            return remember(partial(frame.value, closure.node.body))
        self.machine.depth += 1
        try:
            result, on_gpu = self.watch(
                partial(remember, partial(flow.returned, frame, closure.node))
            )
        finally:
            self.machine.depth -= 1
        keep = on_gpu or is_known(result) or getattr(result, "imported", False)
        return result if keep else self.give_up(code, (result,))

    def _bind(
        self, closure: Closure, arguments: tuple[Value, ...], keywords: dict[str, Value]
    ) -> dict[str, Value] | None:
        signature = closure.node.args
        names = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
        only_keywords = [parameter.arg for parameter in signature.kwonlyargs]
        bound = dict(zip(names, arguments, strict=False)) | keywords
        if signature.vararg:
            bound[signature.vararg.arg] = arguments[len(names) :]
        elif len(arguments) > len(names):
            return None
        defaults = dict(zip(only_keywords, signature.kw_defaults, strict=True))
        defaults.update(zip(reversed(names), reversed(signature.defaults), strict=False))
        outside = (
            self.of(self.machine, closure.module) if closure.module else Frame(self.machine, None)
        )
        for name in (*names, *only_keywords):
            if name not in bound:
                if (default := defaults.get(name)) is None:
                    return None
                bound[name] = outside.value(default)
        return bound


def _asks_about_surroundings(call: ast.Call, function: Value) -> bool:
    """A call with nothing to go on can do nothing else."""
    if call.args or call.keywords:
        return False
    if not isinstance(call.func, ast.Attribute):
        return not hasattr(builtins, dotted(call.func) or "")
    of_a_module = getattr(function, "imported", False) and not hasattr(str, call.func.attr)
    return of_a_module or dotted(call.func.value) in ("self", "cls")


def _count(items: Iterable[Value]) -> int:
    return sum(1 + _count(item) if isinstance(item, tuple) else 1 for item in items)


def _is_text(value: Value) -> bool:
    return isinstance(value, str)


def _spell(name: str, arguments: tuple[Value, ...], keywords: dict[str, Value]) -> str:
    written = [*map(code_of, arguments), *(f"{k}={code_of(v)}" for k, v in keywords.items())]
    return f"{name}({', '.join(written)})"
