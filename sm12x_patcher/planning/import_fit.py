"""Puts one file of a user's diff on a base that it was not made from."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from sm12x_patcher.diffs.approximate import guess_originals
from sm12x_patcher.diffs.carry.patch import record_patch
from sm12x_patcher.diffs.carry.verdict import Carried, Presence
from sm12x_patcher.diffs.exact import Mismatch, apply_diff
from sm12x_patcher.diffs.model import FileDiff
from sm12x_patcher.errors import Drift
from sm12x_patcher.text import parse_python
from sm12x_patcher.trees.target import Target
from sm12x_patcher.trees.tree import Overlay, Tree


def fits(file: FileDiff, tree: Tree, *, reverse: bool = False) -> bool:
    """Tell whether the file's diff applies exactly."""
    try:
        apply_diff([file], tree, reverse=reverse, on_base=not reverse)
    except Mismatch:
        return False
    return True


def carry_onto(file: FileDiff, original: bytes | None, target: Target, tree: Tree) -> Carried:
    """Carry a file's diff to `tree`, which is the target with the earlier fixes on it.

    `original` is the file that the diff was made from, if that is known. Raises `Drift`.
    """
    drift = Drift("its lines are not there")
    for made_from in _possible_origins(file, original, target, tree):
        try:
            changes = apply_diff([file], made_from, on_base=True)
            carried = record_patch(made_from, changes, [file]).carry(target, tree)
        except Mismatch:
            continue
        except Drift as error:
            drift = error
            break
        if carried.verdict in (Presence.NEEDED, Presence.PRESENT):
            return carried
        break
    if fits(file, tree, reverse=True):
        return Carried([Presence.PRESENT])
    raise drift


def misfits(file: FileDiff, tree: Tree) -> list[Mismatch]:
    """Return why a file's diff does not apply, for each hunk that does not."""
    edited = file.old_path and file.new_path and tree.read(file.old_path) is not None
    parts = [replace(file, hunks=(hunk,)) for hunk in file.hunks] if edited else []
    return [error for part in parts for error in _mismatch(part, tree)] or _mismatch(file, tree)


def _mismatch(file: FileDiff, tree: Tree) -> list[Mismatch]:
    try:
        apply_diff([file], tree, on_base=True)
    except Mismatch as mismatch:
        return [mismatch]
    return []


def _possible_origins(
    file: FileDiff, original: bytes | None, target: Target, tree: Tree
) -> Iterator[Tree]:
    """Yield trees that the diff may have been made from, the surest first."""
    if file.old_path is None:
        yield Overlay(tree, {file.path: None})
        return
    # The new name of a renamed file was free.
    free = dict.fromkeys(file.paths)
    if original is not None:
        yield Overlay(tree, free | {file.old_path: original})
        return
    # The diffs in a folder are often each made against the untouched base.
    yield target.tree
    data = tree.read(file.old_path)
    if data is not None and file.new_path:
        with suppress(Mismatch):
            for guess in guess_originals(file, data):
                if not file.old_path.endswith(".py") or _parses(guess):
                    yield Overlay(tree, free | {file.old_path: guess})


def _parses(data: bytes) -> bool:
    try:
        parse_python(data)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
