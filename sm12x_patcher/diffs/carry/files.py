"""Carries one file of a diff: new, deleted, renamed or edited."""

from dataclasses import replace

from sm12x_patcher.diffs.carry.presence import holds
from sm12x_patcher.diffs.carry.python import NO_FILE, SEVERAL, carry_python, moved_file, source
from sm12x_patcher.diffs.carry.record import FileRecord, digest
from sm12x_patcher.diffs.carry.statements import Node, parse_statements
from sm12x_patcher.diffs.carry.verdict import Carried, Presence
from sm12x_patcher.diffs.exact import Lines, Mismatch, apply_hunks, find_hunk
from sm12x_patcher.diffs.model import FileDiff, Hunk
from sm12x_patcher.errors import Drift
from sm12x_patcher.text import BOM, decode, encode, split_lines
from sm12x_patcher.trees.tree import Overlay, Tree

CONTEXT = "the lines of a hunk are not there"
EXISTS = "a file that the patch makes is there with other contents"
DIFFERS = "a file that the patch deletes has changed"


def carry_file(file: FileDiff, record: FileRecord | None, tree: Tree) -> Carried:
    """Without a record, only the hunks' exact text counts."""
    old, new = file.old_path, file.new_path
    if old is None or new is None:
        return _delete(file, tree) if old else _create(file, tree)
    if old == new:
        return _edit(file, record, tree)
    data = tree.read(old)
    if tree.read(new) is not None:
        result = _edit(file, record, tree)
        if (data is not None and not file.copy) or Presence.NEEDED in result.verdicts:
            raise _drift(EXISTS, new)
        return result
    if data is None:
        raise _drift(NO_FILE, old)
    moves: dict[str, bytes | None] = {new: data} if file.copy else {new: data, old: None}
    edited = _edit(file, record, Overlay(tree, moves))
    return Carried([Presence.NEEDED], moves | edited.changes, [(old, 1)])


def _create(file: FileDiff, tree: Tree) -> Carried:
    wanted = encode("".join(line for hunk in file.hunks for line in hunk.new))
    found = tree.read(file.path)
    if found is None:
        return Carried([Presence.NEEDED], {file.path: wanted}, [(file.path, 1)])
    # Upstream's file may have grown since, but an empty one of ours shows nothing.
    same, python = digest(found) == digest(wanted), file.path.endswith(".py")
    if same or (python and holds(*_outlines(wanted, found))):
        telling = same or parse_statements(source(wanted)).children
        return Carried([Presence.PRESENT if telling else Presence.VANISHED], {}, [(file.path, 1)])
    raise _drift(EXISTS, file.path, ("", decode(wanted), decode(found)))


def _delete(file: FileDiff, tree: Tree) -> Carried:
    lines = [line for hunk in file.hunks for line in hunk.old]
    wanted, found = encode("".join(lines)), tree.read(file.path)
    if found is None:
        # It was deleted, not moved, if its folder is there and its longest line is nowhere.
        folder, _, name = file.path.rpartition("/")
        longest = max((line.strip() for line in lines if line.isascii()), key=len, default="")
        kind = (name[name.rfind(".") :],)
        top = folder.partition("/")[0]
        gone = longest and tree.paths(folder) and not tree.search([longest], top, kind)
        return Carried([Presence.PRESENT if gone else Presence.VANISHED])
    ours, theirs = _outlines(wanted, found) if file.path.endswith(".py") else (None, None)
    if digest(found) == digest(wanted) or (ours and theirs and ours.whole == theirs.whole):
        return Carried([Presence.NEEDED], {file.path: None}, [(file.path, 1)])
    raise _drift(DIFFERS, file.path, (decode(wanted), "", decode(found)))


def _edit(file: FileDiff, record: FileRecord | None, tree: Tree) -> Carried:
    path, data = file.path, tree.read(file.path)
    if not file.hunks:
        return Carried([Presence.PRESENT], {}, [(path, 1)])
    if record and data is not None and digest(data) in (record.before, record.after):
        places = [(path, (hunk.offset or 0) + _context_above(hunk) + 1) for hunk in file.hunks]
        if digest(data) == record.after:
            return Carried([Presence.PRESENT], {}, places)
        return Carried([Presence.NEEDED], {path: _apply(file, data)}, places)
    if record and (record.units or any(record.imports)):
        return carry_python(path, record, tree)
    if data is None:
        if record is None:
            raise _drift(NO_FILE, path)
        path = moved_file(path, record.twins, tree)
    return _by_text(replace(file, old_path=path, new_path=path), tree.read(path) or b"")


def _by_text(file: FileDiff, data: bytes) -> Carried:
    lines = Lines(split_lines(decode(data).removeprefix(BOM)))
    result, needed = Carried(), []
    for hunk in file.hunks:
        old, new = (_locate(side, lines, file.path) for side in (hunk, hunk.reversed()))
        if old is not None and new is not None:
            # At the edge of a file, one side of a hunk can be a part of the other.
            if new <= old and old + len(hunk.old) <= new + len(hunk.new):
                old = None
            elif not (old <= new and new + len(hunk.new) <= old + len(hunk.old)):
                raise _drift(SEVERAL, file.path, (*_sides(hunk), ""), old + 1)
        start = new if old is None else old
        if start is None:
            start = _nearest(hunk, lines)
            theirs = "".join(lines.lines[start : start + len(hunk.old)])
            raise _drift(CONTEXT, file.path, (*_sides(hunk), theirs), start + 1)
        result.verdicts.append(Presence.PRESENT if old is None else Presence.NEEDED)
        result.places.append((file.path, start + _context_above(hunk) + 1))
        needed += [] if old is None else [hunk]
    if needed:
        result.changes[file.path] = _apply(replace(file, hunks=tuple(needed)), data)
    return result


def _locate(hunk: Hunk, lines: Lines, path: str) -> int | None:
    try:
        return find_hunk(hunk, lines, path)
    except Mismatch as mismatch:
        if mismatch.ambiguous:
            first = lines.find(hunk.old)[0] + 1
            raise _drift(SEVERAL, path, (*_sides(hunk), ""), first) from mismatch
        return None


def _apply(file: FileDiff, data: bytes) -> bytes:
    try:
        return apply_hunks(file, data)
    except Mismatch as mismatch:
        raise _drift(CONTEXT, file.path) from mismatch


def _nearest(hunk: Hunk, lines: Lines) -> int:
    """Where the hunk would start, going by the longest of its lines that the file has once."""
    found = [(len(line), at, lines.find([line])) for at, line in enumerate(hunk.old)]
    unique = [(length, places[0] - at) for length, at, places in found if len(places) == 1]
    return max(0, max(unique, default=(0, 0))[1])


def _context_above(hunk: Hunk) -> int:
    return next(index for index, (sign, _) in enumerate(hunk.lines) if sign != " ")


def _sides(hunk: Hunk) -> tuple[str, str]:
    return "".join(hunk.old), "".join(hunk.new)


def _outlines(ours: bytes, theirs: bytes) -> tuple[Node, Node]:
    return parse_statements(source(ours)), parse_statements(source(theirs))


def _drift(kind: str, path: str, sides: tuple[str, str, str] | None = None, line: int = 1) -> Drift:
    return Drift(kind, where=path, places=[] if kind == NO_FILE else [(path, line)], sides=sides)
