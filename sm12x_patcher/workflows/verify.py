"""Checks that the recipes and their diffs still match upstream."""

from collections.abc import Iterator
from pathlib import Path

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.patchsets.choice import Choice
from sm12x_patcher.patchsets.engine import Engine
from sm12x_patcher.patchsets.patchset import PatchSet, Sets, open_sets
from sm12x_patcher.planning.examples import failed_examples
from sm12x_patcher.planning.model import Plan, State
from sm12x_patcher.planning.planner import DEFAULTS, plan
from sm12x_patcher.trees.opening import open_pin, open_targets
from sm12x_patcher.trees.target import Target
from sm12x_patcher.workflows.report import Report, TargetReport, describe


class VerifyReport(Report, kw_only=True):
    # The engines whose pin could not be had. Only their examples were checked.
    not_checked: list[str] = []


def verify(
    target: str | Path | None = None,
    *,
    patch_set: Sets = None,
    choice: Choice = DEFAULTS,
    engine: str | None = None,
    index_url: str | None = None,
) -> VerifyReport:
    """Checks every fix, opt-in ones too. Without a target, on each pin that can be had."""
    patch_set = open_sets(patch_set)
    report = VerifyReport(targets=[])
    if target is None:
        targets, engines = [], [patch_set.engine(engine)] if engine else patch_set.engines
    else:
        targets = open_targets(target, patch_set, engine=engine, index_url=index_url)
        engines = [found.engine for found in targets]
    choice.check([fix for each in engines for fix in patch_set.fixes(each)])
    shown = [(each, fix) for each in engines for fix in patch_set.fixes(each) if choice.shows(fix)]
    report.problems += (fault for pair in shown for fault in failed_examples(*pair))
    if target is None:
        wanted = [each for each in engines if any(owner is each for owner, _ in shown)]
        targets = list(_pins(wanted, index_url, report))
        if not targets and report.ok:
            raise Sm12xError(" ".join(["No pin was checked. Name a target.", *report.notices]))
    report.targets += (_verified(found, patch_set, choice) for found in targets)
    return report


def _pins(engines: list[Engine], index_url: str | None, report: VerifyReport) -> Iterator[Target]:
    for engine in engines:
        try:
            yield open_pin(engine, index_url)
        except Sm12xError as error:
            report.not_checked.append(engine.name)
            report.notices.append(f"{engine.name} {engine.pin} is not checked: {error}")


def _verified(target: Target, patch_set: PatchSet, choice: Choice) -> TargetReport:
    together = plan(target, patch_set, choice, edit=True)
    report = describe(together)
    report.notices = []
    report.problems += (
        f"{fix_plan.fix.id}: drifted"
        for fix_plan in together.fixes
        if fix_plan.state is State.DRIFTED and not fix_plan.chosen
    )
    report.problems += _diff_faults(together, patch_set, choice)
    # A user may pick any one fix, so its diff must also fit without the others.
    for fix_plan in together.fixes:
        if fix_plan.state is State.NEEDED and fix_plan.via and not fix_plan.fix.imported:
            alone = Choice(only=[fix_plan.fix.id])
            planned = plan(target, patch_set, alone, edit=True)
            report.problems += (f"{e.fix.id}: {e.reason}" for e in planned.blocked)
            report.problems += _diff_faults(planned, patch_set, alone)
    report.problems = list(dict.fromkeys(report.problems))
    return report


def _diff_faults(planned: Plan, patch_set: PatchSet, choice: Choice) -> Iterator[str]:
    by_diff = plan(planned.target, patch_set, choice, edit=True, via="diff")
    for fix_plan, other in zip(planned.fixes, by_diff.fixes, strict=True):
        if fix_plan.changes and fix_plan.via == "diff" and not fix_plan.fix.imported:
            yield f"{fix_plan.fix.id}: only its diff fits. Mend the recipe's site."
        elif fix_plan.changes and not other.changes:
            yield f"{fix_plan.fix.id}: no stored diff fits. Make one with `sm12x rebase`."
        elif fix_plan.changes != other.changes:
            yield f"{fix_plan.fix.id}: the codemod and the diff differ. Run `sm12x rebase`."
