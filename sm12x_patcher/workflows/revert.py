"""Takes fixes out of a checkout or an environment."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from sm12x_patcher.diffs.make import make_diff
from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.patchsets.choice import Choice
from sm12x_patcher.patchsets.patchset import PatchSet, Sets, open_sets
from sm12x_patcher.planning.model import Change, new_bytes
from sm12x_patcher.planning.planner import DEFAULTS, plan
from sm12x_patcher.planning.undo import AppliedFix, all_layers, without
from sm12x_patcher.trees.receipts import ReceiptEntry, folder_entries
from sm12x_patcher.trees.target import Target
from sm12x_patcher.workflows.report import Report, TargetReport, describe
from sm12x_patcher.workflows.workspace import real_paths, workspace
from sm12x_patcher.writing import receipt


@dataclass
class _Undoing:
    target: Target
    ids: set[str] = field(default_factory=set)
    changes: dict[str, Change] = field(default_factory=dict)
    # What the folder's receipt holds afterwards.
    entries: list[ReceiptEntry] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def revert(
    target: str | Path | None = None,
    *,
    patch_set: Sets = None,
    choice: Choice = DEFAULTS,
    keep_edits: bool = False,
    dry_run: bool = False,
    engine: str | None = None,
    index_url: str | None = None,
) -> Report:
    """Restores the original bytes. Files edited since need `keep_edits`, which keeps the edits."""
    patch_set = open_sets(patch_set)
    with workspace(
        target, patch_set, choice, engine=engine, index_url=index_url, dry_run=dry_run
    ) as space:
        jobs = [
            _plan_undoing(found, patch_set, choice, keep_edits) for found in space.context.targets
        ]
        stopped = any(job.problems for job in jobs)
        writing = not (stopped or dry_run)
        report = Report(
            targets=[_describe(job, patch_set, choice, writing) for job in jobs],
            notices=space.notices,
        )
        if writing:
            space.write([(job.target, job.changes | _new_receipt(job)) for job in jobs])
        elif not stopped:
            report.diff = "".join(make_diff(real_paths(job.target, job.changes)) for job in jobs)
    if stopped:
        report.notices.append("Nothing was changed.")
    elif not any(job.ids for job in jobs):
        report.notices.append("No file was changed: none of the fixes is applied.")
    return report


def _plan_undoing(
    target: Target, patch_set: PatchSet, choice: Choice, keep_edits: bool
) -> _Undoing:
    fixes = {fix.id: fix for fix in patch_set.fixes(target.engine)}
    layers = all_layers(target, patch_set)[::-1]
    present = {layer.id for layer in layers}
    # A receipt may name fixes of another patch set.
    unknown = set() if choice.only else present - set(fixes)
    ids = unknown | {name for name in present & set(fixes) if choice.shows(fixes[name])}
    for fix in (fix for fix in fixes.values() if fix.id in present - ids):
        for need in ids.intersection(fix.requires):
            raise Sm12xError(f"{fix.id} is applied and requires {need}. Revert both, or neither.")

    # A fix that stays, but lies on top of one that goes, is lifted and then applied afresh:
    # it may rely on an import that the other one brought.
    lifted: list[AppliedFix] = []
    job = _Undoing(target, ids)
    recorded = folder_entries(target)
    for layer in layers:
        if layer.id in ids or any(layer.paths & below.paths for below in lifted):
            lifted.append(layer)
            job.problems += _obstacles(target, layer, keep_edits)
            if layer.stored_diff and layer.id in ids:
                job.notices.append(f"{layer.id} has no receipt: {layer.stored_diff.name} is used.")
        elif layer.entry and layer.entry in recorded:
            job.entries.append(layer.entry)
    if job.problems:
        return job
    if stale := {entry.id for entry in recorded} - present:
        names = ", ".join(sorted(stale))
        job.notices.append(f"The receipt was stale: the files no longer hold {names}.")

    result = without(target, lifted[::-1])
    paths = {path for layer in lifted for path in layer.paths}
    if staying := sorted({layer.id for layer in lifted} - ids):
        again = plan(result, patch_set, Choice(only=staying), edit=True)
        for name in sorted(set(staying) - {step.fix.id for step in again.steps}):
            job.problems.append(f"{name} does not apply without the others. Revert it too.")
        job.entries += [receipt.record(step, target.version) for step in again.steps]
        result = result.changed(new_bytes(again.changes))
        paths.update(again.changes)
    job.changes = {path: Change(target.tree.read(path), result.tree.read(path)) for path in paths}
    return job


def _obstacles(target: Target, layer: AppliedFix, keep_edits: bool) -> list[str]:
    stuck = [
        f"{layer.id} cannot be taken out of {target.real_path(path)}: {reason}. "
        f"Restore the file by hand or by a reinstall, or go on with --skip {layer.id}."
        for path, reason in layer.stuck.items()
    ]
    edited = [
        f"{target.real_path(path)} has changed since {layer.id} was applied. "
        "With --keep-edits, only the fix's own lines are taken out."
        for path in layer.edited
    ]
    return stuck if keep_edits else stuck + edited


def _new_receipt(job: _Undoing) -> dict[str, Change]:
    unchanged = job.entries == folder_entries(job.target)
    return {} if unchanged else receipt.rewritten(job.target, job.entries)


def _describe(job: _Undoing, patch_set: PatchSet, choice: Choice, written: bool) -> TargetReport:
    target = job.target
    if written:
        target = replace(target.changed(new_bytes(job.changes)), recorded=target.recorded - job.ids)
    # Asked for by name, fixes that conflict would be refused, though any may be reverted.
    report = describe(plan(target, patch_set))
    shown = {fix.id for fix in patch_set.fixes(target.engine) if choice.shows(fix)}
    report.fixes = [fix for fix in report.fixes if fix.id in shown]
    for fix in report.fixes:
        fix.chosen, fix.changed = True, written and fix.id in job.ids
    report.notices, report.problems = job.notices, job.problems
    return report
