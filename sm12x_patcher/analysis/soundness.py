"""The last check on new Python text: it compiles, and has no new undefined name or import cycle."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping

from sm12x_patcher.analysis.import_cycles import new_cycle
from sm12x_patcher.errors import Drift
from sm12x_patcher.text import decode, parse_python
from sm12x_patcher.trees.tree import Overlay, Tree

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
# An import, with its indentation and its module.
_IMPORT_LINE = re.compile(
    rb"\n(?:\xef\xbb\xbf)?[ \t]*(?:from \S+ )?import (?:\([^)]*|(?:\\\r?\n|.)*)"
)
_UNREADABLE = (SyntaxError, ValueError, RecursionError, MemoryError)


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
    after = Overlay(tree, changes)
    for path in changes:
        if _may_gain_imports(path, tree, after) and (cycle := new_cycle(path, tree, after)):
            subject = f"a new import would make the cycle {' -> '.join(cycle)}"
            raise Drift("the result is refused", subject=subject, places=[(path, 1)])


def _may_gain_imports(path: str, before: Tree, after: Tree) -> bool:
    old, new = before.read(path), after.read(path)
    # A cycle through a new file also passes through the old file that now imports it.
    if old is None or new is None or not path.endswith(".py"):
        return False
    return _IMPORT_LINE.findall(b"\n" + old) != _IMPORT_LINE.findall(b"\n" + new)


def why_invalid(path: str, before: bytes | None, after: bytes | None) -> str | None:
    """Return why the new text is refused, or None. Faults that the old text had do not count."""
    if after is None or before == after or not path.endswith(".py"):
        return None
    before = before or b""
    unbound = _maybe_unbound(before, after)
    try:
        new = _undefined_names(path, after, before, unbound)
    except _UNREADABLE as error:
        if _undefined_before(path, before, after, unbound) is None:
            return None
        line = getattr(error, "lineno", None) or 1
        return f"{path} would no longer parse: {getattr(error, 'msg', error)} at line {line}"
    if not new:
        return None
    old = _undefined_before(path, before, after, unbound) or Counter()
    names = sorted(new - old)
    return f"{path} would use {', '.join(map(repr, names))} undefined" if names else None


def _undefined_before(
    path: str, before: bytes, after: bytes, unbound: set[str]
) -> Counter[str] | None:
    """Return the old text's undefined names, or None if it does not compile."""
    try:
        return _undefined_names(path, before, after, unbound)
    except _UNREADABLE:
        return None


def _undefined_names(path: str, data: bytes, other: bytes, unbound: set[str]) -> Counter[str]:
    """Count the undefined names in the parts of `data` that can differ in meaning from `other`."""
    from pyflakes import checker, messages

    with warnings.catch_warnings(action="ignore"):
        module = ast.parse(data, path)
        affected = re.compile(rf"\b(?:{'|'.join({'global', *unbound})})\b".encode())
        lines = data.splitlines(keepends=True)
        for node in _outside_functions(module):
            if isinstance(node, _FUNCTIONS):
                # pyflakes is several times slower than the parser, so unchanged bodies are cut.
                text = b"".join(lines[node.lineno - 1 : node.end_lineno])
                if _has_function(other, text, node.col_offset) and not affected.search(text):
                    node.body = [ast.copy_location(ast.Pass(), node.body[0])]
        compile(module, path, "exec", dont_inherit=True)
    kinds = (messages.UndefinedName, messages.UndefinedLocal, messages.UndefinedExport)
    found = checker.Checker(module, path).messages
    return Counter(message.message_args[0] for message in found if isinstance(message, kinds))


def _has_function(data: bytes, function: bytes, indent: int) -> bool:
    """Tell whether a file holds this very function, with no more lines in its body."""
    start = data.find(function)
    more = re.compile(rb"(?:[ \t\r]*(?:#.*)?\n)*+[ \t]{%d}" % (indent + 1))
    return start >= 0 and not more.match(data, start + len(function))


def _maybe_unbound(before: bytes, after: bytes) -> set[str]:
    """Return the words on the lines that were removed outside functions."""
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
    """Yield the statements below a node, but none of those in a function's body."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield child
            if not isinstance(child, _FUNCTIONS):
                yield from _outside_functions(child)
