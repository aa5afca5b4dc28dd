"""An imported diff, as the planner sees it: its state and its changes, found by carrying it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from sm12x_patcher.analysis.soundness import check_changes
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

LOOSE = "the change may be there, but under another condition or with other neighbours"

# A fix's patches, one for each base that suits the target, the nearest first.
Patches = Sequence[RecordedDiff]


@dataclass
class ImportedKind:
    fix: Fix
    patches: Patches
    # The nearest diff of each imported fix after this one.
    later: Sequence[RecordedDiff]
    via: Via | None
    _plans: dict[Tree, FixPlan] = field(default_factory=dict)

    def inspect(self, target: Target) -> FixPlan:
        if target.tree not in self._plans:
            self._plans[target.tree] = self._carry(target)
        return self._plans[target.tree]

    def edit(self, target: Target) -> FixPlan:
        # Carrying the diff to find its state has made the changes already.
        return self.inspect(target)

    def _carry(self, target: Target) -> FixPlan:
        fix, patches, tree = self.fix, self.patches, target.tree
        if patches[0].needs_source(target):
            return FixPlan(fix, State.NEEDS_SOURCE, "It changes files that only the source has.")
        found = _first_fit(patches, target, tree)
        if isinstance(found, Drift) or found.verdict is not Presence.PRESENT:
            found = _find_after_undoing_later_patches(patches, self.later, target) or found
        source_only = patches[0].source_only_paths(target)
        if isinstance(found, Carried) and found.verdict is not Presence.NEEDED:
            sites = _sites(found.places)
            if fix.id in target.recorded:
                return FixPlan(fix, State.APPLIED, sites=sites, left_out=source_only)
            if found.verdict is Presence.PRESENT:
                return FixPlan(fix, State.LANDED, sites=sites)
            return FixPlan(fix, State.DRIFTED, f"{LOOSE.capitalize()}.", sites)
        if self.via == "diff":
            found = _exactly(patches, target, tree)
        if isinstance(found, Drift):
            detail = three_sides(*found.sides, found.subject) if found.sides else ""
            return FixPlan(fix, State.DRIFTED, f"{found}.", _sites(found.places), detail=detail)
        misfits = f"Left out, as they do not fit: {', '.join(found.left_out)}."
        return FixPlan(
            fix,
            State.NEEDED,
            misfits if found.left_out else "",
            _sites(found.places),
            self.via or "codemod",
            changes={path: Change(tree.read(path), data) for path, data in found.changes.items()},
            left_out=source_only,
        )


def imported_kinds(
    target: Target, patch_set: PatchSet, series: list[Fix], via: Via | None
) -> dict[str, ImportedKind]:
    patches = [load_patches(patch_set, target, fix) for fix in series]
    nearest = [suited[0] for suited in patches]
    return {
        fix.id: ImportedKind(fix, patches[index], nearest[index + 1 :], via)
        for index, fix in enumerate(series)
    }


def refreshed_files(
    target: Target, patch_set: PatchSet, fix_plan: FixPlan, base: str
) -> dict[str, bytes]:
    """What to store for a needed fix on a new base, by path below the set's root."""
    former = load_patches(patch_set, target, fix_plan.fix)[0]
    before = Overlay(
        target.tree, {path: change.before for path, change in fix_plan.changes.items()}
    )
    spare = [
        file
        for file in former.all_files
        if former.is_optional(file, target) and not target.has_sources
    ]
    patch = record_patch(before, new_bytes(fix_plan.changes), former.files, spare=spare)
    return stored_files(target.engine.name, fix_plan.fix.id, base, patch)


def carry_soundly(patch: RecordedDiff, target: Target, tree: Tree) -> Carried:
    carried = patch.carry(target, tree)
    check_changes(carried.changes, tree)
    return carried


def _first_fit(patches: Patches, target: Target, tree: Tree) -> Carried | Drift:
    drifts = []
    for patch in patches:
        try:
            return patch.carry(target, tree)
        except Drift as drift:
            drifts.append(drift)
    return drifts[0]


def _find_after_undoing_later_patches(
    patches: Patches, later: Sequence[RecordedDiff], target: Target
) -> Carried | None:
    """Look for this patch in a copy of the tree with the later patches undone.

    A later patch may have rewritten this one's lines. Return None if it is still not found.
    """
    touched_paths = set(patches[0].paths)
    overlapping = []
    for patch in later:
        if patch.paths & touched_paths:
            overlapping.append(patch)
            touched_paths |= patch.paths
    tree = target.tree
    later_verdicts = []
    for patch in reversed(overlapping):
        with suppress(Drift):
            verdict = patch.carry(target, tree).verdict
            if verdict is not Presence.NEEDED:
                tree = Overlay(tree, patch.carry(target, tree, undo=True).changes)
                later_verdicts.append(verdict)
    if not later_verdicts:
        return None
    found = _first_fit(patches, target, tree)
    if isinstance(found, Drift) or found.verdict is Presence.NEEDED:
        return None
    return replace(found, verdicts=[found.verdict, *later_verdicts])


def _exactly(patches: Patches, target: Target, tree: Tree) -> Carried | Drift:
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
    return Drift("no stored diff applies exactly", subject=problems[0])


def _sites(places: Sequence[tuple[str, int]]) -> tuple[Place, ...]:
    return tuple(sorted({Place(*place) for place in places}))
