"""Puts a user's diffs on their base, one after another, and finds which builds on which."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from sm12x_patcher.analysis.soundness import check_changes
from sm12x_patcher.diffs.carry.patch import RecordedDiff, is_optional, record_patch
from sm12x_patcher.diffs.carry.verdict import Presence
from sm12x_patcher.diffs.exact import Mismatch, apply_diff
from sm12x_patcher.diffs.model import FileDiff
from sm12x_patcher.diffs.prefix import to_tree_paths
from sm12x_patcher.errors import Drift, Sm12xError
from sm12x_patcher.planning.imported_fix import carry_soundly
from sm12x_patcher.text import decode
from sm12x_patcher.trees.target import Target
from sm12x_patcher.trees.tree import Overlay, Tree, is_below

_DEFINED = re.compile(
    r"^\s*(?:async )?(?:def|class) (\w+)|(?:^|self\.|^    (?=[A-Z]))(\w+) *[:=]", re.M
)


@dataclass
class SeriesEntry:
    id: str
    patch: RecordedDiff
    requires: tuple[str, ...]
    # The modules, functions, classes and attributes that it brings.
    names: set[str] = field(default_factory=set)


class ImportSeries:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.notices: list[str] = []
        self._changes: dict[str, bytes | None] = {}
        self._layers: list[SeriesEntry] = []

    @property
    def tree(self) -> Tree:
        return Overlay(self.target.tree, self._changes)

    def push(self, layer: SeriesEntry, changes: dict[str, bytes | None]) -> None:
        for path, after in changes.items():
            before = self.tree.read(path)
            layer.names |= _defined(after) - _words([decode(before or b"")])
            if before is None and (module := re.search(r"(\w+)(/__init__)?\.py$", path)):
                layer.names.add(module[1])
        self._changes |= changes
        self._layers.append(layer)

    def add(self, fix_id: str, files: list[FileDiff], name: str) -> SeriesEntry:
        """Checks a new diff against the base with the earlier ones on it."""
        files = to_tree_paths(files, self.target, self.tree, name)
        package = self.target.engine.package
        outside = [file for file in files if not is_below(file.path, package)]
        spare = [f for f in outside if is_optional(f, files, self.target) and not self._fits(f)]
        unchecked = [] if self.target.has_sources else [f for f in outside if f not in spare]
        checked = [file for file in files if file not in spare + unchecked]
        try:
            changes = self._applied(checked, name)
            check_changes(changes, self.tree)
        except Drift as drift:
            raise Sm12xError(f"{name}: {drift}. Mend the diff, or check --base.") from drift
        patch = record_patch(self.tree, changes, checked, unchecked, spare)
        if not patch.files:
            raise Sm12xError(f"{name} changes no file's contents. Leave it out.")
        if spare or unchecked:
            paths = ", ".join(file.path for file in spare + unchecked)
            self.notices.append(f"{fix_id}: kept, but not checked against this base: {paths}.")
        layer = SeriesEntry(fix_id, patch, self._requirements(patch))
        self.push(layer, changes)
        return layer

    def _fits(self, file: FileDiff) -> bool:
        with suppress(Mismatch):
            return self.target.has_sources and bool(apply_diff([file], self.tree, on_base=True))
        return False

    def _applied(self, files: list[FileDiff], name: str) -> dict[str, bytes | None]:
        try:
            return apply_diff(files, self.tree, on_base=True)
        except Mismatch as mismatch:
            problem = f"{name}, line {mismatch.line}: {mismatch}"
        # The diffs in a folder are often each made against the untouched base.
        with suppress(Mismatch):
            base = self.target.tree
            alone = record_patch(base, apply_diff(files, base, on_base=True), files)
            with suppress(Drift):
                if changes := alone.carry(self.target, self.tree).changes:
                    return changes
            rivals = ", ".join(
                layer.id for layer in self._layers if layer.patch.paths & alone.paths
            )
            raise Sm12xError(
                f"{name} fits the base, but repeats or undoes a change of {rivals}. "
                "Leave one of them out, or import it into another set."
            )
        with suppress(Mismatch):
            apply_diff(files, self.tree, reverse=True)
            raise Sm12xError(f"{problem}. The base has this change already: name one without it.")
        raise Sm12xError(f"{problem}. Give --base the release that the diff was made from.")

    def _requirements(self, patch: RecordedDiff) -> tuple[str, ...]:
        hunks = (hunk for file in patch.files for hunk in file.hunks)
        used = _words(text for hunk in hunks for sign, text in hunk.lines if sign == "+")
        by_name = {layer.id for layer in self._layers if layer.names & used}
        by_file = [layer.id for layer in self._layers if layer.patch.paths & patch.paths]
        needed = by_name
        if by_file and not self._stands_on(patch, by_name):
            needed = by_name | set(by_file)
            for candidate in by_file:
                if candidate not in by_name and self._stands_on(patch, needed - {candidate}):
                    needed.remove(candidate)
        return tuple(layer.id for layer in self._layers if layer.id in needed)

    def _stands_on(self, patch: RecordedDiff, ids: set[str]) -> bool:
        """Whether all of the patch applies with only these fixes, and theirs, beneath it."""
        ids = set(ids)
        for layer in reversed(self._layers):
            ids |= set(layer.requires) if layer.id in ids else set()
        changes: dict[str, bytes | None] = {}
        try:
            for layer in (layer for layer in self._layers if layer.id in ids):
                changes |= layer.patch.carry(
                    self.target, Overlay(self.target.tree, changes)
                ).changes
            carried = carry_soundly(patch, self.target, Overlay(self.target.tree, changes))
        except Drift:
            return False
        return set(carried.verdicts) == {Presence.NEEDED}


def _defined(data: bytes | None) -> set[str]:
    found = (one or other for one, other in _DEFINED.findall(decode(data or b"")))
    return {name for name in found if not name.startswith("__")} - {"logger"}


def _words(texts: Iterable[str]) -> set[str]:
    return {word for text in texts for word in re.findall(r"\w+", text)}
