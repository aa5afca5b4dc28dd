"""Classes, functions and assigned names, found from indentation so that no parser is needed."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_OPENER = re.compile(r"(?:async\s+)?(def|class)\s+(\w+)|(\w+)\s*(?::[^=]+)?=(?!=)")
_DEFINITION = re.compile(r"\s*(?:async\s+)?(?:def|class)\s")
_TOKEN = re.compile(r"""\"\"\"|'''|\\.|[#"'()\[\]{}]""", re.DOTALL)


class Span(NamedTuple):
    """Lines `start` to `end`, from 0, with decorators and trailing blank lines."""

    name: str
    start: int
    end: int

    def holds(self, start: int, end: int) -> bool:
        return self.start <= start and end <= self.end


def spans(lines: Sequence[str]) -> list[Span]:
    """Return each dotted scope, outer ones first. Assignments count only outside functions."""
    found: list[Span] = []
    opened: list[tuple[int, str, int]] = []  # indent, kind, position in `found`
    decorated: int | None = None
    for number in statement_starts(lines):
        code = lines[number].lstrip("\ufeff \t\f")
        indent = len(lines[number].lstrip("\ufeff")) - len(code)
        while opened and opened[-1][0] >= indent:
            position = opened.pop()[2]
            found[position] = found[position]._replace(end=number)
        start = number if decorated is None else decorated
        decorated = start if code.startswith("@") else None
        opener = _OPENER.match(code)
        if opener and (opener[1] or all(kind != "def" for _, kind, _ in opened)):
            outer = found[opened[-1][2]].name + "." if opened else ""
            opened.append((indent, opener[1] or "=", len(found)))
            found.append(Span(outer + (opener[2] or opener[3]), start, len(lines)))
    return found


def statement_starts(lines: Sequence[str]) -> Iterator[int]:
    """Yield the number, from 0, of each line at which a statement starts."""
    depth, quote, continued = 0, "", False
    for number, line in enumerate(lines):
        if not quote and _DEFINITION.match(line):
            depth = 0  # A bracket left open does not swallow the rest of the file.
        if not (quote or depth or continued) and line.strip()[:1] not in ("", "#"):
            yield number
        continued = False
        for token in _TOKEN.findall(line):
            if token[0] == "\\":
                continued = token[1] in "\r\n"
            elif quote:
                quote = "" if token.startswith(quote) else quote
            elif token == "#":
                break
            elif token[0] in "\"'":
                quote = token
            else:
                depth = max(0, depth + (1 if token in "([{" else -1))
        if len(quote) == 1 and not continued:
            quote = ""
