"""Matches patterns against code as syntax trees, so that layout and comments never matter."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sm12x_patcher.patchsets.syntax import HOLE, parse_pattern

Captures = dict[str, ast.expr]


class Match(NamedTuple):
    node: ast.expr | ast.stmt
    captures: Captures


def match(pattern: str, node: ast.AST) -> Captures | None:
    captures: Captures = {}
    return captures if _same(parse_pattern(pattern), node, captures, loose=True) else None


def find_all(patterns: Sequence[str], roots: Iterable[ast.AST]) -> Iterator[Match]:
    parsed = [parse_pattern(pattern) for pattern in patterns]
    for root in roots:
        for node in ast.walk(root):
            if not isinstance(node, ast.expr | ast.stmt):
                continue
            for pattern in parsed:
                captures: Captures = {}
                if _same(pattern, node, captures, loose=True):
                    yield Match(node, captures)
                    break


def token_of(pattern: str) -> str:
    """A word that any file with a match must hold."""
    return max(re.findall(r"(?<![$\w])\w+", pattern), key=len, default="")


def glob(pattern: str, text: str) -> bool:
    """Only `*` is special, since brackets are common in code."""
    if "*" not in pattern:
        return pattern == text
    return re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), text, re.S) is not None


def _same(pattern: Any, node: Any, captures: Captures, loose: bool = False) -> bool:
    match pattern, node:
        case ast.Name(id=name), ast.expr() if name.startswith(HOLE):
            name = name.removeprefix(HOLE)
            return name == "_" or ast.dump(captures.setdefault(name, node)) == ast.dump(node)
        case ast.Name(), ast.Attribute() if loose:
            return bool(pattern.id == node.attr)
        case ast.Constant(value=str(text)), ast.Constant(value=str(found)):
            return glob(text, found)
        case ast.Constant(value=str(text)), ast.JoinedStr() if "*" in text:
            return glob(text, ast.unparse(node))
        case ast.Assign(targets=[target]), ast.AnnAssign():
            return _same([target, pattern.value], [node.target, node.value], captures)
        case ast.Call(), ast.Call():
            return _same_call(pattern, node, captures)
        case ast.Dict(), ast.Dict():
            items = list(zip(node.keys, node.values, strict=True))
            return _among(zip(pattern.keys, pattern.values, strict=True), items, captures)
        case ast.AST(), _:
            fields = (field for field in pattern._fields if field not in ("ctx", "kind"))
            return type(pattern) is type(node) and all(
                _same(getattr(pattern, field), getattr(node, field), captures) for field in fields
            )
        case (list() | tuple(), list() | tuple()):
            return len(pattern) == len(node) and all(
                _same(*pair, captures) for pair in zip(pattern, node, strict=True)
            )
    return type(pattern) is type(node) and bool(pattern == node)


def _same_call(pattern: ast.Call, node: ast.Call, captures: Captures) -> bool:
    last = pattern.args[-1] if pattern.args else None
    is_open = isinstance(last, ast.Constant) and last.value is Ellipsis
    wanted = pattern.args[:-1] if is_open else pattern.args
    keywords = [(keyword.arg, keyword.value) for keyword in node.keywords]
    return (
        _same(pattern.func, node.func, captures, loose=True)
        and _same(wanted, node.args[: len(wanted)] if is_open else node.args, captures)
        and (is_open or len(pattern.keywords) == len(keywords))
        and _among(((k.arg, k.value) for k in pattern.keywords), keywords, captures)
    )


def _among(wanted: Iterable[Any], items: Sequence[Any], captures: Captures) -> bool:
    for pair in wanted:
        found = next((item for item in items if _same(pair, item, dict(captures))), None)
        if found is None:
            return False
        _same(pair, found, captures)
    return True
