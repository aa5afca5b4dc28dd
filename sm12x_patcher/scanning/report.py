"""What `scan` reports. The fields are the JSON."""

from collections import Counter
from collections.abc import Callable, Hashable

from msgspec import Struct

from sm12x_patcher.scanning.kinds import Kind


class Gate(Struct, kw_only=True):
    path: str
    line: int
    # None for a gate that could not be evaluated.
    kind: Kind | None
    passes: list[int]
    covered_by: str | None = None
    leave_alone: str | None = None
    # The class, function or module constant that holds it.
    scope: str
    condition: str
    # The condition, with `...` for the parts that do not mention the GPU.
    gist: str


class ScanReport(Struct, kw_only=True):
    engine: str
    version: str | None
    # The target whose gates are left out.
    since: str | None
    gates: list[Gate]
    # Of each kind, listed or not.
    counts: dict[Kind, int]
    # Every gate of the target that was evaluated, odd or not.
    evaluated: int
    not_evaluated: int
    not_evaluated_gates: list[Gate]
    notices: list[str]


# A gate is the same one after a move, after a rename, or in another spelling.
_LIKENESSES: tuple[Callable[[Gate], Hashable], ...] = (
    lambda gate: (gate.path, gate.scope, gate.condition),
    lambda gate: (gate.scope, gate.condition),
    lambda gate: (gate.path, gate.condition),
    lambda gate: (gate.path, gate.scope, *gate.passes),
)


def new_since(gates: list[Gate], earlier: list[Gate]) -> list[Gate]:
    """Return the gates that are new. Each earlier one accounts for one of the same kind."""
    for likeness in _LIKENESSES:
        gates, earlier = _without(gates, earlier, likeness), _without(earlier, gates, likeness)
    return gates


def _without(
    gates: list[Gate], others: list[Gate], likeness: Callable[[Gate], Hashable]
) -> list[Gate]:
    """Return the gates that are left once each of the others has taken one that is like it."""
    unmatched = Counter((gate.kind, likeness(gate)) for gate in others)
    kept = []
    for gate in gates:
        unmatched[gate.kind, likeness(gate)] -= 1
        if unmatched[gate.kind, likeness(gate)] < 0:
            kept.append(gate)
    return kept
