"""Moves a patch set to another release."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.patchsets.choice import Choice
from sm12x_patcher.patchsets.patchset import PatchSet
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
    patch_set: str | Path | None = None,
    dry_run: bool = False,
    keep_going: bool = False,
    context: int = 3,
    index_url: str | None = None,
) -> RebaseReport:
    """Moves the pin, adds the diffs that are missing and records what has landed."""
    if patch_set is None and not dry_run:
        raise Sm12xError(
            "rebase changes a patch set, and the bundled one is not yours to change. "
            "Make a copy with `sm12x init DIR` and give --set DIR, or preview with --dry-run."
        )
    root = PatchSet(patch_set).root
    with nullcontext() if dry_run else locked(root) as folder:
        recipes = PatchSet(patch_set)
        owner = recipes.engine(engine)
        if isinstance(onto, str) and parse_version(onto) and not os.path.exists(onto):
            onto = f"{owner.name}=={onto}"
        target = open_target(onto, recipes, engine=owner.name, index_url=index_url)
        report, wanted = _plan_move(target, recipes, context)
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
    target: Target, recipes: PatchSet, context: int
) -> tuple[RebaseReport, dict[str, bytes]]:
    """The report, and the files that the set must hold, by their path in it."""
    engine = target.engine
    entries = plan(target, recipes, edit=True).fixes
    if applied := [entry.fix.id for entry in entries if entry.state is State.APPLIED]:
        raise Sm12xError(
            f"{target.label} already holds {', '.join(applied)}. Rebase onto upstream's own code."
        )
    pin, base = _pin_and_base(target)
    report = RebaseReport(engine=engine.name, old=engine.pin, new=pin, fixes=[])
    diffs = SetDiffs(target, recipes, context)
    wanted: dict[str, bytes] = {}

    def set_keys(path: Path, keys: dict[str, str | None]) -> None:
        wanted[path.relative_to(recipes.root).as_posix()] = with_keys(path.read_bytes(), keys)

    if pin != engine.pin:
        set_keys(recipes.engine_path(engine), {"pin": pin})
    for entry in entries:
        fix = entry.fix
        entry, *stacked = _ways(target, recipes, entry, entries)
        row = describe_fix(target, recipes, entry)
        report.fixes.append(row)
        if entry.changes:
            row.diff = diffs.cover(entry, base)
            row.new_diff = row.diff in diffs.new
        for other in stacked:
            if other.changes:
                diffs.cover(other, f"{base}+stacked")
            else:
                report.problems.append(f"{fix.id}, beside the default fixes: {other.reason}")
        if entry.via == "diff":
            report.problems.append(f"{fix.id}: only its diff still fits. {entry.reason}")
        if keys := _landing(entry, target.version, pin):
            set_keys(recipes.recipe_path(engine, fix), keys)
            row.landed_in = keys["landed_in"]
            if entry.state is State.NEEDED:
                report.notices.append(
                    f"{fix.id} had landed in {fix.landed_in}, and is needed again."
                )
        if entry.state is State.DRIFTED:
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
    target: Target, recipes: PatchSet, entry: FixPlan, entries: Sequence[FixPlan]
) -> list[FixPlan]:
    """The fix by itself and, where that may differ, on top of the default fixes before it.

    Those may have changed its context, or brought an import that it needs.
    """

    def planned(choice: Choice) -> FixPlan:
        again = plan(target, recipes, choice, edit=True)
        return next(other for other in again.fixes if other.fix is entry.fix)

    if entry.state is not State.NEEDED:
        return [entry]
    on_top = entry if entry.chosen else None
    earlier = {path for other in entries[: entries.index(entry)] for path in other.changes}
    names = [entry.fix.id]
    if earlier.isdisjoint(site.path for site in entry.sites):
        return [on_top or planned(Choice(only=names))]
    stacked = on_top or planned(Choice(also=names))
    # An imported diff is part of a series, and always lies on those before it.
    return [stacked] if entry.fix.imported else [planned(Choice(only=names)), stacked]


def _landing(entry: FixPlan, version: str | None, pin: str) -> dict[str, str | None]:
    """The recipe's keys that change. A release before the landing does not undo its record."""
    new, recorded = parse_version(version or ""), entry.fix.landed_in
    if entry.state is State.LANDED and not recorded:
        return {"landed_in": new.public if new else pin, "upstream_status": "Backport"}
    landed = parse_version(recorded)
    if entry.state is State.NEEDED and new and landed and new >= landed:
        return {"landed_in": None, "upstream_status": "Pending"}
    return {}
