"""A file's bytes with splices, placed by the positions of its syntax tree."""

import ast
import re

from sm12x_patcher.analysis.source import Module, line_span
from sm12x_patcher.errors import Drift
from sm12x_patcher.text import Overlap, decode, encode, newline_of, splice, split_bom


class Buffer:
    def __init__(self, module: Module) -> None:
        self.module = module
        self._lines = module.lines
        self._data, self._starts = module.offsets
        self._splices: list[tuple[int, int, str]] = []
        self.newline = newline_of(module.text)
        first_block = re.search(r"(?m)^(?:def|class) .*:\r?\n([ \t]+)\S", module.text)
        self.indent_step = first_block[1] if first_block else "    "

    def _span(self, node: ast.expr | ast.stmt) -> tuple[int, int]:
        end = self._starts[line_span(node)[1] - 1] + (node.end_col_offset or 0)
        return self._starts[node.lineno - 1] + node.col_offset, end

    def _line_span(self, node: ast.stmt) -> tuple[int, int]:
        first, last = line_span(node)
        return self._starts[first - 1], self._starts[last]

    def text_of(self, node: ast.expr) -> str:
        return self._data[slice(*self._span(node))].decode()

    def lines_of(self, node: ast.stmt) -> str:
        return self._data[slice(*self._line_span(node))].decode()

    def indent_of(self, node: ast.stmt) -> str | None:
        """Return a statement's indentation, or None if it does not begin its line."""
        before = self._lines[node.lineno - 1][: node.col_offset].decode()
        return None if before.strip() else before

    def operand_indent(self, node: ast.expr) -> str | None:
        """Return the indentation of a line that is `and node` or `or node`, inside brackets."""
        before = self._lines[node.lineno - 1][: node.col_offset].decode()
        found = re.fullmatch(r"([ \t]+)(?:and|or) ", before)
        in_brackets = not self._lines[node.lineno - 2].rstrip().endswith(b"\\")
        return found[1] if found and in_brackets else None

    def replace(self, node: ast.expr, code: str) -> None:
        self._splices.append((*self._span(node), code))

    def replace_lines(self, node: ast.stmt, code: str) -> None:
        self._splices.append((*self._line_span(node), code))

    def insert_before(self, node: ast.stmt, code: str) -> None:
        """Insert lines above the statement's own comments, so that they stay with it."""
        line = line_span(node)[0] - 1
        comment = (self.indent_of(node) or "").encode() + b"#"
        while node.col_offset and line and self._lines[line - 1].startswith(comment):
            line -= 1
        self._splices.append((self._starts[line], self._starts[line], code))

    def insert_after(self, node: ast.stmt, code: str) -> None:
        end = self._line_span(node)[1]
        ended = self._data[:end].endswith(b"\n")
        self._splices.append((end, end, code if ended else self.newline + code))

    def comment(self, node: ast.expr, comment: str) -> None:
        """Add a comment to the node's last line or, if that line runs on, above its statement."""
        last = line_span(node)[1]
        line = self._lines[last - 1].rstrip(b"\r\n")
        statement = self.module.statement_of(node)
        strings = (n for n in ast.walk(statement) if isinstance(n, ast.Constant | ast.JoinedStr))
        if line.endswith(b"\\") or any(s.lineno <= last < line_span(s)[1] for s in strings):
            start = self._starts[statement.lineno - 1]
            first = self._lines[statement.lineno - 1].decode()
            indent = first[: len(first) - len(first.lstrip())]
            self._splices.append((start, start, indent + comment + self.newline))
        else:
            end = self._starts[last - 1] + len(line)
            self._splices.append((end, end, f"  {comment}"))

    def result(self) -> bytes:
        # Of two insertions at one place, the later one comes first.
        splices = [(start, end, code.encode()) for start, end, code in reversed(self._splices)]
        try:
            data = splice(self._data, splices)
        except Overlap:
            raise Drift("two parts of the edit overlap", [(self.module.path, 1)]) from None
        bom, _ = split_bom(decode(self.module.data))
        return encode(bom) + data
