"""The report of both kinds of rebase. Its fields are the JSON."""

from msgspec import Struct

from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.planning.model import FixPlan, State
from sm12x_patcher.trees.target import Target
from sm12x_patcher.workflows.explain_drift import then_and_now
from sm12x_patcher.workflows.report import SiteReport


class RebasedFix(Struct, kw_only=True):
    id: str
    # On the new base.
    state: State
    # "carried" for a fix that is still needed, else the state.
    outcome: str
    # The stored diff that covers the new base, and whether this run made it.
    diff: str | None = None
    new_diff: bool = False
    landed_in: str | None = None
    reason: str
    sites: list[SiteReport]
    detail: str


class RebaseReport(Struct, kw_only=True):
    engine: str
    # The pins of a patch set, or the base commits of a fork.
    old: str
    new: str
    fixes: list[RebasedFix]
    # Whether anything was written, and the set's files that were or would be.
    changed: bool = False
    files: list[str] = []
    # A fork's new branch, and the subjects of the user's commits that go onto it.
    branch: str | None = None
    replayed: list[str] = []
    notices: list[str] = []
    problems: list[str] = []

    @property
    def ok(self) -> bool:
        return not self.problems


def describe_fix(target: Target, patch_set: PatchSet, fix_plan: FixPlan) -> RebasedFix:
    state = fix_plan.state
    return RebasedFix(
        id=fix_plan.fix.id,
        state=state,
        outcome="carried" if state in (State.NEEDED, State.APPLIED) else state.value,
        landed_in=fix_plan.fix.landed_in or None,
        reason=fix_plan.reason,
        sites=[SiteReport(target.real_path(path), line) for path, line in fix_plan.sites],
        detail=then_and_now(target, patch_set, fix_plan) if state is State.DRIFTED else "",
    )
