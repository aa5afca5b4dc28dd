"""An imported diff with its record: making one on a base, and carrying it to a target."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from msgspec import structs

from sm12x_patcher.diffs.carry.files import carry_file
from sm12x_patcher.diffs.carry.import_changes import Binding, bindings
from sm12x_patcher.diffs.carry.meaning import describe
from sm12x_patcher.diffs.carry.providers import new_imports
from sm12x_patcher.diffs.carry.python import carry_python, holders, namesakes, parses, source
from sm12x_patcher.diffs.carry.record import FORMAT, FileRecord, Record, digest
from sm12x_patcher.diffs.carry.statements import parse_statements
from sm12x_patcher.diffs.carry.verdict import Carried, Presence
from sm12x_patcher.diffs.make import make_hunks, write_diff
from sm12x_patcher.diffs.model import FileDiff
from sm12x_patcher.diffs.read import read_diff
from sm12x_patcher.errors import Drift
from sm12x_patcher.text import encode
from sm12x_patcher.trees.target import Target
from sm12x_patcher.trees.tree import MemoryTree, Overlay, Tree, is_below

NOT_PROVIDED = "the package lacks a name that the patch imports"
PARTLY = "a part of the change is missing, and another is there only in a doubtful form"
_TESTS_AND_DOCS = re.compile(r"(tests?|docs?|examples?|benchmarks?)/|.*\.(md|rst)$")
_COMPILED = re.compile(r".*(\.(c|cc|cpp|cxx|cu|cuh|h|hpp|inl|cmake|rs|jinja)|CMakeLists\.txt)$")


@dataclass(frozen=True)
class RecordedDiff:
    files: list[FileDiff]
    record: Record

    @cached_property
    def all_files(self) -> list[FileDiff]:
        return self.files + read_diff(self.record.spare, "the record's spare hunks")

    @property
    def paths(self) -> set[str]:
        return {path for file in self.files for path in (file.old_path, file.new_path) if path}

    def needs_source(self, target: Target) -> bool:
        outside = [file.path for file in self.all_files if not _in_package(file, target)]
        compiled = any(_COMPILED.match(p) and not _TESTS_AND_DOCS.match(p) for p in outside)
        return not target.has_sources and (compiled or len(outside) == len(self.all_files))

    def source_only_paths(self, target: Target) -> tuple[str, ...]:
        """Return the files that a target without sources cannot take, less tests and docs."""
        optional = (file.path for file in self.all_files if self.is_optional(file, target))
        return tuple(path for path in optional if not _TESTS_AND_DOCS.match(path))

    def is_optional(self, file: FileDiff, target: Target) -> bool:
        return is_optional(file, self.all_files, target)

    def carry(self, target: Target, tree: Tree, *, undo: bool = False) -> Carried:
        total, extras = Carried(), []
        for file in self.all_files:
            record = self.record.files.get(file.path)
            if undo:
                file, record = file.reversed(), record and record.reversed()
            if self.is_optional(file, target):
                extras += [(file, record)] if target.has_sources else []
            elif undo and file.copy:
                total.changes[file.old_path or ""] = None
            else:
                # The source of a copy is the file as it was before the whole diff.
                found = carry_file(
                    file, record, tree if file.copy else Overlay(tree, total.changes)
                )
                total.verdicts += found.verdicts
                total.places += found.places
                total.changes |= found.changes
        if {Presence.NEEDED, Presence.LOOSE} <= set(total.verdicts):
            raise Drift(PARTLY, places=total.places)
        for name, exists in new_imports(tree, total.changes) if self.record.provided else ():
            if name in self.record.provided and not exists:
                raise Drift(NOT_PROVIDED, subject=f"`{name}`", places=total.places)
        for file, record in extras if total.changes else ():
            try:
                total.changes |= carry_file(file, record, Overlay(tree, total.changes)).changes
            except Drift:
                total.left_out.append(file.path)
        total.changes = {p: data for p, data in total.changes.items() if data != tree.read(p)}
        return total


def is_optional(file: FileDiff, among: list[FileDiff], target: Target) -> bool:
    """Tests and docs are optional, and on a wheel so is all else that needs no compiler."""

    def is_extra(one: FileDiff) -> bool:
        if _in_package(one, target):
            return False
        return bool(
            _TESTS_AND_DOCS.match(one.path) or not (target.has_sources or _COMPILED.match(one.path))
        )

    return is_extra(file) and not all(map(is_extra, among))


def _in_package(file: FileDiff, target: Target) -> bool:
    return is_below(file.path, target.engine.package)


def record_patch(
    base: Tree,
    changes: dict[str, bytes | None],
    original: Iterable[FileDiff] = (),
    unchecked: Iterable[FileDiff] = (),
    spare: Iterable[FileDiff] = (),
) -> RecordedDiff:
    """`original` tells which files are renamed or copied. The base lacks the files of the rest."""
    moves = {
        file.path: file
        for file in original
        if file.old_path not in (None, file.path)
        and changes.get(file.path) is not None
        and base.read(file.old_path or "") is not None
        and (file.copy or changes.get(file.old_path or "", b"") is None)
    }
    renamed = {file.old_path for file in moves.values() if not file.copy}
    files, records = [], {}
    for path, after in sorted(changes.items()):
        if path in renamed or after == base.read(path):
            continue
        file = moves.get(path) or FileDiff(
            None if base.read(path) is None else path, None if after is None else path
        )
        before = base.read(file.old_path) if file.old_path else None
        files.append(replace(file, hunks=make_hunks(path, before, after)))
        if before is not None and after is not None:
            records[path] = _record_file(base, file.old_path or path, before, after)
    files += unchecked
    diff = digest(encode(write_diff(files)))
    provided = tuple(name for name, exists in new_imports(base, changes) if exists)
    return RecordedDiff(files, Record(FORMAT, diff, records, write_diff(spare), provided))


def _record_file(base: Tree, path: str, before: bytes, after: bytes) -> FileRecord:
    by_text = FileRecord(digest(before), digest(after), twins=tuple(namesakes(base, path)))
    if not (path.endswith(".py") and parses(before) and parses(after)):
        return by_text
    units, imports = describe(*(source(data).replace("\r\n", "\n") for data in (before, after)))
    record = structs.replace(by_text, units=tuple(units), imports=imports)
    if not _reproduces(record, path, before, after):
        return by_text
    with_twins = (
        structs.replace(unit, twins=tuple(holders(base, path, unit.scope))) if unit.scope else unit
        for unit in units
    )
    return structs.replace(record, units=tuple(with_twins))


def _reproduces(record: FileRecord, path: str, before: bytes, after: bytes) -> bool:
    """Whether the meaning gives the patch's result. That of a change to comments does not."""
    try:
        result = carry_python(path, record, MemoryTree({path: before})).changes.get(path)
    except Drift:
        return False
    return result is not None and _gist(result) == _gist(after)


def _gist(data: bytes) -> tuple[list[str], set[Binding]]:
    nodes = parse_statements(source(data)).children
    return [node.whole for node in nodes if not bindings(node)], set(bindings(*nodes))
