"""What an expression can come to on one GPU.

A value is an ordinary Python constant, an `Unknown`, or a `Branch` between two values on an
unknown condition. Branches are kept as an ordered decision diagram, so two conditions that
mean the same compare equal however they were spelled.
"""

import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

Value = Any

MAX_BRANCHES = 2000
_MAX_CODE = 400
_HARDWARE = re.compile(
    r"(?<![a-z])(sm(_?\d+[a-z]?)?|smem|arch|archs|cc|gpu|rtx|uma|gb\d+|major|minor)(?![a-z])"
    r"|capabilit|spark|blackwell|geforce|tegra|integrated|platform|shared_mem|device_(name|prop)"
)


class TooComplex(Exception):
    """The code is past what the evaluator follows."""


@dataclass(frozen=True)
class Unknown:
    """Something only known at run time, as code with the local variables written out."""

    code: str
    # It may depend on the GPU in a way that we could not follow.
    suspect: bool = field(default=False, compare=False)
    # The code is the qualified name of something imported.
    imported: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class Branch:
    on: Unknown
    then: Value
    otherwise: Value
    size: int = field(compare=False)


class Capability(NamedTuple):
    major: int
    minor: int

    def to_int(self) -> int:
        return self.major * 10 + self.minor


def unknown(code: str, suspect: bool = False) -> Unknown:
    return Unknown(code if len(code) <= _MAX_CODE else f"long_{checksum(code)}", suspect)


def checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"


@lru_cache(maxsize=1 << 12)
def names_hardware(code: str) -> bool:
    return _HARDWARE.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", code).lower()) is not None


def code_of(value: Value) -> str:
    if isinstance(value, Branch):
        return f"({code_of(value.then)} if {value.on.code} else {code_of(value.otherwise)})"
    if isinstance(value, tuple):
        return f"({''.join(code_of(item) + ', ' for item in value)})"
    return str(value.code) if hasattr(value, "code") else repr(value)


def unknowns(value: Value) -> Iterator[Unknown]:
    if isinstance(value, Unknown):
        yield value
    elif isinstance(value, Branch):
        yield from unknowns((value.on, value.then, value.otherwise))
    elif isinstance(value, tuple):
        for item in value:
            yield from unknowns(item)


def is_known(value: Value) -> bool:
    return next(unknowns(value), None) is None


def suspects(value: Value) -> list[str]:
    return sorted({part.code for part in unknowns(value) if part.suspect})


def _size(value: Value) -> int:
    return value.size if isinstance(value, Branch) else 0


def _first_condition(values: tuple[Value, ...]) -> Unknown | None:
    first = None
    for value in values:
        if isinstance(value, Branch):
            on = value.on
            if first is None or on.code < first.code or (on.suspect and on.code == first.code):
                first = on
    return first


def _sides(on: Unknown, values: tuple[Value, ...]) -> tuple[list[Value], list[Value]]:
    """The values where `on` holds, and then where it does not."""
    then, otherwise = list(values), list(values)
    for index, value in enumerate(values):
        if isinstance(value, Branch) and value.on.code == on.code:
            then[index], otherwise[index] = value.then, value.otherwise
    return then, otherwise


def lift(function: Callable[..., Value], *values: Value) -> Value:
    """Applies a function of plain values along every branch of its arguments."""
    on = _first_condition(values)
    if on is None:
        return function(*values)
    one, other = _sides(on, values)
    return _select(Branch(on, True, False, 1), lift(function, *one), lift(function, *other))


def _select(condition: Value, then: Value, otherwise: Value) -> Value:
    if not isinstance(condition, Branch):
        return then if condition else otherwise
    values = (condition, then, otherwise)
    on = _first_condition(values) or condition.on
    one, other = _sides(on, values)
    then, otherwise = _select(*one), _select(*other)
    if then == otherwise:
        return otherwise if suspects(otherwise) else then
    size = 1 + _size(then) + _size(otherwise)
    if size > MAX_BRANCHES:
        raise TooComplex
    return Branch(on, then, otherwise, size)


def truth(value: Value) -> Value:
    """True, False, or branches that end in them."""
    if isinstance(value, Branch):
        return value if _is_truth(value) else lift(truth, value)
    return Branch(value, True, False, 1) if isinstance(value, Unknown) else bool(value)


def _is_truth(value: Value) -> bool:
    if isinstance(value, Branch):
        return _is_truth(value.then) and _is_truth(value.otherwise)
    return isinstance(value, bool)


def if_else(condition: Value, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
    """Like Python's own `if`, it never looks at a side that cannot be taken."""
    condition = truth(condition)
    if isinstance(condition, Branch):
        return _select(condition, then(), otherwise())
    return then() if condition else otherwise()


def negate(value: Value) -> Value:
    return _select(truth(value), False, True)


def both(one: Value, other: Value) -> Value:
    return _select(truth(one), truth(other), False)


def either(one: Value, other: Value) -> Value:
    return _select(truth(one), True, truth(other))
