"""The fixes themselves, with no target."""

from msgspec import Struct

from sm12x_patcher.diagnosis.findings import KnownError, known_errors
from sm12x_patcher.diffs.stored import stored_diffs
from sm12x_patcher.patchsets.choice import Choice
from sm12x_patcher.patchsets.engine import Engine
from sm12x_patcher.patchsets.fix import Fix, as_tuple
from sm12x_patcher.patchsets.patchset import PatchSet, Sets, open_sets
from sm12x_patcher.text import decode


class FixInfo(Struct, kw_only=True):
    engine: str
    id: str
    title: str
    symptom: str
    cause: str
    evidence: str
    warning: str
    errors: tuple[str, ...]
    upstream: tuple[str, ...]
    upstream_status: str
    landed_in: str
    default: bool
    compiled: bool
    gpus: tuple[str, ...]
    requires: tuple[str, ...]
    conflicts: tuple[str, ...]
    groups: tuple[str, ...] = ()
    # The bases of its stored diffs, newest first.
    bases: list[str]
    # The newest of them. Only `show` fills it.
    diff: str = ""


class FixList(Struct):
    fixes: list[FixInfo]
    # With `grep`: the matching mistakes of an install, which no patch cures.
    known_errors: list[KnownError] = []


def list_fixes(
    engine: str | None = None,
    *,
    patch_set: Sets = None,
    grep: str | None = None,
    gpu: str | None = None,
) -> FixList:
    """List the fixes. `grep` is a few words, or a pasted error message of any length."""
    patch_set, choice = open_sets(patch_set), Choice(gpu=gpu)
    choice.check([])
    engines = [patch_set.engine(engine)] if engine else patch_set.engines
    pairs = [
        (owner, fix) for owner in engines for fix in patch_set.fixes(owner) if choice.shows(fix)
    ]
    if grep is None:
        return FixList([_info(patch_set, *pair) for pair in pairs])
    fixes = [
        _info(patch_set, owner, fix)
        for owner, fix in pairs
        if _matches(grep, fix.errors, _about(fix))
    ]
    known = [
        one for one in known_errors().values() if _matches(grep, one.errors, [one.id, one.title])
    ]
    # General advice is only for an error that no fix has.
    return FixList(fixes, [one for one in known if one.checked or not fixes])


def show(fix: str, *, patch_set: Sets = None, engine: str | None = None) -> FixInfo:
    """Describe one fix, with its newest diff."""
    patch_set = open_sets(patch_set)
    found = patch_set.find(fix, engine)
    info = _info(patch_set, *found)
    if diffs := stored_diffs(patch_set, *found):
        info.diff = decode(diffs[0].data)
    return info


def _info(patch_set: PatchSet, engine: Engine, fix: Fix) -> FixInfo:
    shared = {key: getattr(fix, key) for key in FixInfo.__struct_fields__ if hasattr(fix, key)}
    bases = [diff.base for diff in stored_diffs(patch_set, engine, fix)]
    return FixInfo(engine=engine.name, bases=bases, **shared)


def _about(fix: Fix) -> list[str]:
    scopes = (name for site in fix.site for name in as_tuple(site.scope))
    return [fix.id, fix.title, fix.symptom, fix.cause, *fix.upstream, *scopes]


def _matches(grep: str, errors: tuple[str, ...], about: list[str]) -> bool:
    wanted = _plain(grep)
    is_quoted = any(wanted in _plain(text) for text in (*errors, *about))
    return is_quoted or any(_plain(error) in wanted for error in errors)


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())
