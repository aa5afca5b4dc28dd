"""Classes, functions and assigned names, found from indentation so that no parser is needed."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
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
    for number, _ in statement_ranges(lines):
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


def statement_ranges(lines: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield the lines, from 0, of each statement, without the comments and blank lines below."""
    start = stop = depth = 0
    quote, continued = "", False
    for number, line in enumerate(lines):
        scan = _scan(line, quote)
        if scan.defines:
            depth = 0  # A bracket left open does not swallow the rest of the file.
        if scan.has_code:
            if not (quote or depth or continued):
                if stop:
                    yield start, stop
                start = number
            stop = number + 1
        depth = max(0, depth - scan.closes) + scan.opens
        quote, continued = scan.quote, scan.continued
    if stop:
        yield start, stop


class _Scan(NamedTuple):
    """What one line does to the state of the text."""

    has_code: bool
    # Whether it starts a function or class.
    defines: bool
    # How many brackets of earlier lines it closes, and how many of its own it leaves open.
    closes: int
    opens: int
    # The quote of the string that it leaves open, and whether it ends with a backslash.
    quote: str
    continued: bool


@lru_cache(maxsize=1 << 15)
def _scan(line: str, quote: str) -> _Scan:
    """Read a line that starts in a string with this quote. Most lines are read many times."""
    has_code = bool(quote) or line.strip()[:1] not in ("", "#")
    defines = not quote and _DEFINITION.match(line) is not None
    closes, opens, continued = 0, 0, False
    for token in _TOKEN.findall(line):
        if token[0] == "\\":
            continued = token[1] in "\r\n"
        elif quote:
            quote = "" if token.startswith(quote) else quote
        elif token == "#":
            break
        elif token[0] in "\"'":
            quote = token
        elif token in "([{":
            opens += 1
        elif opens:
            opens -= 1
        else:
            closes += 1
    if len(quote) == 1 and not continued:
        quote = ""
    return _Scan(has_code, defines, closes, opens, quote, continued)
