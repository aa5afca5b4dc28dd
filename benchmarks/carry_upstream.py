"""Small real changes: one function as it differs between two neighbouring releases."""

import ast
import difflib
import random
from collections.abc import Iterator
from itertools import pairwise
from zlib import crc32

from packaging.version import Version

from benchmarks import carry_oracle as oracle
from benchmarks.carry_tools import Answer, Diff, Referee, on_disk, unified
from sm12x_patcher.trees.target import Target
from sm12x_patcher.trees.tree import Tree
from tests.releases import RELEASES

MOST_LINES = 12
DISTANCES = (1, 2, 4, 8, 16)


def changes(seed: int) -> Iterator[Diff]:
    """Yield changes without end, each as likely as any other. An odd seed gets other files."""
    chance, seen = random.Random(seed), set()
    pairs = [
        (engine, old, new)
        for engine, versions in RELEASES.items()
        for old, new in pairwise(versions[1:-1])
    ]
    while True:
        engine, old, new = chance.choice(pairs)
        older, newer = on_disk(engine, old).tree, on_disk(engine, new).tree
        paths = [p for p in older.paths(engine) if (crc32(p.encode()) + seed) % 2 == 0]
        for path in chance.sample([path for path in paths if path.endswith(".py")], 24):
            before, later = older.read(path), newer.read(path)
            if not (before and later) or before == later or (old, path) in seen:
                continue
            seen.add((old, path))
            for name, after in _edits(before, later):
                if chance.random() < 0.5 and not _newly_undefined(before, after, older):
                    text = unified(path, before, after)
                    yield Diff(engine, old, name, text, {path: before}, {path: after})


def releases(diff: Diff) -> list[str]:
    """Return some releases before the base, and some after the one with the change."""
    versions = RELEASES[diff.engine]
    at = versions.index(diff.base)
    wanted = [n for step in DISTANCES for n in (at - step, at + 1 + step)]
    return [versions[n] for n in wanted if 0 <= n < len(versions)]


def referee(diff: Diff, target: Target) -> Referee:
    base, ours = _body(diff.name, *diff.before.values()), _body(diff.name, *diff.after.values())
    homes = {path: _body(diff.name, target.tree.read(path)) for path in _homes(diff, target)}
    landed = {path for path, body in homes.items() if oracle.has_change(base, ours, body)}

    def fault(answer: Answer) -> str:
        if answer.landed:
            return "" if landed & set(answer.paths or diff.before) else "false landing"
        for path, after in answer.files.items():
            before = target.tree.read(path) or b""
            try:
                name = diff.name if homes else _renamed(diff, before, after)
                elsewhere = oracle.rest_of(before, name) != oracle.rest_of(after, name)
            except SyntaxError:
                return "broken"
            if elsewhere or (homes and path not in homes):
                return "misplaced"
            if not oracle.same_edit(base, ours, _body(name, before), _body(name, after)):
                return "misplaced"
            if _newly_undefined(before, after, target.tree):
                return "broken"
        return ""

    if Version(target.version or "") > Version(diff.base):
        kind = "newer releases that " + ("keep the change" if landed else "have lost the change")
    else:
        fits = any(oracle.has_subject(base, ours, body) for body in homes.values())
        kind = f"older releases that {'have' if fits else 'lack'} the code to change"
    return Referee(f"Upstream changes, on {kind}", fault)


def _newly_undefined(before: bytes, after: bytes, tree: Tree) -> set[str]:
    names = oracle.undefined(after, tree.read)
    return names and names - oracle.undefined(before, tree.read)


def _homes(diff: Diff, target: Target) -> list[str]:
    """Return the files that have the function, but for namesakes that the base had too."""
    (path,) = diff.before
    if diff.name in oracle.functions(target.tree.read(path) or b""):
        return [path]
    owner, _, name = diff.name.rpartition(".")
    token = f"class {owner.partition('.')[0]}" if owner else f"def {name}("
    base = on_disk(diff.engine, diff.base).tree
    return [
        other
        for other in target.tree.search([token], diff.engine, (".py",))
        if diff.name in oracle.functions(target.tree.read(other) or b"")
        and diff.name not in oracle.functions(base.read(other) or b"")
    ]


def _renamed(diff: Diff, before: bytes, after: bytes) -> str:
    """Return the function that a tool has changed in place of a lost one, if the base lacks it."""
    own = oracle.functions(*diff.before.values())
    new = (name for name in oracle.functions(before) if name not in own)
    return next((name for name in new if _body(name, before) != _body(name, after)), diff.name)


def _body(name: str, data: bytes | None) -> oracle.Body:
    function = oracle.functions(data or b"").get(name)
    return oracle.flatten(function) if function else []


def _edits(before: bytes, later: bytes) -> list[tuple[str, bytes]]:
    """Return each function with a small change, and the old file with it and its imports."""
    old, new = before.splitlines(keepends=True), later.splitlines(keepends=True)
    functions, found = oracle.functions(later), []
    for name, was in oracle.functions(before).items():
        now = functions.get(name)
        if not now or (lines := new[oracle.lines_of(now)]) == old[oracle.lines_of(was)]:
            continue
        matcher = difflib.SequenceMatcher(None, old[oracle.lines_of(was)], lines)
        size = sum(b - a + d - c for tag, a, b, c, d in matcher.get_opcodes() if tag != "equal")
        same_depth = was.col_offset == now.col_offset
        if size <= MOST_LINES and same_depth and oracle.flatten(was) != oracle.flatten(now):
            result = list(old)
            result[oracle.lines_of(was)] = lines
            used = {node.id for node in ast.walk(now) if isinstance(node, ast.Name)}
            have, wanted = _imports(before), _imports(later)
            end = max((end for end, _ in have.values() if end < was.lineno), default=0)
            result[end:end] = [wanted[n][1] for n in sorted(used & (set(wanted) - set(have)))]
            found.append((name, b"".join(result)))
    return found


def _imports(data: bytes) -> dict[str, tuple[int, bytes]]:
    """For each name that a module imports: where that ends, and a line that imports it alone."""
    return {
        alias.asname or alias.name: (
            node.end_lineno or 0,
            ast.unparse(type(node)(**{**vars(node), "names": [alias]})).encode() + b"\n",
        )
        for node in oracle.parse(data).body
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
