"""A fix's stored diffs: which of them fits a tree, and when one may stand in for the codemod."""

from collections.abc import Iterator
from typing import NamedTuple

from sm12x_patcher.analysis.source import names_scope
from sm12x_patcher.diffs.exact import Mismatch, apply_diff
from sm12x_patcher.diffs.model import FileDiff
from sm12x_patcher.diffs.stored import StoredDiff, stored_diffs
from sm12x_patcher.errors import SiteNotFound, Unparsable
from sm12x_patcher.patchsets.fix import Fix, Site, as_tuple
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.planning.inspection import AnySite, Inspection
from sm12x_patcher.planning.model import Change, FixPlan, Place, State
from sm12x_patcher.trees.target import Target


class Fit(NamedTuple):
    diff: StoredDiff
    changes: dict[str, Change]


def fitting_diffs(
    target: Target, patch_set: PatchSet, fix: Fix, *, reverse: bool = False
) -> Iterator[Fit]:
    """Yield each stored diff that applies exactly and changes something, newest first."""
    for diff in stored_diffs(patch_set, target.engine, fix):
        try:
            new = apply_diff(diff.files, target.tree, reverse=reverse)
        except Mismatch:
            continue
        if new:
            yield Fit(diff, {path: Change(target.tree.read(path), new[path]) for path in new})


def by_diff(target: Target, patch_set: PatchSet, inspection: Inspection) -> FixPlan | None:
    """Return the state of a fix whose only trouble is sites that could not be found or parsed."""
    fix, errors = inspection.fix_plan.fix, inspection.errors
    if not errors or not all(isinstance(drift, SiteNotFound) for _, drift in errors):
        return None
    # A class with a new name may have gained the method, which ours would then hide.
    if any(_adds_method(site) and not isinstance(drift, Unparsable) for site, drift in errors):
        return None
    # A diff holds only the sites that its base needed, and half a fix is worse than none.
    wanted = [site for site, _ in errors] + [finding.site for finding in inspection.broken]
    # A fix with a broken site cannot be applied, so only the forward diff is worth trying.
    states = [State.NEEDED] if inspection.broken else [State.APPLIED, State.NEEDED]
    for state in states:
        for diff, changes in fitting_diffs(target, patch_set, fix, reverse=state is State.APPLIED):
            if all(_touches(diff.files, site) for site in wanted):
                reason = f"By the stored diff {diff.path.name}, since {inspection.fix_plan.reason}"
                places = tuple(Place(p, _first_difference(change)) for p, change in changes.items())
                made = changes if state is State.NEEDED else {}
                return FixPlan(fix, state, reason, places, "diff", changes=made)
    return None


def _adds_method(site: AnySite) -> bool:
    return isinstance(site, Site) and site.edit[0].op == "add_method"


def _touches(files: list[FileDiff], site: AnySite) -> bool:
    names = as_tuple(site.scope) if isinstance(site, Site) else ()
    # A new method's hunk begins in the class, or in the method before it.
    if _adds_method(site):
        names = tuple(name.rpartition(".")[0] + "*" for name in names)
    return any(
        not names or any(names_scope(name, hunk.scope) for name in names)
        for file in files
        if file.new_path in as_tuple(site.paths)
        for hunk in file.hunks
    )


def _first_difference(change: Change) -> int:
    pairs = zip(*((data or b"").splitlines() for data in change), strict=False)
    return next((line for line, (old, new) in enumerate(pairs, 1) if old != new), 1)
