"""Goes from a position in a file's bytes to the syntax nodes there."""

import ast
import keyword
import re
from bisect import bisect_left
from collections.abc import Iterator

from sm12x_patcher.analysis.source import line_span

_NO_CODE = re.compile(
    rb"""\s*(?:
        \#
      | (?:from|import)\ (?!.*(?:\ as\ |;))
      | (?:(?!(?:%s)\b)[A-Za-z][\w-]*\ ){3}  # Three words of a sentence.
      | def\ [^=\n]*$
      | (?:(?!else)\w+:\ [^=(\n]*(?:=\ None)?|(\w+)=(?:self\.)?\1),?\r?$  # A parameter.
      | f?"[^"\n]*"\r?$  # A line of a message.
    )"""
    % "|".join(keyword.kwlist).encode(),
    re.VERBOSE | re.MULTILINE,
)


def code_lines(data: bytes, positions: list[int]) -> Iterator[int]:
    """Yield the number of each line that has one of the positions, and may test or set a value."""
    line, counted, previous = 1, 0, 0
    for position in sorted(positions):
        line += data.count(b"\n", counted, position)
        counted = position
        if line != previous and not _NO_CODE.match(data, data.rfind(b"\n", 0, position) + 1):
            yield line
        previous = line


def nodes_at(tree: ast.Module, line: int) -> list[ast.AST]:
    """Return all nodes that reach over a line, outer ones first."""
    found: list[ast.AST] = [tree]
    for holder in found:
        for field in holder._fields:
            value = getattr(holder, field, None)
            if isinstance(value, list):
                found += _items_at(value, line)
            elif isinstance(value, ast.AST) and value._fields and _reaches_over(value, line):
                found.append(value)
    return found


def _items_at(items: list[object], line: int) -> Iterator[ast.AST]:
    # A block or a table may have thousands of items. They are in the order of their lines.
    nodes = items if len(items) > 8 and isinstance(items[0], ast.stmt) else []
    start = bisect_left(nodes, line, key=lambda node: getattr(node, "end_lineno", 0))
    for item in items[start:]:
        if isinstance(item, ast.AST) and item._fields:
            if _reaches_over(item, line):
                yield item
            elif getattr(item, "lineno", 0) > line:
                return


def _reaches_over(node: ast.AST, line: int) -> bool:
    if isinstance(node, ast.expr):
        return node.lineno <= line <= (node.end_lineno or 0)
    first, last = line_span(node)
    return first <= line <= last
