"""Carries the recorded change to one Python file, following scopes that have moved."""

import ast
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache
from posixpath import basename

from sm12x_patcher.diffs.carry.import_changes import ImportChange
from sm12x_patcher.diffs.carry.meaning import Unit
from sm12x_patcher.diffs.carry.record import FileRecord
from sm12x_patcher.diffs.carry.scope import ScopeChange
from sm12x_patcher.diffs.carry.statements import find, parse_statements
from sm12x_patcher.diffs.carry.verdict import Carried, Presence
from sm12x_patcher.errors import Drift
from sm12x_patcher.text import BOM, decode, encode, split_bom
from sm12x_patcher.trees.tree import Tree

NO_SCOPE = "the function or class is nowhere in the package"
NO_FILE = "the file is gone"
SEVERAL = "there are several candidates"
UNPARSABLE = "the file does not parse"


def carry_python(path: str, record: FileRecord, tree: Tree) -> Carried:
    result = Carried()
    texts: dict[str, str] = {}
    homes: set[str] = set()
    # The module's own statements go where its functions have gone.
    for unit in sorted(record.units, key=lambda unit: not unit.scope):
        change = unit.change()
        if change.edits:
            home, index = _home(path, unit, change, record, tree, homes)
            homes.add(home)
        elif len(change.find(source(tree.read(path)))) == 1 and tree.read(path):
            home, index = path, 0
        else:
            continue
        text = texts.get(home, source(tree.read(home)))
        try:
            outcome = change.carry(text, index)
        except Drift as drift:
            theirs = change.find(text)[index]
            drift.where, drift.places = unit.scope or home, ((home, theirs.start + 1),)
            drift.sides = unit.before, unit.after, "".join(theirs.lines[theirs.start : theirs.end])
            raise
        texts[home] = outcome.text
        result.verdicts += outcome.verdicts
        result.places += [(home, outcome.line)] if change.edits else []
    if any(record.imports):
        home = _module_home(path, record, tree, homes)
        text = texts.get(home, source(tree.read(home)))
        texts[home] = _carry_imports(ImportChange(*record.imports), text, home, result)
    if Presence.NEEDED in result.verdicts:
        result.changes = {
            home: _bytes(text, tree.read(home) or b"") for home, text in texts.items()
        }
    return result


def _carry_imports(change: ImportChange, text: str, path: str, result: Carried) -> str:
    if result.verdicts and Presence.NEEDED not in result.verdicts and change.is_enough(text):
        return text
    if not result.places:
        result.places.append((path, 1))
    if change.is_done(text):
        # An import that is gone shows little by itself.
        result.verdicts.append(Presence.PRESENT if change.added else Presence.VANISHED)
        return text
    result.verdicts.append(Presence.NEEDED)
    try:
        return change.carry(text)
    except Drift as drift:
        drift.where, drift.places = path, ((path, 1),)
        raise


def _home(
    path: str, unit: Unit, change: ScopeChange, record: FileRecord, tree: Tree, homes: set[str]
) -> tuple[str, int]:
    """The file that has the scope, and which of that name it is there."""
    if not unit.scope:
        return _module_home(path, record, tree, homes), 0
    here = change.find(source(_parsed(tree, path)))
    found = [(path, index) for index, scope in enumerate(here) if change.resembles(scope)]
    found = found or [
        (other, index)
        for other in holders(tree, path, unit.scope)
        if other not in unit.twins
        for index, scope in enumerate(change.find(source(tree.read(other))))
        if change.resembles(scope)
    ]
    if len(here) == 1 and len(found) != 1:
        return path, 0
    # A twin that has left its own file may be the one that was found.
    strayed = any(
        not find(parse_statements(source(tree.read(twin))), unit.scope) for twin in unit.twins
    )
    if len(found) == 1 and (found[0][0] == path or not strayed):
        _parsed(tree, found[0][0])
        return found[0]
    places = [(p, change.find(source(tree.read(p)))[index].start + 1) for p, index in found]
    kind = SEVERAL if found or here else NO_SCOPE
    raise Drift(kind, where=unit.scope, places=places, sides=(unit.before, unit.after, ""))


def _module_home(path: str, record: FileRecord, tree: Tree, homes: set[str]) -> str:
    if len(homes) == 1:
        return next(iter(homes))
    if homes - {path}:
        raise Drift(SEVERAL, subject=f"{path} has been split")
    home = path if tree.read(path) is not None else moved_file(path, record.twins, tree)
    _parsed(tree, home)
    return home


def moved_file(path: str, twins: tuple[str, ...], tree: Tree) -> str:
    """The one file of the same name that the base did not have."""
    found = namesakes(tree, path)
    new = [other for other in found if other not in twins]
    if len(new) != 1 or not set(twins) <= set(found):
        raise Drift(SEVERAL if new else NO_FILE, where=path, places=[(p, 1) for p in new[:5]])
    return new[0]


def namesakes(tree: Tree, path: str) -> list[str]:
    name = basename(path)
    return [other for other in tree.paths(_top(path)) if basename(other) == name and other != path]


def holders(tree: Tree, path: str, scope: str) -> Iterator[str]:
    """The other files of the same package that define a scope of this name."""
    outer = scope.partition(".")[0]
    definition = re.compile(rf"(class|def) {re.escape(outer)}\b".encode())
    for other in tree.search([f" {outer}"], _top(path), (".py",)):
        data = tree.read(other) or b""
        if (
            other != path
            and definition.search(data)
            and find(parse_statements(source(data)), scope)
        ):
            yield other


def source(data: bytes | None) -> str:
    """A file's text with no byte order mark, and an ending on its last line."""
    text = decode(data or b"").removeprefix(BOM)
    return text if text.endswith("\n") or not text else text + "\n"


@lru_cache(maxsize=16)
def parses(data: bytes) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(data)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def _parsed(tree: Tree, path: str) -> bytes | None:
    data = tree.read(path)
    if data is not None and not parses(data):
        raise Drift(UNPARSABLE, where=path, places=[(path, 1)])
    return data


def _bytes(text: str, like: bytes) -> bytes:
    data = encode(text if like.endswith(b"\n") or not like else text.rstrip("\r\n"))
    return encode(split_bom(decode(like))[0]) + data


def _top(path: str) -> str:
    return path.partition("/")[0] if "/" in path else ""
