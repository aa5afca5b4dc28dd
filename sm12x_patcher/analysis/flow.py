"""Control flow inside one function: what reaches a statement, and what leaves a block."""

import ast
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from types import UnionType
from typing import Protocol

from sm12x_patcher.analysis.source import Function, Module
from sm12x_patcher.analysis.values import Value, both, if_else, is_known, negate, suspects

Later = Callable[[], Value]
Loop = ast.For | ast.AsyncFor | ast.While
_EXITS = ast.Return | ast.Raise | ast.Continue | ast.Break


class Reader(Protocol):
    """Gives the flow the meaning of single expressions and statements."""

    def value(self, node: ast.expr) -> Value: ...
    def assigned(self, statement: ast.stmt, name: str, earlier: Later) -> Value: ...
    def unfollowed(self, kind: str, node: ast.AST, *more: ast.AST) -> Value: ...
    def watch(self, compute: Later) -> tuple[Value, bool]: ...


def conditions(module: Module, node: ast.AST) -> Iterator[tuple[ast.expr, bool]]:
    """The tests around `node` in its function, innermost first, with the outcome that leads in."""
    for outer in module.ancestors(node):
        if isinstance(outer, Function | ast.Lambda):
            return
        if isinstance(outer, ast.If | ast.IfExp | ast.While) and node is not outer.test:
            body = outer.body if isinstance(outer.body, list) else [outer.body]
            yield outer.test, node in body
        elif isinstance(outer, ast.BoolOp) and isinstance(node, ast.expr):
            for test in outer.values[: outer.values.index(node)]:
                yield test, isinstance(outer.op, ast.And)
        elif node not in (loops := getattr(outer, "generators", ())):
            yield from ((test, True) for loop in loops for test in loop.ifs)
        node = outer


def follows_a_clause(module: Module, node: ast.AST) -> bool:
    """Whether a statement runs only after, and because of, the earlier clauses around it."""
    holder = module.parent(node)
    if isinstance(holder, ast.Try | ast.TryStar | Loop):
        return isinstance(node, ast.stmt) and node not in holder.body
    return isinstance(holder, ast.match_case | ast.ExceptHandler)


def reached(reader: Reader, module: Module, node: ast.AST, every_exit: bool = False) -> Value:
    """The condition under which `node` runs, once its function does."""
    inside = [node]
    for outer in module.ancestors(node):
        if isinstance(outer, Function | ast.Module):
            break
        inside.append(outer)
    result: Value = True
    for test, outcome in conditions(module, node):
        result = both(result, reader.value(test) if outcome else negate(reader.value(test)))
    for part in inside:
        holder = module.parent(part)
        if follows_a_clause(module, part):
            result = both(result, reader.unfollowed("entered", module.statement_of(holder)))
        elif isinstance(holder, ast.For) and part in holder.body:
            items, on_gpu = reader.watch(partial(reader.value, holder.iter))
            result = both(result, items) if on_gpu else result
        if isinstance(part, ast.stmt) and result is not False:
            block = module.block_of(part)
            for earlier in block[: block.index(part)]:
                leaves, on_gpu = reader.watch(partial(_leaves, reader, earlier))
                # An exit that cannot depend on the GPU says nothing about a gate.
                if every_exit or on_gpu or is_known(leaves) or suspects(leaves):
                    result = both(result, negate(leaves))
    return result


def _leaves(reader: Reader, statement: ast.stmt) -> Value:
    if isinstance(statement, ast.Assert):
        return negate(reader.value(statement.test))
    return _run(reader, [statement], lambda _: True, lambda: False)


def returned(reader: Reader, function: Function) -> Value:
    def outcome(last: ast.stmt) -> Value:
        if isinstance(last, ast.Return):
            return last.value and reader.value(last.value)
        return reader.unfollowed("raised", ast.Pass())

    return _run(reader, function.body, outcome, lambda: None)


def _run(
    reader: Reader, block: Sequence[ast.stmt], outcome: Callable[[ast.stmt], Value], end: Later
) -> Value:
    index = next((i for i, statement in enumerate(block) if _may_leave(statement)), None)
    if index is None:
        return end()
    statement = block[index]
    if isinstance(statement, _EXITS):
        return outcome(statement)
    rest = _once(partial(_run, reader, block[index + 1 :], outcome, end))
    if arms := _arms(reader, statement):
        test, then, otherwise = arms
        return if_else(
            test,
            partial(_run, reader, then, outcome, rest),
            partial(_run, reader, otherwise, outcome, rest),
        )
    left = partial(reader.unfollowed, "left", statement)
    return if_else(left(), left, rest)


def _once(compute: Later) -> Later:
    """`functools.cache` takes longer to set up than most of these take to compute."""
    results: list[Value] = []

    def result() -> Value:
        if not results:
            results.append(compute())
        return results[0]

    return result


@lru_cache(maxsize=1 << 14)
def _may_leave(node: ast.AST, exits: UnionType | type = _EXITS) -> bool:
    if isinstance(node, Function | ast.ClassDef | ast.expr):
        return False
    if isinstance(node, Loop):
        exits = ast.Return | ast.Raise
    children = ast.iter_child_nodes(node)
    return isinstance(node, exits) or any(_may_leave(c, exits) for c in children)


def _arms(
    reader: Reader, statement: ast.stmt
) -> tuple[Value, list[ast.stmt], list[ast.stmt]] | None:
    """A compound statement as a choice between two blocks."""
    match statement:
        case ast.If():
            return reader.value(statement.test), statement.body, statement.orelse
        case ast.With():
            return True, statement.body, []
        case ast.Try(handlers=[handler], finalbody=[]):
            fails = reader.unfollowed("fails", *statement.body)
            return fails, handler.body, statement.body + statement.orelse
    return None


def header_of(statement: ast.stmt) -> list[ast.AST]:
    """The parts of a compound statement that can bind a name before its block runs."""
    return [getattr(statement, "test", ast.Pass()), *getattr(statement, "items", ())]


def value_after(
    reader: Reader, module: Module, block: Sequence[ast.stmt], name: str, start: Later
) -> Value:
    """What `name` holds once `block` has run to its end."""
    index = next((i for i in reversed(range(len(block))) if module.sets(block[i], name)), None)
    if index is None:
        return start()
    statement = block[index]
    earlier = _once(partial(value_after, reader, module, block[:index], name, start))
    arms = _arms(reader, statement)
    if arms is None or any(name in module.stores(part) for part in header_of(statement)):
        return reader.assigned(statement, name, earlier)
    test, then, otherwise = arms
    if isinstance(statement, ast.Try) and any(_imports(module, s, name) for s in otherwise):
        test = False
    for arm, outcome in ((then, False), (otherwise, True)):
        if arm and isinstance(arm[-1], _EXITS):
            test = outcome
    return if_else(
        test,
        partial(value_after, reader, module, then, name, earlier),
        partial(value_after, reader, module, otherwise, name, earlier),
    )


def sources(module: Module, holder: ast.AST, name: str) -> Iterator[ast.expr]:
    """What is assigned to `name` anywhere in `holder` and, for a flag, the tests that set it."""
    for node in ast.walk(holder):
        is_assignment = isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.NamedExpr)
        if (
            is_assignment
            and name in module.stores(node)
            and (value := getattr(node, "value", None))
        ):
            yield value
            if isinstance(getattr(value, "value", None), bool):
                yield from (test for test, _ in conditions(module, node))


def _imports(module: Module, statement: ast.stmt, name: str) -> bool:
    return isinstance(statement, ast.Import | ast.ImportFrom) and name in module.stores(statement)
