"""Plans the fixes that came from a user's own diffs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from sm12x_patcher.analysis.soundness import why_invalid
from sm12x_patcher.diffs.carry.excerpt import three_sides
from sm12x_patcher.diffs.carry.patch import RecordedDiff, record_patch
from sm12x_patcher.diffs.carry.store import load_patches, stored_files
from sm12x_patcher.diffs.carry.verdict import Carried, Presence
from sm12x_patcher.diffs.exact import Mismatch, apply_diff
from sm12x_patcher.errors import Drift
from sm12x_patcher.patchsets.fix import Fix
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.planning.model import Change, FixPlan, Place, State, Via, new_bytes
from sm12x_patcher.trees.target import Target
from sm12x_patcher.trees.tree import Overlay, Tree

UNSOUND = "the result is refused"
LOOSE = "the change may be there, but under another condition or with other neighbours"

# A fix's patches, one for each base that suits the target, the nearest first.
Patches = Sequence[RecordedDiff]


def plan_imported(
    target: Target, patch_set: PatchSet, fixes: list[Fix], chosen: set[str], via: Via | None
) -> list[FixPlan]:
    series = [load_patches(patch_set, target, fix) for fix in fixes]
    # A fix that is not chosen is judged as if all before it were applied.
    real = supposed = target.tree
    plans: dict[str, FixPlan] = {}
    for index, fix in enumerate(fixes):
        picked = fix.id in chosen
        entry = _plan(target, real if picked else supposed, fix, series[index:], via)
        for need in (plans[name] for name in fix.requires if name in plans):
            stuck = need.state in (State.DRIFTED, State.NEEDS_SOURCE)
            if stuck and entry.state in (State.NEEDED, State.DRIFTED):
                entry = FixPlan(fix, need.state, f"It builds on {need.fix.id}: {need.state}.")
        if changes := new_bytes(entry.changes):
            same = real is supposed
            real = Overlay(real, changes) if picked else real
            supposed = real if picked and same else Overlay(supposed, changes)
        plans[fix.id] = replace(entry, chosen=picked, changes=entry.changes if picked else {})
    return list(plans.values())


def refreshed_files(
    target: Target, patch_set: PatchSet, entry: FixPlan, base: str
) -> dict[str, bytes]:
    """What to store for a needed fix on a new base, by path below the set's root."""
    former = load_patches(patch_set, target, entry.fix)[0]
    before = Overlay(target.tree, {path: change.before for path, change in entry.changes.items()})
    spare = [
        file
        for file in former.all_files
        if former.is_optional(file, target) and not target.has_sources
    ]
    patch = record_patch(before, new_bytes(entry.changes), former.files, spare=spare)
    return stored_files(target.engine.name, entry.fix.id, base, patch)


def carry_soundly(patch: RecordedDiff, target: Target, tree: Tree) -> Carried:
    carried = patch.carry(target, tree)
    check_soundness(carried.changes, tree)
    return carried


def check_soundness(changes: dict[str, bytes | None], tree: Tree) -> None:
    # A renamed file is judged against its old self.
    gone = [tree.read(path) for path, data in changes.items() if data is None]
    for path, data in changes.items():
        befores = [tree.read(path)] if tree.read(path) is not None else [None, *gone]
        reasons = [why_invalid(path, before, data) for before in befores]
        if all(reasons):
            raise Drift(UNSOUND, subject=reasons[0] or "", places=[(path, 1)])


def _plan(
    target: Target, tree: Tree, fix: Fix, series: Sequence[Patches], via: Via | None
) -> FixPlan:
    patches, later = series[0], [patches[0] for patches in series[1:]]
    if patches[0].needs_source(target):
        return FixPlan(fix, State.NEEDS_SOURCE, "It changes files that only the source has.")
    found = _first_fit(patches, target, tree)
    if isinstance(found, Drift) or found.verdict is not Presence.PRESENT:
        found = _beneath(patches, later, target, tree) or found
    if isinstance(found, Carried) and found.verdict is not Presence.NEEDED:
        sites = _sites(found.places)
        if fix.id in target.recorded:
            return FixPlan(fix, State.APPLIED, sites=sites)
        if found.verdict is Presence.PRESENT:
            return FixPlan(fix, State.LANDED, sites=sites)
        return FixPlan(fix, State.DRIFTED, f"{LOOSE.capitalize()}.", sites)
    try:
        found = _exactly(patches, target, tree) if via == "diff" else found
        if isinstance(found, Drift):
            raise found
        check_soundness(found.changes, tree)
    except Drift as drift:
        detail = three_sides(*drift.sides, drift.subject) if drift.sides else ""
        return FixPlan(fix, State.DRIFTED, f"{drift}.", _sites(drift.places), detail=detail)
    changes = {path: Change(tree.read(path), data) for path, data in found.changes.items()}
    left_out = f"Left out, as they do not fit: {', '.join(found.left_out)}."
    return FixPlan(
        fix,
        State.NEEDED,
        left_out if found.left_out else "",
        _sites(found.places),
        via or "codemod",
        changes=changes,
    )


def _first_fit(patches: Patches, target: Target, tree: Tree) -> Carried | Drift:
    drifts = []
    for patch in patches:
        try:
            return patch.carry(target, tree)
        except Drift as drift:
            drifts.append(drift)
    return drifts[0]


def _beneath(
    patches: Patches, later: list[RecordedDiff], target: Target, tree: Tree
) -> Carried | None:
    """The patch, if it is there once the later ones that changed its lines are taken off."""
    paths, above = set(patches[0].paths), []
    for patch in later:
        if patch.paths & paths:
            above.append(patch)
            paths |= patch.paths
    peeled, doubts = tree, []
    for patch in reversed(above):
        with suppress(Drift):
            verdict = patch.carry(target, peeled).verdict
            if verdict is not Presence.NEEDED:
                peeled = Overlay(peeled, patch.carry(target, peeled, undo=True).changes)
                doubts.append(verdict)
    found = _first_fit(patches, target, peeled) if doubts else None
    if not isinstance(found, Carried) or found.verdict is Presence.NEEDED:
        return None
    return replace(found, verdicts=[found.verdict, *doubts])


def _exactly(patches: Patches, target: Target, tree: Tree) -> Carried:
    problems = []
    for patch in patches:
        files = patch.all_files
        required = [file for file in files if not patch.is_optional(file, target)]
        try:
            changes = apply_diff(required, tree)
        except Mismatch as mismatch:
            problems.append(str(mismatch))
            if mismatch.ambiguous:
                break
            continue
        places = [(path, 1) for path in changes]
        for file in files if target.has_sources else ():
            if file not in required:
                with suppress(Mismatch):
                    changes |= apply_diff([file], tree)
        return Carried([Presence.NEEDED], changes, places)
    raise Drift("no stored diff applies exactly", subject=problems[0])


def _sites(places: Sequence[tuple[str, int]]) -> tuple[Place, ...]:
    return tuple(sorted({Place(*place) for place in places}))
