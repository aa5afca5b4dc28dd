"""The one planner. It reads a tree and writes nothing."""

from dataclasses import replace

from sm12x_patcher.analysis.source import Project
from sm12x_patcher.errors import Drift
from sm12x_patcher.patchsets.choice import Choice, choose, conflict
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.planning.codemod import check_other_gpus, run_codemod
from sm12x_patcher.planning.inspection import Inspection, drifted, inspect
from sm12x_patcher.planning.model import Change, FixPlan, Plan, State, Via, combine, new_bytes
from sm12x_patcher.trees.target import Target

DEFAULTS = Choice()


def plan(
    target: Target,
    patch_set: PatchSet,
    choice: Choice = DEFAULTS,
    *,
    edit: bool = False,
    via: Via | None = None,
) -> Plan:
    """Each fix's state. With `edit`, also the checked changes of the chosen ones."""
    fixes = patch_set.fixes(target.engine)
    chosen_fixes, notices = choose(fixes, choice)
    chosen = {fix.id for fix in chosen_fixes}
    shown = [fix for fix in fixes if fix.id in chosen or choice.shows(fix)]

    entries: dict[str, FixPlan] = {}
    if any(fix.imported for fix in shown):
        from sm12x_patcher.planning.imported_fix import plan_imported

        series = [fix for fix in fixes if fix.imported]
        entries = {e.fix.id: e for e in plan_imported(target, patch_set, series, chosen, via)}
    base = _after(target, entries)
    recipes = [
        f for f in fixes if not f.imported and (f in shown or any(conflict(f, s) for s in shown))
    ]
    project = Project(base.tree)
    inspections = {fix.id: inspect(base, fix, project) for fix in recipes}
    for fix in recipes:
        entry = _read(base, patch_set, inspections[fix.id], via)
        entries[fix.id] = replace(entry, chosen=fix.id in chosen, changes={})
    for fix in recipes:
        entries[fix.id] = _beside_rivals(entries[fix.id], entries, choice, notices)
    for fix in recipes:
        entry = _after_its_needs(entries[fix.id], entries)
        if edit and entry.chosen and entry.state is State.NEEDED:
            entry = _edited(target, patch_set, inspections[fix.id], entries, via)
        entries[fix.id] = entry

    result = tuple(entries[fix.id] for fix in sorted(shown, key=lambda fix: not fix.imported))
    if edit:
        notices += filter(None, map(_notice, result))
    return Plan(target, result, tuple(notices), frozenset(choice.named))


def _after(target: Target, entries: dict[str, FixPlan]) -> Target:
    return target.changed(new_bytes(combine(entry.changes for entry in entries.values())))


def _read(target: Target, patch_set: PatchSet, inspection: Inspection, via: Via | None) -> FixPlan:
    if inspection.errors and via != "codemod":
        from sm12x_patcher.planning.diff_fallback import by_diff

        return by_diff(target, patch_set, inspection) or inspection.entry
    return inspection.entry


def _beside_rivals(
    entry: FixPlan, entries: dict[str, FixPlan], choice: Choice, notices: list[str]
) -> FixPlan:
    """Our edit for a conflicting fix must not pass for upstream's, nor be written over."""
    applied = (other.fix for other in entries.values() if other.state is State.APPLIED)
    rival = next((other.id for other in applied if conflict(entry.fix, other)), None)
    if rival is None or entry.state in (State.APPLIED, State.ABSENT, State.NEEDS_SOURCE):
        return entry
    reason = f"It conflicts with {rival}, which is applied."
    if entry.fix.id in choice.named:
        reason += f" Run `sm12x revert --fix {rival}` first."
        return replace(entry, state=State.DRIFTED, reason=reason, via=None)
    if entry.chosen:
        notices.append(f"{entry.fix.id} is left out: it conflicts with {rival}, which is applied.")
    return replace(entry, state=State.NEEDED, reason=reason, via=None, chosen=False)


def _after_its_needs(entry: FixPlan, entries: dict[str, FixPlan]) -> FixPlan:
    for need in (entries[name] for name in entry.fix.requires if name in entries):
        if entry.state is State.NEEDED and need.state in (State.DRIFTED, State.NEEDS_SOURCE):
            reason = f"It requires {need.fix.id}, which is {need.state}."
            return replace(entry, state=State.DRIFTED, reason=reason, via=None)
    return entry


def _edited(
    target: Target,
    patch_set: PatchSet,
    before: Inspection,
    entries: dict[str, FixPlan],
    via: Via | None,
) -> FixPlan:
    entry = entries[before.entry.fix.id]
    current = _after(target, entries)
    if any(site.path in other.changes for other in entries.values() for site in entry.sites):
        before = inspect(current, entry.fix)
    found = _read(current, patch_set, before, via)
    try:
        if found.state is not State.NEEDED:
            raise Drift(f"after the fixes before it, it reads as {found.state}", found.sites)
        if found.via == "diff":
            changes = dict(found.changes)
        elif via == "diff":
            changes = _from_diff(current, patch_set, before)
        else:
            changes = run_codemod(current, before)
        _check(current, patch_set, before, entries, changes)
    except Drift as trouble:
        return replace(drifted(entry.fix, [trouble]), chosen=True)
    return replace(entry, via=via or found.via, changes=changes)


def _from_diff(target: Target, patch_set: PatchSet, inspection: Inspection) -> dict[str, Change]:
    from sm12x_patcher.planning.diff_fallback import fitting_diffs

    fix = inspection.entry.fix
    fitting = [changes for _, _, changes in fitting_diffs(target, patch_set, fix)]
    # The diff of another base may fit, and yet lack a site. The last one is checked anyway.
    for changes in fitting:
        changed = target.changed(new_bytes(changes))
        if changes == fitting[-1] or inspect(changed, fix).entry.state is State.APPLIED:
            return changes
    reason = "no stored diff fits; apply it with the codemod, or make one with `sm12x rebase`"
    raise Drift(reason, inspection.entry.sites)


def _check(
    target: Target,
    patch_set: PatchSet,
    before: Inspection,
    entries: dict[str, FixPlan],
    changes: dict[str, Change],
) -> None:
    """The new text must be sound, and this fix and those in the same files must hold in it."""
    from sm12x_patcher.analysis.soundness import why_invalid

    fix, sites = before.entry.fix, before.entry.sites
    for path, change in changes.items():
        if why := why_invalid(path, *change):
            raise Drift(f"the edit is refused: {why}", sites)
    result = target.changed(new_bytes(changes))
    project = Project(result.tree)
    after = inspect(result, fix, project)
    if _read(result, patch_set, after, None).state is not State.APPLIED:
        raise Drift("the edit does not have its effect on this form of the code", sites)
    check_other_gpus(before, after)
    for other in entries.values():
        ours = (other.changes or other.state is State.APPLIED) and not other.fix.imported
        if ours and any(site.path in changes for site in other.sites):
            kept = _read(result, patch_set, inspect(result, other.fix, project), None)
            if kept.state is not State.APPLIED:
                raise Drift(f"after the edit, {other.fix.id} would be {kept.state}", sites)


def _notice(entry: FixPlan) -> str | None:
    if entry.changes and entry.fix.warning:
        return f"{entry.fix.id}: {entry.fix.warning}"
    if entry.chosen and entry.state is State.NEEDS_SOURCE:
        return f"{entry.fix.id} is left out: it changes compiled code. See `sm12x wheel --build`."
    return None
