"""Judges a carried change with `ast` and pyflakes. It shares no code with what it judges."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

from pyflakes import checker, messages

Function = ast.FunctionDef | ast.AsyncFunctionDef
_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")


class Statement(NamedTuple):
    # Only the header, if it has a block.
    text: str
    guards: tuple[tuple[str, str], ...]


Body = list[Statement]


@lru_cache(maxsize=16)
def parse(data: bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(data)


@lru_cache(maxsize=16)
def functions(data: bytes) -> dict[str, Function]:
    """Return the functions and methods whose dotted name the file has once."""

    def below(node: ast.AST, prefix: str) -> Iterator[tuple[str, Function]]:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, Function):
                yield prefix + child.name, child
            elif isinstance(child, ast.ClassDef):
                yield from below(child, f"{prefix}{child.name}.")
            elif not isinstance(child, ast.expr):
                yield from below(child, prefix)

    found = list(below(parse(data), ""))
    counts = Counter(name for name, _ in found)
    return {name: node for name, node in found if counts[name] == 1}


def lines_of(function: Function) -> slice:
    return slice((function.decorator_list or [function])[0].lineno - 1, function.end_lineno)


def flatten(node: ast.AST, guards: tuple[tuple[str, str], ...] = ()) -> Body:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return []
    blocks = [field for field in _BLOCKS if hasattr(node, field)]
    header = type(node)(**{**vars(node), **{field: [] for field in blocks}})
    text = ast.unparse(header).strip()
    # A bare `continue` or `return` is told from the next one by its guard.
    body = [Statement(f"{text} # {guards[-1][0]}" if text.isalpha() else text, guards)]
    for field in blocks:
        for child in getattr(node, field):
            body += flatten(child, (*guards, (body[0].text, field)))
    return body


def rest_of(data: bytes, name: str) -> list[bytes]:
    """Return the file's lines without one function, the module's imports and blank lines."""
    lines = data.splitlines()
    spans = [lines_of(function)] if (function := functions(data).get(name)) else []
    for node in parse(data).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            spans.append(slice(node.lineno - 1, node.end_lineno))
    for span in spans:
        lines[span] = [b""] * len(lines[span])
    return [line for line in lines if line.strip()]


def undefined(data: bytes, read: Callable[[str], bytes | None]) -> set[str]:
    """Return the names that nothing binds, and those imported from a module that lacks them."""
    names = set(_unbound(data))
    for node in parse(data).body:
        if isinstance(node, ast.ImportFrom) and node.module and not node.level:
            path = node.module.replace(".", "/")
            if read(path.partition("/")[0] + "/__init__.py") is not None:
                module = read(f"{path}.py") or read(f"{path}/__init__.py") or b""
                names |= {
                    alias.name
                    for alias in node.names
                    if not re.search(rf"\b{re.escape(alias.name)}\b|import \*".encode(), module)
                    and read(f"{path}/{alias.name}.py") is None
                    and read(f"{path}/{alias.name}/__init__.py") is None
                }
    return names


def same_edit(base: Body, ours: Body, theirs: Body, result: Body) -> bool:
    """Tell whether the same tokens came and went, at the same places and under the same guards.

    The landmarks are the statements that all four bodies have once, in one order.
    """
    if (rewordings := _rewordings(base, ours)) and rewordings == _rewordings(theirs, result):
        return True
    bodies = (base, ours, theirs, result)
    counts = [_texts(body) for body in bodies]
    marks = [s.text for s in base if all(count[s.text] == 1 for count in counts)]
    for body in bodies[1:]:
        order = [statement.text for statement in body]
        blocks = SequenceMatcher(None, marks, order, autojunk=False).get_matching_blocks()
        marks = [mark for start, _, size in blocks for mark in marks[start : start + size]]

    def deltas(split: Callable[[str], list[str]]) -> list[Counter[object]]:
        a, b, c, d = (_addressed(body, marks, split) for body in bodies)
        return [a - b, b - a, c - d, d - c]

    by_token, by_statement = deltas(_tokens), deltas(lambda text: [text])
    # Where the release has a part of the change, the rest of it must make it whole.
    rest = any(gone <= went and new <= came for went, came, gone, new in (by_token, by_statement))
    return by_token[:2] == by_token[2:] or (rest and has_change(base, ours, result))


def has_subject(base: Body, ours: Body, theirs: Body) -> bool:
    """Tell whether each statement that the change removes or rewords is there in some form."""
    heads = {_head(statement.text) for statement in theirs}
    return all(_head(text) in heads for text in _texts(base) - _texts(ours))


def has_change(base: Body, ours: Body, theirs: Body) -> bool:
    """Tell whether what the change removes is gone, and what it adds is there in some form."""
    old, new, found = _texts(base), _texts(ours), _texts(theirs)
    if any(found[text] > new[text] for text in old - new):
        return False
    reworded = Counter(token for text in old - new for token in _tokens(text))
    later = [_tokens(text) for text in found - old]
    return all(
        found[text] >= new[text]
        or any(s[0] == own[0] and Counter(own) - reworded <= Counter(s) for s in later)
        for text in new - old
        if (own := _tokens(text))
    )


@lru_cache(maxsize=16)
def _unbound(data: bytes) -> list[str]:
    found = checker.Checker(parse(data)).messages
    return [m.message_args[0] for m in found if isinstance(m, messages.UndefinedName)]


def _addressed(body: Body, marks: list[str], split: Callable[[str], list[str]]) -> Counter[object]:
    tokens: Counter[object] = Counter()
    above = ""
    for text, guards in body:
        if text in marks:
            above = text
            tokens[text, "depth"] = len(guards)
        address = above, tuple(guard for guard in guards if guard[0] in marks)
        tokens.update((address, token) for token in split(text))
    return tokens


def _rewordings(before: Body, after: Body) -> list[object]:
    """Where only the wording changed, of statements that their heads identify: how it did."""
    heads = Counter(_head(statement.text) for statement in before)
    pairs = [(a.text, b.text) for a, b in zip(before, after, strict=False) if a.text != b.text]
    if len(before) != len(after) or any(heads[_head(old)] > 1 for old, _ in pairs):
        return []
    counts = ((old, Counter(_tokens(old)), Counter(_tokens(new))) for old, new in pairs)
    return [(_head(text), old - new, new - old) for text, old, new in counts]


def _head(text: str) -> str:
    """Return what a statement assigns, calls or tests first."""
    return re.split(r"[(=]| and | or ", text)[0]


def _texts(body: Body) -> Counter[str]:
    return Counter(statement.text for statement in body)


def _tokens(text: str) -> list[str]:
    return re.findall(r"\w+|[^\w\s(),'\"]", text)
