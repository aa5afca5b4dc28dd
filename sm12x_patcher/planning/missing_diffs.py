"""The diffs that a patch set lacks for a release."""

from contextlib import suppress
from dataclasses import dataclass, field

from sm12x_patcher.diffs.exact import Mismatch, apply_diff
from sm12x_patcher.diffs.make import make_diff
from sm12x_patcher.diffs.read import read_diff
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.planning.model import FixPlan, new_bytes
from sm12x_patcher.text import decode, encode
from sm12x_patcher.trees.target import Target


@dataclass
class SetDiffs:
    target: Target
    patch_set: PatchSet
    context: int
    # The files to write, by their path in the set.
    new: dict[str, bytes] = field(default_factory=dict)

    def cover(self, entry: FixPlan, base: str) -> str:
        """The path of a diff that gives the entry's bytes. If none does, one is made for `base`."""
        root, engine = self.patch_set.root, self.target.engine
        folder = self.patch_set.diff_folder(engine, entry.fix).relative_to(root).as_posix()
        paths = self.patch_set.diff_paths(engine, entry.fix)
        known = {f"{folder}/{path.name}": path.read_bytes() for path in paths}
        known |= {path: data for path, data in self.new.items() if path.startswith(f"{folder}/")}
        for path, data in known.items():
            if self._covers(entry, decode(data), str(root / path)):
                return path
        path = f"{folder}/{base}.patch"
        if entry.fix.imported:
            from sm12x_patcher.planning.imported_fix import refreshed_files

            self.new |= refreshed_files(self.target, self.patch_set, entry, base)
        else:
            self.new[path] = encode(make_diff(entry.changes, context=self.context))
        return path

    def _covers(self, entry: FixPlan, diff: str, name: str) -> bool:
        # A diff without context does not stand in for a full one.
        if self.context and not entry.fix.imported and "\n " not in diff:
            return False
        before = self.target.changed({path: old for path, (old, _) in entry.changes.items()})
        with suppress(Mismatch):
            return apply_diff(read_diff(diff, name), before.tree) == new_bytes(entry.changes)
        return False
