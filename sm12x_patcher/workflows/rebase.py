"""Moves a patch set to another release."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from sm12x_patcher.diffs.stored import STACKED
from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.patchsets.choice import Choice
from sm12x_patcher.patchsets.patchset import PatchSet, Sets, open_sets, writable_root
from sm12x_patcher.planning.missing_diffs import SetDiffs
from sm12x_patcher.planning.model import FixPlan, State
from sm12x_patcher.planning.planner import plan
from sm12x_patcher.system.git import Repository
from sm12x_patcher.trees.layout import parse_version
from sm12x_patcher.trees.opening import open_target
from sm12x_patcher.trees.target import Target
from sm12x_patcher.workflows.rebase_report import RebaseReport, describe_fix
from sm12x_patcher.writing import files
from sm12x_patcher.writing.toml_edit import with_keys
from sm12x_patcher.writing.transaction import locked


def rebase(
    engine: str,
    onto: str | Path,
    *,
    patch_set: Sets = None,
    dry_run: bool = False,
    keep_going: bool = False,
    context: int = 3,
    index_url: str | None = None,
) -> RebaseReport:
    """Moves the pin, adds the diffs that are missing and records what has landed."""
    sets = patch_set
    root = open_sets(sets).root if dry_run else writable_root(open_sets(sets), "rebase")
    with nullcontext() if dry_run else locked(root) as folder:
        patch_set = open_sets(sets)
        owner = patch_set.engine(engine)
        if isinstance(onto, str) and parse_version(onto) and not os.path.exists(onto):
            onto = f"{owner.name}=={onto}"
        target = open_target(onto, patch_set, engine=owner.name, index_url=index_url)
        report, wanted = _plan_move(target, patch_set, context)
        changes = {path: (files.read(root / path), data) for path, data in wanted.items()}
        report.files = sorted(path for path, (old, new) in changes.items() if old != new)
        if folder:
            report.notices += folder.notices
        if report.problems and not keep_going:
            report.files = []
            report.notices.append("Mend the recipe, or move the other fixes with --keep-going.")
        elif folder:
            folder.write(changes)
            report.changed = bool(report.files)
    return report


def _plan_move(
    target: Target, patch_set: PatchSet, context: int
) -> tuple[RebaseReport, dict[str, bytes]]:
    """The report, and the files that the set must hold, by their path in it."""
    engine = target.engine
    fix_plans = plan(target, patch_set, edit=True).fixes
    if applied := [fix_plan.fix.id for fix_plan in fix_plans if fix_plan.state is State.APPLIED]:
        raise Sm12xError(
            f"{target.label} already holds {', '.join(applied)}. Rebase onto upstream's own code."
        )
    pin, base = _pin_and_base(target)
    report = RebaseReport(engine=engine.name, old=engine.pin, new=pin, fixes=[])
    diffs = SetDiffs(target, patch_set, context)
    wanted: dict[str, bytes] = {}

    def set_keys(path: Path, keys: dict[str, str | None]) -> None:
        wanted[path.relative_to(patch_set.root).as_posix()] = with_keys(path.read_bytes(), keys)

    if pin != engine.pin:
        set_keys(patch_set.engine_path(engine), {"pin": pin})
    for fix_plan in fix_plans:
        fix = fix_plan.fix
        fix_plan, *stacked = _ways(target, patch_set, fix_plan, fix_plans)
        row = describe_fix(target, patch_set, fix_plan)
        report.fixes.append(row)
        if fix_plan.changes:
            row.diff = diffs.cover(fix_plan, base)
            row.new_diff = row.diff in diffs.new
        for other in stacked:
            if other.changes:
                diffs.cover(other, base + STACKED)
            else:
                report.problems.append(f"{fix.id}, beside the default fixes: {other.reason}")
        if fix_plan.via == "diff":
            report.problems.append(f"{fix.id}: only its diff still fits. {fix_plan.reason}")
        if keys := _landing(fix_plan, target.version, pin):
            set_keys(patch_set.recipe_path(engine, fix), keys)
            row.landed_in = keys["landed_in"]
            if fix_plan.state is State.NEEDED:
                report.notices.append(
                    f"{fix.id} had landed in {fix.landed_in}, and is needed again."
                )
        if fix_plan.state is State.DRIFTED:
            report.problems.append(f"{fix.id}: drifted")
    return report, wanted | diffs.new


def _pin_and_base(target: Target) -> tuple[str, str]:
    """The new pin, which `verify` must be able to fetch, and the name for new diffs."""
    version = parse_version(target.version or "")
    commit = None
    if target.root and (target.root / ".git").exists():
        released = version and not (version.is_devrelease or version.local)
        if not (released and target.engine.on_index):
            commit = Repository(target.root).commit_of("HEAD")
    if commit:
        return commit, f"{version.public}+g{commit[:8]}" if version else commit[:12]
    if version is None:
        raise Sm12xError(
            f"{target.label} has no version and no commit to pin. Name a release or a checkout."
        )
    return version.public, version.public


def _ways(
    target: Target, patch_set: PatchSet, fix_plan: FixPlan, fix_plans: Sequence[FixPlan]
) -> list[FixPlan]:
    """The fix by itself and, where that may differ, on top of the default fixes before it.

    Those may have changed its context, or brought an import that it needs.
    """

    def planned(choice: Choice) -> FixPlan:
        again = plan(target, patch_set, choice, edit=True)
        return next(other for other in again.fixes if other.fix is fix_plan.fix)

    if fix_plan.state is not State.NEEDED:
        return [fix_plan]
    on_top = fix_plan if fix_plan.chosen else None
    earlier = {path for other in fix_plans[: fix_plans.index(fix_plan)] for path in other.changes}
    names = [fix_plan.fix.id]
    if earlier.isdisjoint(site.path for site in fix_plan.sites):
        return [on_top or planned(Choice(only=names))]
    stacked = on_top or planned(Choice(also=names))
    # An imported diff is part of a series, and always lies on those before it.
    return [stacked] if fix_plan.fix.imported else [planned(Choice(only=names)), stacked]


def _landing(fix_plan: FixPlan, version: str | None, pin: str) -> dict[str, str | None]:
    """The recipe's keys that change. A release before the landing does not undo its record."""
    new, recorded = parse_version(version or ""), fix_plan.fix.landed_in
    if fix_plan.state is State.LANDED and not recorded:
        return {"landed_in": new.public if new else pin, "upstream_status": "Backport"}
    landed = parse_version(recorded)
    if fix_plan.state is State.NEEDED and new and landed and new >= landed:
        return {"landed_in": None, "upstream_status": "Pending"}
    return {}
