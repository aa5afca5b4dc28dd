"""Lists the gates that treat SM12x oddly, and drafts a recipe for one. Neither edits anything."""

import ast
import re
from dataclasses import replace
from pathlib import Path

from msgspec import Struct

from sm12x_patcher.analysis.source import line_span
from sm12x_patcher.errors import AttentionError, Drift, Sm12xError, suggest
from sm12x_patcher.patchsets.patchset import Sets, open_sets
from sm12x_patcher.planning.model import State
from sm12x_patcher.scanning.coverage import covering_fixes, reason_to_leave
from sm12x_patcher.scanning.gates import Found
from sm12x_patcher.scanning.kinds import SPLITS, Kind
from sm12x_patcher.scanning.report import Gate, ScanReport, new_since
from sm12x_patcher.scanning.survey import Survey
from sm12x_patcher.trees.opening import open_target
from sm12x_patcher.trees.target import Target


class Draft(Struct, kw_only=True):
    id: str
    engine: str
    recipe: str
    # On the target. A draft that is not `needed` is never returned.
    state: State
    notices: list[str]


def scan(
    target: str | Path | None = None,
    *,
    since: str | Path | None = None,
    all_kinds: bool = False,
    patch_set: Sets = None,
    engine: str | None = None,
    index_url: str | None = None,
) -> ScanReport:
    """Return the gates that part SM120 from SM121 or, with `all_kinds`, all the odd ones."""
    patch_set = open_sets(patch_set)
    opened = open_target(target, patch_set, engine=engine, index_url=index_url)
    fixes = patch_set.fixes(opened.engine)
    base = None
    if since is not None:
        base = open_target(since, patch_set, engine=opened.engine.name, index_url=index_url)

    survey = Survey(opened)
    found = list(survey.gates())
    in_memory = replace(opened, tree=survey.project.tree)
    notable = list(filter(_is_notable, found))
    covered = covering_fixes(in_memory, fixes, survey.project, notable)
    gates = []
    for one in notable:
        gates.append(gate := _describe(opened, one))
        gate.covered_by = covered.get(one)
        gate.leave_alone = None if gate.covered_by else reason_to_leave(one, opened.engine)
    if base:
        earlier = filter(_is_notable, Survey(base).gates())
        gates = new_since(gates, [_describe(opened, one) for one in earlier])

    by_kind = {kind: [gate for gate in gates if gate.kind is kind] for kind in Kind}
    unevaluated = [gate for gate in gates if gate.kind is None]
    return ScanReport(
        engine=opened.engine.name,
        version=opened.version,
        since=(base.version or base.label) if base else None,
        gates=[gate for kind in (Kind if all_kinds else SPLITS) for gate in by_kind[kind]],
        counts={kind: len(listed) for kind, listed in by_kind.items()},
        evaluated=len([one for one in found if one.evaluated]),
        not_evaluated=len(unevaluated),
        not_evaluated_gates=unevaluated if all_kinds else [],
        notices=[f"{error}. It is not scanned in full." for error in survey.unreadable],
    )


def _is_notable(found: Found) -> bool:
    return found.kind is not None or not found.evaluated


def _describe(target: Target, found: Found) -> Gate:
    return Gate(
        path=target.real_path(found.module.path),
        line=found.node.lineno,
        kind=found.kind,
        passes=found.passes,
        scope=found.scope,
        condition=_code(found.node),
        gist=_code(found.gist or found.node),
    )


def _code(node: ast.expr) -> str:
    try:
        return ast.unparse(node)
    except (RecursionError, ValueError):
        return "(too long to show)"


def draft_recipe(
    target: str | Path | None,
    place: str,
    *,
    fix_id: str | None = None,
    patch_set: Sets = None,
    engine: str | None = None,
    index_url: str | None = None,
) -> Draft:
    """Return a starter recipe for the gate at `place`, which is PATH:LINE as `scan` prints it.

    Raises `AttentionError` if no recipe that can be drafted applies to the target.
    """
    from sm12x_patcher.scanning.draft import draft, name_for

    if not (parts := re.fullmatch(r"(?:\./)?(.+):([0-9]{1,9})", place.strip())):
        raise Sm12xError(f"'{place}' is not PATH:LINE. Copy a place from `sm12x scan`.")
    if fix_id is not None and not re.fullmatch(r"[A-Za-z0-9][\w.-]*", fix_id, re.ASCII):
        raise Sm12xError(f"'{fix_id}' cannot name a fix. Use letters, digits, '.', '_' and '-'.")
    if fix_id is not None and fix_id.lower() == "engine":
        raise Sm12xError("'engine' cannot name a fix: engine.toml describes the engine.")
    patch_set = open_sets(patch_set)
    opened = open_target(target, patch_set, engine=engine, index_url=index_url)
    gate = _gate_at(opened, parts[1], int(parts[2]))
    fix_id = fix_id or name_for(gate)
    try:
        recipe = draft(opened, patch_set, gate, fix_id)
    except Drift as drift:
        raise AttentionError(
            f"No recipe can be drafted for {place}: {drift}. "
            "Write the site by hand, and try it with `sm12x status --fix ID --explain`."
        ) from drift
    notices = []
    if reason := reason_to_leave(gate, opened.engine):
        notices.append(f"This gate is marked to be left alone: {reason}")
    if fix_id in {fix.id for fix in patch_set.fixes(opened.engine)}:
        notices.append(f"The set has a fix named {fix_id} already. Choose another with --id.")
    return Draft(
        id=fix_id, engine=opened.engine.name, recipe=recipe, state=State.NEEDED, notices=notices
    )


def _gate_at(target: Target, path: str, line: int) -> Found:
    survey = Survey(target)
    known = {target.real_path(file): file for file in survey.project.tree.paths()}
    if path not in known:
        hint = suggest(path, known).partition("Choose from")[0]
        raise Sm12xError(f"'{path}' is not among the scanned files. {hint or 'See `sm12x scan`.'}")
    gates = [gate for gate in survey.gates(known[path]) if gate.kind]
    here = [gate for gate in gates if gate.node.lineno <= line <= line_span(gate.node)[1]]
    if not here:
        lines = ", ".join(dict.fromkeys(str(gate.node.lineno) for gate in gates))
        raise Sm12xError(
            f"No gate at {path}:{line} treats SM12x oddly. "
            + (f"That file has some at line {lines}." if lines else "See `sm12x scan --all`.")
        )
    return max(here, key=lambda gate: gate.node.lineno)
