"""The errors that the command line prints without a traceback, and "cannot tell"."""

from collections.abc import Iterable
from difflib import get_close_matches


class Sm12xError(Exception):
    """Bad usage or input. The message names the cause and what to do next."""

    exit_code = 2


class AttentionError(Sm12xError):
    """The input was fine, but the work stopped at something that a person must decide."""

    exit_code = 1


class Drift(Exception):
    """The state of a fix cannot be told, or its edit has no one safe place."""

    def __init__(
        self,
        reason: str,
        places: Iterable[tuple[str, int]] = (),
        sides: tuple[str, str, str] | None = None,
        *,
        where: str = "",
        subject: str = "",
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        # The nearest candidates, as path and line.
        self.places = tuple(places)
        # The text on the diff's base, the same with the diff, and the text on the target.
        self.sides = sides
        # The function or file, and the statement in it, that the reason is about.
        self.where = where
        self.subject = subject

    def __str__(self) -> str:
        return ": ".join(part for part in (self.where, self.reason, self.subject) if part)


class SiteNotFound(Drift):
    """A site was not found. Only then may a stored diff be tried."""


class Unparsable(SiteNotFound):
    """A file cannot be understood as Python."""

    def __init__(self, path: str, line: int, why: str) -> None:
        super().__init__(f"{path} cannot be parsed: {why}", [(path, line)])


def suggest(word: str, valid: Iterable[str]) -> str:
    """Return a sentence that gives the nearest valid spelling of `word`, or else all of them."""
    options = sorted(valid)
    if nearest := get_close_matches(word, options, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(options) or '(nothing)'}."
