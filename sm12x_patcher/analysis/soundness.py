"""The last check on new Python text: it compiles, and no name has become undefined."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping

from sm12x_patcher.errors import Drift
from sm12x_patcher.text import decode, parse_python
from sm12x_patcher.trees.tree import Tree

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_UNREADABLE = (SyntaxError, ValueError, RecursionError, MemoryError)


def why_invalid(path: str, before: bytes | None, after: bytes | None) -> str | None:
    """Why the new text is refused, or None. Faults that the old text had are not counted."""
    if after is None or before == after or not path.endswith(".py"):
        return None
    try:
        new = _undefined(path, after, before or b"")
    except _UNREADABLE as error:
        if _baseline(path, before, after) is None:
            return None
        line = getattr(error, "lineno", None) or 1
        return f"{path} would no longer parse: {getattr(error, 'msg', error)} at line {line}"
    if new and (names := sorted(new - (_baseline(path, before, after) or Counter()))):
        return f"{path} would use {', '.join(map(repr, names))} undefined"
    return None


def _baseline(path: str, before: bytes | None, after: bytes) -> Counter[str] | None:
    try:
        return _undefined(path, before or b"", after, _lost(before or b"", after))
    except _UNREADABLE:
        return None


def _undefined(path: str, data: bytes, other: bytes, lost: set[str] | None = None) -> Counter[str]:
    """The undefined names in the parts of `data` that can differ in meaning from `other`."""
    from pyflakes import checker, messages

    with warnings.catch_warnings(action="ignore"):
        module = ast.parse(data, path)
        watched = {"global", *(_lost(other, data) if lost is None else lost)}
        mentions = re.compile(rf"\b(?:{'|'.join(watched)})\b".encode())
        lines = data.splitlines(keepends=True)
        for node in _outside_functions(module):
            if isinstance(node, _FUNCTIONS):
                # pyflakes takes several times longer than the parser, so it gets only these.
                text = b"".join(lines[node.lineno - 1 : node.end_lineno])
                if _ends_alike(text, other, node.col_offset) and not mentions.search(text):
                    node.body = [ast.copy_location(ast.Pass(), node.body[0])]
        compile(module, path, "exec", dont_inherit=True)
    kinds = (messages.UndefinedName, messages.UndefinedLocal, messages.UndefinedExport)
    found = checker.Checker(module, path).messages
    return Counter(message.message_args[0] for message in found if isinstance(message, kinds))


def _ends_alike(function: bytes, other: bytes, indent: int) -> bool:
    """Whether `other` holds this function, with no more lines in its body."""
    start = other.find(function)
    more = re.compile(rb"(?:[ \t\r]*(?:#.*)?\n)*+[ \t]{%d}" % (indent + 1))
    return start >= 0 and not more.match(other, start + len(function))


def _lost(before: bytes, after: bytes) -> set[str]:
    """The words on removed lines outside functions: the names that may have lost their binding."""
    old = before.splitlines()
    gone = Counter(old) - Counter(after.splitlines())
    if not gone:
        return set()
    try:
        module = parse_python(before)
    except _UNREADABLE:
        return set()
    for node in _outside_functions(module):
        if isinstance(node, _FUNCTIONS):
            end = node.end_lineno or node.lineno
            if not any(line.lstrip().startswith(b"global ") for line in old[node.lineno : end]):
                old[node.lineno : end] = [b""] * (end - node.lineno)
    return set(re.findall(r"\w+", decode(b" ".join(line for line in old if line in gone))))


def _outside_functions(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield child
            if not isinstance(child, _FUNCTIONS):
                yield from _outside_functions(child)


def check_changes(changes: Mapping[str, bytes | None], tree: Tree) -> None:
    """Raise `Drift` if the new contents are unsound. Every fix's changes pass through here."""
    deleted = [tree.read(path) for path, data in changes.items() if data is None]
    for path, data in changes.items():
        before = tree.read(path)
        # A new file may be a renamed one, which is judged against its old self.
        originals = [None, *deleted] if before is None else [before]
        reasons = [why_invalid(path, original, data) for original in originals]
        if all(reasons):
            raise Drift("the result is refused", subject=reasons[0] or "", places=[(path, 1)])
