"""What `doctor` reports, and the table of known mistakes behind it."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec

# Only a problem makes the exit code 1.
Severity = Literal["problem", "warning", "not-checked", "info"]


class Finding(msgspec.Struct, frozen=True):
    id: str
    severity: Severity
    message: str
    advice: str


class KnownError(msgspec.Struct, frozen=True, kw_only=True):
    """A mistake of an install, which no patch cures."""

    id: str
    title: str
    advice: str
    errors: tuple[str, ...] = ()
    reports: tuple[str, ...] = ()
    # Whether `doctor` looks for it.
    checked: bool = True


@cache
def known_errors() -> dict[str, KnownError]:
    tables = tomllib.loads(Path(__file__).with_name("known_errors.toml").read_text("utf-8"))
    return {name: msgspec.convert({"id": name, **tables[name]}, KnownError) for name in tables}


def problem(name: str, message: str, advice: str = "") -> Finding:
    return Finding(name, "problem", message, advice or known_errors()[name].advice)


def warning(name: str, message: str, advice: str = "") -> Finding:
    return Finding(name, "warning", message, advice or known_errors()[name].advice)


def not_checked(name: str, message: str) -> Finding:
    return Finding(name, "not-checked", message, "")


def some(names: list[str], most: int = 5) -> str:
    """Return a list for a sentence, cut after `most` names."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
