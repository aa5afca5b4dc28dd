"""Checks that the recipes and their diffs still match upstream."""

from collections.abc import Iterator
from pathlib import Path

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.patchsets.choice import Choice
from sm12x_patcher.patchsets.engine import Engine
from sm12x_patcher.patchsets.patchset import PatchSet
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
    patch_set: str | Path | None = None,
    choice: Choice = DEFAULTS,
    engine: str | None = None,
    index_url: str | None = None,
) -> VerifyReport:
    """Checks every fix, opt-in ones too. Without a target, on each pin that can be had."""
    recipes = PatchSet(patch_set)
    report = VerifyReport(targets=[])
    if target is None:
        targets, engines = [], [recipes.engine(engine)] if engine else recipes.engines
    else:
        targets = open_targets(target, recipes, engine=engine, index_url=index_url)
        engines = [found.engine for found in targets]
    choice.check([fix for each in engines for fix in recipes.fixes(each)])
    shown = [(each, fix) for each in engines for fix in recipes.fixes(each) if choice.shows(fix)]
    report.problems += (fault for pair in shown for fault in failed_examples(*pair))
    if target is None:
        wanted = [each for each in engines if any(owner is each for owner, _ in shown)]
        targets = list(_pins(wanted, index_url, report))
        if not targets and report.ok:
            raise Sm12xError(" ".join(["No pin was checked. Name a target.", *report.notices]))
    report.targets += (_verified(found, recipes, choice) for found in targets)
    return report


def _pins(engines: list[Engine], index_url: str | None, report: VerifyReport) -> Iterator[Target]:
    for engine in engines:
        try:
            yield open_pin(engine, index_url)
        except Sm12xError as error:
            report.not_checked.append(engine.name)
            report.notices.append(f"{engine.name} {engine.pin} is not checked: {error}")


def _verified(target: Target, recipes: PatchSet, choice: Choice) -> TargetReport:
    together = plan(target, recipes, choice, edit=True)
    report = describe(together)
    report.notices = []
    report.problems += (
        f"{entry.fix.id}: drifted"
        for entry in together.fixes
        if entry.state is State.DRIFTED and not entry.chosen
    )
    report.problems += _diff_faults(together, recipes, choice)
    # A user may pick any one fix, so its diff must also fit without the others.
    for entry in together.fixes:
        if entry.state is State.NEEDED and entry.via and not entry.fix.imported:
            alone = Choice(only=[entry.fix.id])
            planned = plan(target, recipes, alone, edit=True)
            report.problems += (f"{e.fix.id}: {e.reason}" for e in planned.blocked)
            report.problems += _diff_faults(planned, recipes, alone)
    report.problems = list(dict.fromkeys(report.problems))
    return report


def _diff_faults(planned: Plan, recipes: PatchSet, choice: Choice) -> Iterator[str]:
    by_diff = plan(planned.target, recipes, choice, edit=True, via="diff")
    for entry, other in zip(planned.fixes, by_diff.fixes, strict=True):
        if entry.changes and entry.via == "diff" and not entry.fix.imported:
            yield f"{entry.fix.id}: only its diff fits. Mend the recipe's site."
        elif entry.changes and not other.changes:
            yield f"{entry.fix.id}: no stored diff fits. Make one with `sm12x rebase`."
        elif entry.changes != other.changes:
            yield f"{entry.fix.id}: the codemod and the diff differ. Run `sm12x rebase`."
