"""Modules whose functions are parsed only when something looks inside them.

Parsing is most of a scan's cost, and few of a file's functions have anything to do with a gate.
"""

import ast
import re
from typing import Any

from sm12x_patcher.analysis.source import Module, Project, line_of, line_span
from sm12x_patcher.errors import Unparsable

# A `def` and the lines below it that are deeper, blank, comments or the end of its signature.
_FUNCTION = re.compile(rb"\n( *)def (\w+)\(.*(?:\n(?:[ \t]*(?:#.*)?\r?\n)*+\1[ \t)].*)+")


class FunctionDef(ast.FunctionDef):
    """Has its base's name, since that is what `ast` visits by."""

    path: str
    source: bytes

    def __getattr__(self, field: str) -> Any:
        if field not in ("args", "body"):
            raise AttributeError(field)
        above = b"\n" * (self.lineno - 2) + (b"if 1:" if self.col_offset else b"")
        whole: Any = Module(self.path, above + self.source).tree.body[0]
        whole = whole.body[0] if self.col_offset else whole
        vars(self).update(vars(whole), decorator_list=self.decorator_list)
        return getattr(self, field)


class Outline(Module):
    """Learns the way to one line at a time, where its base learns a whole function."""

    def __init__(self, path: str, data: bytes) -> None:
        super().__init__(path, data)
        self._children: dict[ast.AST, list[tuple[int, int, ast.AST]]] = {}

    def nodes_at(self, line: int) -> list[ast.AST]:
        """All nodes that reach over a line, outer ones first."""
        found: list[ast.AST] = [self.tree]
        for holder in found:
            if holder not in self._children:
                children = [c for c in ast.iter_child_nodes(holder) if c._fields]
                self._parents.update(dict.fromkeys(children, holder))
                self._children[holder] = [(*_span(child), child) for child in children]
            found += [
                child for first, last, child in self._children[holder] if first <= line <= last
            ]
        return found

    def parent(self, node: ast.AST) -> ast.AST:
        if node not in self._parents:
            self.nodes_at(line_of(node))
        return self._parents.get(node) or super().parent(node)


def _span(node: Any) -> tuple[int, int]:
    if isinstance(node, ast.expr):
        return node.lineno, node.end_lineno or node.lineno
    return line_span(node)


def outline(path: str, data: bytes) -> Outline:
    sources: list[bytes] = []

    def hollow(function: re.Match[bytes]) -> bytes:
        source = function[0]
        if source.count(b'"""') % 2 or source.count(b"'''") % 2:
            return source
        sources.append(source)
        lines = b"\n" * (source.count(b"\n") - 1)
        return b"\n%sdef %s(%s):%d" % (function[1], function[2], lines, len(sources) - 1)

    hollowed = _FUNCTION.sub(hollow, data)
    try:
        module = Outline(path, hollowed)
    except Unparsable:
        return Outline(path, data)
    stubs = {
        number: node
        for _, node in module.definitions
        if isinstance(node, ast.FunctionDef) and isinstance(number := _number(node), int)
    }
    if len(stubs) != len(sources):
        # What looked like a function stood in a string, or somewhere else out of sight.
        return Outline(path, data)
    for number, stub in stubs.items():
        del stub.args, stub.body
        stub.__class__ = FunctionDef
        vars(stub).update(path=path, source=sources[number])
    module.data, module.text = data, data.decode("utf-8-sig", "replace")
    return module


def _number(function: ast.FunctionDef) -> object:
    first = function.body[0]
    return getattr(first.value, "value", None) if isinstance(first, ast.Expr) else None


class Outlines(Project):
    def _parsed(self, path: str, data: bytes) -> Module:
        return outline(path, data)
