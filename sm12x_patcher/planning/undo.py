"""Peels our fixes off a tree in memory, newest first, to learn what lay under each."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.version import Version

from sm12x_patcher.analysis.markers import has_marker
from sm12x_patcher.analysis.soundness import why_invalid
from sm12x_patcher.diffs.exact import Lines, Mismatch, apply_diff, find_hunk
from sm12x_patcher.diffs.model import FileDiff, Hunk
from sm12x_patcher.diffs.read import read_diff
from sm12x_patcher.diffs.stored import StoredDiff, stored_diffs, suited_to
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.planning.model import FixPlan, State
from sm12x_patcher.planning.planner import plan
from sm12x_patcher.text import decode, fingerprint, split_lines
from sm12x_patcher.trees.layout import parse_version
from sm12x_patcher.trees.receipts import ReceiptEntry, folder_entries, wheel_entries
from sm12x_patcher.trees.target import Target

Contents = dict[str, bytes | None]


@dataclass
class AppliedFix:
    """One fix that is in the tree."""

    id: str
    # Its files as they are without it and without the layers above it.
    under: Contents = field(default_factory=dict)
    # The files that have changed since we wrote them. `under` keeps those changes.
    edited: list[str] = field(default_factory=list)
    # The files from which it cannot be taken out, and why.
    stuck: dict[str, str] = field(default_factory=dict)
    entry: ReceiptEntry | None = None
    stored_diff: Path | None = None

    @property
    def paths(self) -> set[str]:
        return {*self.under, *self.stuck}


def recorded_layers(target: Target, entries: Sequence[ReceiptEntry]) -> list[AppliedFix]:
    """The entries that are still in the tree, newest first. A reinstall leaves none."""
    found = []
    for index, entry in reversed(list(enumerate(entries))):
        layer = _from_entry(target, entry, entries[:index])
        if layer.paths:
            found.append(layer)
            target = target.changed(layer.under)
    return found


def all_layers(target: Target, patch_set: PatchSet) -> list[AppliedFix]:
    """Also the fixes that no receipt names, as in a clone of a patched checkout."""
    entries = wheel_entries(target) + folder_entries(target)
    found = recorded_layers(target, entries)
    stuck = {layer.id for layer in found if layer.stuck}
    elsewhere = target.recorded - {entry.id for entry in entries}
    target = replace(without(target, found), recorded=elsewhere)
    for fix in reversed(plan(target, patch_set).fixes):
        marked = any(has_marker(_text(target, site.path), fix.fix.id) for site in fix.sites)
        if fix.fix.id not in stuck and (marked or fix.state is State.APPLIED):
            found.append(_from_stored_diff(target, patch_set, fix))
            target = target.changed(found[-1].under)
    return found


def without(target: Target, layers: Sequence[AppliedFix]) -> Target:
    return target.changed({path: data for layer in layers for path, data in layer.under.items()})


def _from_entry(target: Target, entry: ReceiptEntry, older: Sequence[ReceiptEntry]) -> AppliedFix:
    layer = AppliedFix(entry.id, entry=entry)
    for file in read_diff(entry.diff, f"the receipt of {entry.id}"):
        hashes = entry.files.get(file.path)
        found = fingerprint(target.tree.read(file.path))
        intact = hashes and found == hashes.after
        originals = [e.files[file.path].before for e in (*older, entry) if file.path in e.files]
        if not intact and (found in originals or not _holds(target, entry, file)):
            continue
        if not intact and _is_marked(entry, file) and not _same_release(entry, target):
            # As after `git switch`: in this release, other lines may have stood under the edit.
            return AppliedFix(entry.id)
        try:
            if intact:
                layer.under |= apply_diff([file], target.tree, reverse=True)
            else:
                layer.under |= _take_out(target, [file], loosely=True)
        except Mismatch as mismatch:
            layer.stuck[file.path] = f"its own lines have been edited ({mismatch})"
        else:
            if hashes and fingerprint(layer.under[file.path]) != hashes.before:
                layer.edited.append(file.path)
    return layer


def _holds(target: Target, entry: ReceiptEntry, file: FileDiff) -> bool:
    """Whether a file that is not as we wrote it was edited, as against replaced."""
    if _is_marked(entry, file):
        return has_marker(_text(target, file.path), entry.id)
    if not (_same_release(entry, target) or target.has_sources):
        return False
    with suppress(Mismatch):
        return bool(apply_diff([file], target.tree, reverse=True))
    with suppress(Mismatch):
        return not apply_diff([file], target.tree)
    return _same_release(entry, target) and target.tree.read(file.path) is not None


def _is_marked(entry: ReceiptEntry, file: FileDiff) -> bool:
    return any(has_marker(line, entry.id) for hunk in file.hunks for line in hunk.new)


def _same_release(entry: ReceiptEntry, target: Target) -> bool:
    return _release(entry.version) == _release(target.version)


def _release(version: str | None) -> Version | None:
    """Without the part that a commit or a patched wheel adds."""
    return parse_version((version or "").partition("+")[0])


def _from_stored_diff(target: Target, patch_set: PatchSet, fix: FixPlan) -> AppliedFix:
    fits = dict(_fits(target, patch_set, fix, False)) or dict(_fits(target, patch_set, fix, True))
    # Releases that differed only in the lines that a fix removes look alike once it is applied.
    if any(one != other for one in fits.values() for other in fits.values()):
        nearest = [diff for diff in suited_to(list(fits), target.version) if diff.version]
        fits = {nearest[0]: fits[nearest[0]]} if nearest and target.version else {}
    if fits:
        diff = next(iter(fits))
        return AppliedFix(fix.fix.id, fits[diff], stored_diff=diff.path)
    reason = "there is no receipt, and no stored diff tells what stood there"
    return AppliedFix(fix.fix.id, stuck={site.path: reason for site in fix.sites})


def _fits(
    target: Target, patch_set: PatchSet, fix: FixPlan, loosely: bool
) -> Iterator[tuple[StoredDiff, Contents]]:
    for diff in stored_diffs(patch_set, target.engine, fix.fix):
        with suppress(Mismatch):
            under = _take_out(target, diff.files, loosely)
            after = target.changed(under)
            if not any(has_marker(_text(after, site.path), fix.fix.id) for site in fix.sites):
                yield diff, under


def _take_out(target: Target, files: list[FileDiff], loosely: bool) -> Contents:
    """What stays may need the lines that go, such as an import."""
    files = [_loosened(target, file) for file in files] if loosely else files
    under = apply_diff(files, target.tree, reverse=True)
    for path, data in under.items():
        if why := why_invalid(path, target.tree.read(path), data):
            raise Mismatch(f"without them, {why}")
    return under


def _loosened(target: Target, file: FileDiff) -> FileDiff:
    """Sheds context that has been edited. Each hunk must still match in exactly one place."""
    source = Lines(split_lines(_text(target, file.path)))

    def loosen(hunk: Hunk) -> Hunk:
        signs = "".join(sign for sign, _ in hunk.lines)
        first, last = len(signs) - len(signs.lstrip(" ")), len(signs.rstrip(" "))
        # Without lines of our own, only the context tells where a hunk belongs.
        widths = ((len(signs), len(signs)), (1, 1), (1, 0), (0, 1), (0, 0)) if "+" in signs else ()
        for above, below in widths:
            shorter = replace(hunk, lines=hunk.lines[max(0, first - above) : last + below])
            with suppress(Mismatch):
                find_hunk(shorter.reversed(), source, file.path)
                return shorter
        return hunk

    return replace(file, hunks=tuple(map(loosen, file.hunks)))


def _text(target: Target, path: str) -> str:
    return decode(target.tree.read(path) or b"")
