"""The diffs that a patch set lacks for a release."""

from contextlib import suppress
from dataclasses import dataclass, field

from sm12x_patcher.diffs.exact import Mismatch, apply_diff
from sm12x_patcher.diffs.make import make_diff
from sm12x_patcher.diffs.read import read_diff
from sm12x_patcher.diffs.stored import stored_diffs
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.planning.model import FixPlan, new_bytes
from sm12x_patcher.text import decode, encode
from sm12x_patcher.trees.target import Target


@dataclass
class MissingDiffs:
    target: Target
    patch_set: PatchSet
    context: int
    # The files to write, by their path in the last set. None deletes one.
    new: dict[str, bytes | None] = field(default_factory=dict)

    def cover(self, fix_plan: FixPlan, base: str) -> str:
        """Return the path of a diff that gives the fix's bytes. If none does, make `base`'s."""
        root, engine = self.patch_set.root, self.target.engine
        folder = self.patch_set.diff_folder(engine, fix_plan.fix).relative_to(root).as_posix()
        stored = stored_diffs(self.patch_set, engine, fix_plan.fix)
        known = {f"{folder}/{diff.path.name}": diff.data for diff in stored}
        for path, made in self.new.items():
            if made and path.startswith(f"{folder}/") and path.endswith(".patch"):
                known[path] = made
        for path, data in known.items():
            if self._covers(fix_plan, decode(data), str(root / path)):
                return path
        path = f"{folder}/{base}.patch"
        if fix_plan.fix.imported:
            from sm12x_patcher.planning.imported_fix import refreshed_files

            self.new |= refreshed_files(self.target, self.patch_set, fix_plan, base)
        else:
            self.new[path] = encode(make_diff(fix_plan.changes, context=self.context))
            # A record would make it pass for the diff made by hand that it replaces.
            self.new[f"{folder}/{base}.json"] = None
        return path

    def _covers(self, fix_plan: FixPlan, diff: str, name: str) -> bool:
        # A diff without context does not stand in for a full one.
        if self.context and not fix_plan.fix.imported and "\n " not in diff:
            return False
        before = self.target.changed({path: old for path, (old, _) in fix_plan.changes.items()})
        with suppress(Mismatch):
            return apply_diff(read_diff(diff, name), before.tree) == new_bytes(fix_plan.changes)
        return False
