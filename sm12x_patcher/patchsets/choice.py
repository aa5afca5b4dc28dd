"""Which fixes a command acts on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sm12x_patcher.errors import Sm12xError, suggest
from sm12x_patcher.patchsets.fix import Fix


@dataclass(frozen=True)
class Choice:
    """`only` is --fix, `also` is --with, `skip` is --skip and `gpu` is --gpu."""

    only: Sequence[str] = ()
    also: Sequence[str] = ()
    skip: Sequence[str] = ()
    gpu: str | None = None

    @property
    def named(self) -> set[str]:
        return {*self.only, *self.also}

    def check(self, fixes: Collection[Fix]) -> None:
        """Refuses a name that none of `fixes` has: those of every engine in the command."""
        known = {fix.id for fix in fixes}
        for name in sorted({*self.named, *self.skip} - known):
            raise Sm12xError(f"There is no fix '{name}' for this target. {suggest(name, known)}")
        for name in sorted(self.named & set(self.skip)):
            raise Sm12xError(f"'{name}' is both asked for and skipped. Drop one of the two.")
        if self.gpu not in (None, "sm120", "sm121"):
            raise Sm12xError(f"Unknown GPU '{self.gpu}'. Choose from: sm120, sm121.")

    def shows(self, fix: Fix) -> bool:
        """Whether a report lists the fix. Reports list opt-in fixes that are not chosen, too."""
        if fix.id in self.named:
            return True
        return not self.only and fix.id not in self.skip and self.gpu in (None, *fix.gpus)


def conflict(one: Fix, other: Fix) -> bool:
    return one.id in other.conflicts or other.id in one.conflicts


def choose(fixes: Sequence[Fix], choice: Choice) -> tuple[list[Fix], list[str]]:
    """The chosen fixes in order, and a notice for each one that was added or dropped."""
    by_id = {fix.id: fix for fix in fixes}
    notices: list[str] = []
    asked = choice.named & set(by_id)
    for fix in reversed(fixes):
        for need in fix.requires if fix.id in asked else ():
            if need in choice.skip:
                raise Sm12xError(f"{fix.id} requires {need}, so {need} cannot be skipped.")
            asked.add(need)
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
    for index, fix in enumerate(result):
        if not (fix.id in choice.named or (fix.default and choice.shows(fix))):
            notices.append(f"{fix.id} is added: a chosen fix requires it.")
        for other in result[:index]:
            if conflict(fix, other):
                raise Sm12xError(f"{other.id} and {fix.id} conflict. Choose one of them.")
    return result, notices
