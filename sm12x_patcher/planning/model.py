"""What the planner returns."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple

from sm12x_patcher.patchsets.fix import Fix
from sm12x_patcher.trees.target import Target

Via = Literal["codemod", "diff"]


class State(StrEnum):
    NEEDED = "needed"
    APPLIED = "applied"
    LANDED = "landed"
    ABSENT = "absent"
    DRIFTED = "drifted"
    NEEDS_SOURCE = "needs-source"


class Place(NamedTuple):
    path: str
    line: int


class Change(NamedTuple):
    """A file before and after. None stands for no file."""

    before: bytes | None
    after: bytes | None


@dataclass(frozen=True)
class FixPlan:
    """One fix on one tree. All paths are tree paths."""

    fix: Fix
    # As the fix was found, before any of `changes`.
    state: State
    reason: str = ""
    # For a drifted fix, the nearest candidates.
    sites: tuple[Place, ...] = ()
    via: Via | None = None
    chosen: bool = False
    # Filled for a chosen, needed fix. Each `before` includes the changes of the fixes before it.
    changes: Mapping[str, Change] = field(default_factory=dict)
    # Further lines that explain a drift.
    detail: str = ""


@dataclass(frozen=True)
class Plan:
    target: Target
    # Every fix that is shown or chosen, in the order in which they apply.
    fixes: tuple[FixPlan, ...]
    notices: tuple[str, ...] = ()
    # Those of `fixes` that were asked for by name.
    named: frozenset[str] = frozenset()

    @property
    def steps(self) -> list[FixPlan]:
        """The fixes that change something."""
        return [entry for entry in self.fixes if entry.changes]

    @property
    def changes(self) -> dict[str, Change]:
        return combine(entry.changes for entry in self.fixes)

    @property
    def blocked(self) -> list[FixPlan]:
        """The chosen fixes that need attention."""
        return [
            entry
            for entry in self.fixes
            if (entry.chosen and entry.state is State.DRIFTED)
            or (entry.fix.id in self.named and entry.state is State.NEEDS_SOURCE)
        ]

    def digest(self, *, after: bool = False) -> str:
        """Names the contents of the files that the fixes touch, before or after the changes."""
        changes = self.changes
        touched = {place.path for entry in self.fixes for place in entry.sites}
        total = hashlib.sha256()
        for path in sorted(touched | set(changes)):
            data = changes[path].after if after and path in changes else self.target.tree.read(path)
            if data is not None:
                total.update(path.encode() + b"\0" + hashlib.sha256(data).digest())
        return total.hexdigest()[:12]


def combine(steps: Iterable[Mapping[str, Change]]) -> dict[str, Change]:
    """The net effect of changes that follow one another."""
    total: dict[str, Change] = {}
    for step in steps:
        for path, change in step.items():
            total[path] = Change(total.get(path, change).before, change.after)
    return {path: change for path, change in total.items() if change.before != change.after}


def new_bytes(changes: Mapping[str, Change]) -> dict[str, bytes | None]:
    """Changes in the form that an `Overlay` takes."""
    return {path: change.after for path, change in changes.items()}
