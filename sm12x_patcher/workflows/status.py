"""Reads each fix's state."""

from pathlib import Path

from sm12x_patcher.patchsets.choice import Choice
from sm12x_patcher.patchsets.patchset import Sets
from sm12x_patcher.planning.model import State
from sm12x_patcher.planning.planner import DEFAULTS
from sm12x_patcher.workflows.context import open_context
from sm12x_patcher.workflows.report import Report, describe


def status(
    target: str | Path | None = None,
    *,
    patch_set: Sets = None,
    choice: Choice = DEFAULTS,
    check: bool = False,
    engine: str | None = None,
    index_url: str | None = None,
) -> Report:
    """Never writes. With `check`, a chosen fix that is needed counts as a problem too."""
    context = open_context(target, patch_set, choice, engine, index_url)
    report = Report(targets=[describe(planned) for planned in context.plans()])
    if check:
        for part in report.targets:
            if needed := [fix.id for fix in part.fixes if fix.chosen and fix.state is State.NEEDED]:
                part.problems.append(f"Needed: {', '.join(needed)}. Run `sm12x apply`.")
    return report
