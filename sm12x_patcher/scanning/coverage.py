"""What the patch set says of a gate: a recipe that covers it, or a reason to leave it alone."""

import ast
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from sm12x_patcher.analysis.sites import SiteResult
from sm12x_patcher.analysis.source import Project, line_of, line_span, names_scope
from sm12x_patcher.patchsets.engine import Engine
from sm12x_patcher.patchsets.fix import Fix
from sm12x_patcher.planning.inspection import inspect
from sm12x_patcher.planning.model import Place
from sm12x_patcher.scanning.gates import Found
from sm12x_patcher.trees.target import Target


def covered_places(target: Target, fixes: Sequence[Fix], project: Project) -> dict[Place, str]:
    """Where the planner finds each recipe's gates. A default fix wins over an opt-in one."""
    ranked = sorted((fix for fix in fixes if fix.site), key=lambda fix: fix.default)
    return {place: fix.id for fix in ranked for place in _places(target, fix, project)}


def _places(target: Target, fix: Fix, project: Project) -> Iterator[Place]:
    python_part = replace(fix, text_site=(), compiled=False)
    for finding in inspect(target, python_part, project).findings:
        if isinstance(finding.verdict, SiteResult) and (finding.broken or finding.marked):
            yield finding.place
            if gate := finding.verdict.spot.gate():
                yield Place(finding.place.path, line_of(gate))


def covering_fix(gate: Found, covered: dict[Place, str]) -> str | None:
    first, last = line_span(gate.node)
    places = (Place(gate.module.path, line) for line in range(first, last + 1))
    return next((covered[place] for place in places if place in covered), None)


def reason_to_leave(gate: Found, engine: Engine) -> str | None:
    statement = gate.module.statement_of(gate.node)
    # An `else` or `elif` belongs to other gates.
    end = statement.body[-1] if isinstance(statement, ast.If) else statement
    text = b"".join(gate.module.lines[statement.lineno - 1 : end.end_lineno]).decode()
    entries = (e for e in engine.leave_alone if names_scope(e.scope, gate.scope) and e.near in text)
    return next((entry.reason for entry in entries), None)
