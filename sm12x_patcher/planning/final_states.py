"""Reads the fixes again once all of a run's changes are made, as one edit may undo another."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sm12x_patcher.errors import Drift
from sm12x_patcher.planning.model import FixKind, FixPlan, State, combine, new_bytes
from sm12x_patcher.trees.target import Target

_IN_PLACE = (State.APPLIED, State.LANDED)


class Upset(NamedTuple):
    """A fix that would not be in place at the end of the run, and the one whose edit did that."""

    victim: str
    culprit: str
    # Whether the victim had nothing to do before, and can now be applied.
    became_needed: bool
    drift: Drift


def find_upset(
    target: Target, kinds: Mapping[str, FixKind], fix_plans: Sequence[FixPlan]
) -> Upset | None:
    """Return the first fix that is chosen or applied, and that the run's changes would spoil."""
    steps = [fix_plan for fix_plan in fix_plans if fix_plan.changes]
    final = _after(target, steps)
    for fix_plan in fix_plans:
        first_later = steps.index(fix_plan) + 1 if fix_plan.changes else 0
        if not any(_may_upset(step, fix_plan) for step in steps[first_later:]):
            continue
        kind = kinds[fix_plan.fix.id]
        state = kind.inspect(final).state
        allowed = _IN_PLACE if fix_plan.changes else (*_IN_PLACE, fix_plan.state)
        if state in allowed:
            continue
        culprit = next(
            steps[index]
            for index in range(first_later, len(steps))
            if kind.inspect(_after(target, steps[: index + 1])).state not in allowed
        )
        became_needed = state is State.NEEDED and fix_plan.chosen and not fix_plan.changes
        drift = Drift(f"after the edit, {fix_plan.fix.id} would be {state}", culprit.sites)
        return Upset(fix_plan.fix.id, culprit.fix.id, became_needed, drift)
    return None


def changed_bystanders(
    target: Target, kinds: Mapping[str, FixKind], fix_plans: Sequence[FixPlan]
) -> dict[str, FixPlan]:
    """Return the recipes that are not chosen and had no work to do, but do after the changes."""
    final = _after(target, [fix_plan for fix_plan in fix_plans if fix_plan.changes])
    changed = {}
    for fix_plan in fix_plans:
        idle = fix_plan.state in (State.LANDED, State.ABSENT)
        if idle and not fix_plan.chosen and not fix_plan.fix.imported and final is not target:
            again = kinds[fix_plan.fix.id].inspect(final)
            if again.state is not fix_plan.state:
                changed[fix_plan.fix.id] = again.unedited()
    return changed


def _may_upset(step: FixPlan, other: FixPlan) -> bool:
    """Tell whether `other` must be read again after the changes of `step`."""
    settled = other.changes or other.state in (*_IN_PLACE, State.ABSENT)
    if not settled or not (other.chosen or other.state is State.APPLIED):
        return False
    if not other.fix.imported:
        # A recipe's gate may ask a helper in any file. It was read on top of the imported diffs.
        return not step.fix.imported or bool(other.changes)
    # A series may rewrite its own earlier lines.
    return not step.fix.imported and any(site.path in step.changes for site in other.sites)


def _after(target: Target, steps: Sequence[FixPlan]) -> Target:
    if not steps:
        return target
    changed = target.changed(new_bytes(combine(step.changes for step in steps)))
    return replace(changed, recorded=target.recorded | {step.fix.id for step in steps})
