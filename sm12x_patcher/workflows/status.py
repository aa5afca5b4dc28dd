"""Reads each fix's state."""

from pathlib import Path

from sm12x_patcher.patchsets.choice import Choice
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.planning.model import State
from sm12x_patcher.planning.planner import DEFAULTS, plan
from sm12x_patcher.trees.opening import open_targets
from sm12x_patcher.workflows.report import Report, describe


def status(
    target: str | Path | None = None,
    *,
    patch_set: str | Path | None = None,
    choice: Choice = DEFAULTS,
    check: bool = False,
    engine: str | None = None,
    index_url: str | None = None,
) -> Report:
    """Never writes. With `check`, a chosen fix that is needed counts as a problem too."""
    recipes = PatchSet(patch_set)
    targets = open_targets(target, recipes, engine=engine, index_url=index_url)
    choice.check([fix for found in targets for fix in recipes.fixes(found.engine)])
    report = Report(targets=[describe(plan(found, recipes, choice)) for found in targets])
    for part in report.targets if check else ():
        if needed := [fix.id for fix in part.fixes if fix.chosen and fix.state is State.NEEDED]:
            part.problems.append(f"Needed: {', '.join(needed)}. Run `sm12x apply`.")
    return report
