"""Which fixes a command acts on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sm12x_patcher.errors import Sm12xError, suggest
from sm12x_patcher.patchsets.fix import Fix


@dataclass(frozen=True)
class Choice:
    """`only` is --fix, `also` is --with, `skip` is --skip, `gpu` is --gpu, `groups` is --group."""

    only: Sequence[str] = ()
    also: Sequence[str] = ()
    skip: Sequence[str] = ()
    gpu: str | None = None
    groups: Sequence[str] = ()

    @property
    def named(self) -> set[str]:
        return {*self.only, *self.also}

    def check(self, fixes: Collection[Fix]) -> None:
        """Refuse a name that none of `fixes` has. Give those of every engine in the command."""
        known = {fix.id for fix in fixes}
        if unknown := {*self.named, *self.skip} - known:
            name = min(unknown)
            raise Sm12xError(f"There is no fix '{name}' for this target. {suggest(name, known)}")
        groups = {group for fix in fixes for group in fix.groups}
        if unknown := set(self.groups) - groups:
            name = min(unknown)
            raise Sm12xError(f"There is no group '{name}' for this target. {suggest(name, groups)}")
        if both := self.named & set(self.skip):
            raise Sm12xError(f"'{min(both)}' is both asked for and skipped. Drop one of the two.")
        if self.gpu not in (None, "sm120", "sm121"):
            raise Sm12xError(f"Unknown GPU '{self.gpu}'. Choose from: sm120, sm121.")

    def asks_for(self, fix: Fix) -> bool:
        """Tell whether the user asked for the fix, by its id or by one of its groups."""
        in_group = not set(self.groups).isdisjoint(fix.groups)
        return fix.id in self.named or (in_group and self._allows(fix))

    def shows(self, fix: Fix) -> bool:
        """Tell whether a report lists the fix. Reports list opt-in fixes that are not chosen."""
        return self.asks_for(fix) or (not self.only and self._allows(fix))

    def _allows(self, fix: Fix) -> bool:
        return fix.id not in self.skip and self.gpu in (None, *fix.gpus)


def conflict(one: Fix, other: Fix) -> bool:
    return one.id in other.conflicts or other.id in one.conflicts


def choose(fixes: Sequence[Fix], choice: Choice) -> tuple[list[Fix], list[str]]:
    """Return the chosen fixes in order, and a notice for each one that was added or dropped."""
    by_id = {fix.id: fix for fix in fixes}
    notices: list[str] = []
    asked = _asked_with_requirements(fixes, choice)
    chosen = set(asked)
    for fix in fixes:
        if fix.id in asked or not (fix.default and choice.shows(fix)):
            continue
        rival = next((name for name in sorted(asked) if conflict(fix, by_id[name])), None)
        unmet = next((name for name in fix.requires if name not in chosen), None)
        if rival:
            notices.append(f"{fix.id} is left out: it conflicts with {rival}.")
        elif unmet:
            notices.append(f"{fix.id} is left out: it requires {unmet}, which is not chosen.")
        else:
            chosen.add(fix.id)
    result = [fix for fix in fixes if fix.id in chosen]
    for fix in result:
        if not (choice.asks_for(fix) or (fix.default and choice.shows(fix))):
            notices.append(f"{fix.id} is added: a chosen fix requires it.")
        if rivals := chosen.intersection(fix.conflicts):
            first, second = sorted((fix.id, min(rivals)), key=list(by_id).index)
            raise Sm12xError(f"{first} and {second} conflict. Choose one of them.")
    return result, notices


def _asked_with_requirements(fixes: Sequence[Fix], choice: Choice) -> set[str]:
    asked = {fix.id for fix in fixes if choice.asks_for(fix)}
    for fix in reversed(fixes):
        if fix.id not in asked:
            continue
        if skipped := set(fix.requires) & set(choice.skip):
            need = min(skipped)
            raise Sm12xError(f"{fix.id} requires {need}, so {need} cannot be skipped.")
        asked.update(fix.requires)
    return asked
