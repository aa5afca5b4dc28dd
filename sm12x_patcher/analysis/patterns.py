"""Matches patterns against code as syntax trees, so that layout and comments never matter."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sm12x_patcher.analysis.source import walk
from sm12x_patcher.patchsets.syntax import HOLE, is_ellipsis, parse_pattern

Captures = dict[str, ast.expr]


class Match(NamedTuple):
    node: ast.expr | ast.stmt
    captures: Captures


def match(pattern: str, node: ast.AST) -> Captures | None:
    """Return what the pattern's `$names` stand for, or None if the node is of another form."""
    captures: Captures = {}
    return captures if _same(parse_pattern(pattern), node, captures, any_owner=True) else None


def find_all(patterns: Sequence[str], roots: Iterable[ast.AST]) -> Iterator[Match]:
    """Yield each node below the roots that matches one of the patterns."""
    parsed = [(tree, _kinds_that_may_match(tree)) for tree in map(parse_pattern, patterns)]
    for root in roots:
        for node in walk(root):
            for pattern, kinds in parsed:
                if not isinstance(node, kinds):
                    continue
                captures: Captures = {}
                if _same(pattern, node, captures, any_owner=True):
                    yield Match(node, captures)
                    break


def _kinds_that_may_match(pattern: ast.AST) -> tuple[Any, ...]:
    """Return the kinds of node that are worth comparing with a pattern."""
    if isinstance(pattern, ast.Name | ast.Constant):
        return (ast.expr,)
    if isinstance(pattern, ast.Assign):
        return (ast.Assign, ast.AnnAssign)
    return (type(pattern),)


def token_of(pattern: str) -> str:
    """Return a word that any file with a match must hold."""
    return max(re.findall(r"(?<![$\w])\w+", pattern), key=len, default="")


def glob(pattern: str, text: str) -> bool:
    """Tell whether the text matches. Only `*` is special, since brackets are common in code."""
    if "*" not in pattern:
        return pattern == text
    return re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), text, re.S) is not None


def _same(pattern: Any, node: Any, captures: Captures, any_owner: bool = False) -> bool:
    """Match and fill in `captures`. With `any_owner`, `name` also matches `owner.name`."""
    match pattern, node:
        case ast.Name(id=name), ast.expr() if name.startswith(HOLE):
            name = name.removeprefix(HOLE)
            return name == "_" or _same_code(captures.setdefault(name, node), node)
        case ast.Name(), ast.Attribute() if any_owner:
            return bool(pattern.id == node.attr)
        case ast.Constant(value=str(text)), ast.Constant(value=str(found)):
            return glob(text, found)
        case ast.Constant(value=str(text)), ast.JoinedStr() if "*" in text:
            return glob(text, ast.unparse(node)) or glob(text, _text_of(node))
        case ast.Assign(targets=[target]), ast.AnnAssign():
            return _same([target, pattern.value], [node.target, node.value], captures)
        case ast.Call(), ast.Call():
            return _same_call(pattern, node, captures)
        case ast.Dict(), ast.Dict():
            items = list(zip(node.keys, node.values, strict=True))
            return _all_among(zip(pattern.keys, pattern.values, strict=True), items, captures)
        case ast.If(body=[body], orelse=[]), ast.If() if is_ellipsis(body):
            return _same(pattern.test, node.test, captures)
        case ast.Subscript(slice=ast.Tuple() as wanted), ast.Subscript(slice=ast.Tuple() as index):
            # Here `...` is Python's own.
            pairs = zip([pattern.value, *wanted.elts], [node.value, *index.elts], strict=False)
            return len(wanted.elts) == len(index.elts) and all(_same(*p, captures) for p in pairs)
        case ast.AST(), _:
            fields = (field for field in pattern._fields if field not in ("ctx", "kind"))
            return type(pattern) is type(node) and all(
                _same(getattr(pattern, field), getattr(node, field), captures) for field in fields
            )
        case (list() | tuple(), list() | tuple()):
            return _same_items(pattern, node, captures)
    return type(pattern) is type(node) and bool(pattern == node)


def _text_of(string: ast.JoinedStr) -> str:
    """Return what stands between the quotes of an f-string."""
    return "".join(
        str(part.value) if isinstance(part, ast.Constant) else ast.unparse(part)
        for part in string.values
    )


def _same_code(one: ast.expr, other: ast.expr) -> bool:
    """Tell whether two expressions are written alike, be they read or assigned to."""
    return one is other or ast.unparse(one) == ast.unparse(other)


def _same_items(wanted: Sequence[Any], items: Sequence[Any], captures: Captures) -> bool:
    """Match a list of arguments, operands or statements, in which `...` is any number of them."""
    gap = next((index for index, item in enumerate(wanted) if is_ellipsis(item)), None)
    if gap is None:
        return len(wanted) == len(items) and all(
            _same(*pair, captures) for pair in zip(wanted, items, strict=True)
        )
    if not _same_items(wanted[:gap], items[:gap], captures):
        return False
    for resume in range(gap, len(items) + 1):
        trial = dict(captures)
        if _same_items(wanted[gap + 1 :], items[resume:], trial):
            captures.update(trial)
            return True
    return False


def _same_call(pattern: ast.Call, node: ast.Call, captures: Captures) -> bool:
    allows_more = any(map(is_ellipsis, pattern.args))
    keywords = [(keyword.arg, keyword.value) for keyword in node.keywords]
    return (
        _same(pattern.func, node.func, captures, any_owner=True)
        and _same_items(pattern.args, node.args, captures)
        and (allows_more or len(pattern.keywords) == len(keywords))
        and _all_among(((k.arg, k.value) for k in pattern.keywords), keywords, captures)
    )


def _all_among(wanted: Iterable[Any], items: Sequence[Any], captures: Captures) -> bool:
    """Tell whether each wanted key and value is among the items, in any order."""
    for pair in wanted:
        found = next((item for item in items if _same(pair, item, dict(captures))), None)
        if found is None:
            return False
        _same(pair, found, captures)
    return True
