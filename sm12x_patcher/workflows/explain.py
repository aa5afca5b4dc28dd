"""From a server's log to the cure of each known error in it."""

import re
from typing import Literal, NamedTuple

from msgspec import Struct

from sm12x_patcher.diagnosis.findings import KnownError, known_errors
from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.patchsets.engine import Engine
from sm12x_patcher.patchsets.fix import Fix
from sm12x_patcher.patchsets.patchset import Sets, open_sets
from sm12x_patcher.planning.model import landed_by_record

MAX_LOG_MIB = 256
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_LONGEST_QUOTE = 300
# How the engines print their version as they start, with `{}` for the package's name.
_STATED_VERSION = r"(?:{0}(?:==|[ -]v?|\b[^\n]{{0,40}}?\bversion\W{{1,4}}))(\d+\.\d+\.\d+[\w.+]*)"


class Cure(Struct, kw_only=True):
    # "fix" for a patch, "doctor" for one of its findings, "advice" for neither.
    kind: Literal["fix", "doctor", "advice"]
    id: str
    engine: str | None
    title: str
    advice: str
    # Where the error first stands in the log, from 1, and that line.
    line: int
    text: str


class Explanation(Struct):
    matches: list[Cure]


class _Quote(NamedTuple):
    line: int
    text: str


class _Log:
    def __init__(self, text: str) -> None:
        self.text = _COLOUR_CODE.sub("", text)
        # Pasted logs are often wrapped anew, so spaces and line ends count as one.
        self.plain = " ".join(self.text.lower().split())

    def first_of(self, errors: tuple[str, ...]) -> _Quote | None:
        starts = []
        for words in (error.lower().split() for error in errors):
            if words and " ".join(words) in self.plain:
                pattern = r"\s+".join(map(re.escape, words))
                if found := re.search(pattern, self.text, re.IGNORECASE):
                    starts.append(found.start())
        if not starts:
            return None
        start = min(starts)
        first = max(self.text.rfind("\n", 0, start) + 1, start - _LONGEST_QUOTE // 2)
        quote = self.text[first : first + _LONGEST_QUOTE].partition("\n")[0]
        printable = "".join(filter(str.isprintable, quote))
        return _Quote(self.text.count("\n", 0, start) + 1, printable.strip())

    def version_of(self, engine: Engine) -> str | None:
        if engine.package not in self.plain:
            return None
        pattern = _STATED_VERSION.format(re.escape(engine.package))
        stated = re.search(pattern, self.text, re.IGNORECASE)
        return stated[1].rstrip(".") if stated else None


def explain(log: str, *, patch_set: Sets = None, engine: str | None = None) -> Explanation:
    """Name the fix, or the `doctor` finding, for each known error in the text of a log."""
    if len(log) > MAX_LOG_MIB << 20:
        raise Sm12xError(
            f"The log is over the limit of {MAX_LOG_MIB} MiB. Give its end, by `tail`."
        )
    patch_set, text = open_sets(patch_set), _Log(log)
    engines = [patch_set.engine(engine)] if engine else patch_set.engines
    named = {owner.name for owner in engines if f"/{owner.package}/" in text.plain}
    cures = []
    for owner in engines:
        quotes = [(fix, text.first_of(fix.errors)) for fix in patch_set.fixes(owner)]
        version = text.version_of(owner) if any(quote for _, quote in quotes) else None
        cures += [_by_fix(owner, fix, quote, version) for fix, quote in quotes if quote]
    # Engines share error texts. The paths in a traceback tell which one ran.
    if named:
        cures = [cure for cure in cures if cure.engine in named]
    cured_lines = {cure.line for cure in cures}
    for known in known_errors().values():
        quote = text.first_of(known.errors)
        if quote and (known.checked or quote.line not in cured_lines):
            cures.append(_by_known_error(known, quote))
    return Explanation(sorted(cures, key=lambda cure: cure.line))


def _by_fix(engine: Engine, fix: Fix, quote: _Quote, version: str | None) -> Cure:
    if landed_by_record(fix, version):
        advice = (
            f"Its recipe notes that it landed in {fix.landed_in}, so your {version} should have "
            "it, and the cause may be another. Run `sm12x status` and `sm12x doctor`."
        )
    else:
        command = (
            f"wheel {engine.name}=={version or 'VERSION'} --build" if fix.compiled else "apply"
        )
        line = f"`sm12x {command}`" if fix.default else f"`sm12x {command} --with {fix.id}`"
        advice = f"Run {line}."
        if fix.landed_in:
            advice = f"It landed in {engine.name} {fix.landed_in}. On an older release, run {line}."
    return Cure(
        kind="fix", id=fix.id, engine=engine.name, title=fix.title, advice=advice, **quote._asdict()
    )


def _by_known_error(known: KnownError, quote: _Quote) -> Cure:
    return Cure(
        kind="doctor" if known.checked else "advice",
        id=known.id,
        engine=None,
        title=known.title,
        advice=f"`sm12x doctor` checks this. {known.advice}" if known.checked else known.advice,
        **quote._asdict(),
    )
