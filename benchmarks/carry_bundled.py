"""Each bundled Python fix's oldest diff on all later releases. The codemod is the oracle."""

from collections.abc import Iterator

from benchmarks.carry_tools import Answer, Diff, Referee, on_disk
from sm12x_patcher.diffs.exact import apply_diff
from sm12x_patcher.diffs.read import read_diff
from sm12x_patcher.diffs.stored import stored_diffs
from sm12x_patcher.patchsets.choice import Choice
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.planning.model import FixPlan, State
from sm12x_patcher.planning.planner import plan
from sm12x_patcher.trees.target import Target
from tests.releases import RELEASES

BUNDLED = PatchSet()


def oldest_diffs() -> Iterator[Diff]:
    for engine in map(BUNDLED.engine, RELEASES):
        for fix in (fix for fix in BUNDLED.fixes(engine) if not fix.compiled):
            path = stored_diffs(BUNDLED, engine, fix)[-1].path
            tree = on_disk(engine.name, path.stem).tree
            changes = apply_diff(read_diff(path.read_text(), path.name), tree)
            before = {name: tree.read(name) or b"" for name in changes}
            after = {name: data or b"" for name, data in changes.items()}
            yield Diff(engine.name, path.stem, fix.id, path.read_bytes(), before, after)


def releases(diff: Diff) -> list[str]:
    versions = RELEASES[diff.engine]
    return versions[versions.index(diff.base) + 1 :]


def referee(diff: Diff, target: Target) -> Referee:
    def by_codemod(target: Target) -> FixPlan:
        entries = plan(target, BUNDLED, Choice(only=[diff.name]), via="codemod").fixes
        return next(entry for entry in entries if entry.fix.id == diff.name)

    truth = by_codemod(target).state

    def fault(answer: Answer) -> str:
        if answer.landed:
            return "" if truth is State.LANDED else "false landing"
        if truth is State.LANDED:
            return "needless"
        cured = by_codemod(target.changed(answer.files)).state in (State.APPLIED, State.LANDED)
        return "" if cured else "not cured"

    return Referee(f"Bundled fixes, where they are {truth}", fault)
