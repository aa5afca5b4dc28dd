"""Real changes to whole files of any kind, as they differ between two neighbouring releases.

Half are taken backwards and tried on later releases, so that they meet upstream's renames and
splits as a user's patch does. The others are tried on earlier releases.
"""

import random
import re
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import pairwise
from zlib import crc32

from benchmarks import carry_oracle as oracle
from benchmarks.carry_tools import Answer, Diff, Referee, merge_file, on_disk, unified
from sm12x_patcher.trees.target import Target
from tests.releases import RELEASES

MOST_LINES = 30
DISTANCES = (1, 2, 4, 8)
_OTHER_TEXT = re.compile(r"csrc/.*\.(cu|cuh|cpp|h|hpp)|CMakeLists\.txt|cmake/.*|requirements/.*")
_COMMENT = re.compile(rb'"""(?s:.*?)"""|/\*(?s:.*?)\*/|//.*|#(?![a-z]).*')


def changes(seed: int) -> Iterator[Diff]:
    """Yield changes without end. An odd seed gets other files than an even one."""
    chance, seen = random.Random(seed), set()
    pairs = [
        (engine, old, new)
        for engine, versions in RELEASES.items()
        for old, new in pairwise(versions[1:-1])
    ]
    while True:
        engine, base, other = chance.choice(pairs)
        if chance.random() < 0.5:
            base, other = other, base
        trees = on_disk(engine, base).tree, on_disk(engine, other).tree
        paths = [p for p in trees[0].paths() if (crc32(p.encode()) + seed) % 2 == 0]
        python = [p for p in paths if p.startswith(f"{engine}/") and p.endswith(".py")]
        text = [p for p in paths if _OTHER_TEXT.fullmatch(p)]
        for path in chance.sample(python, 16) + chance.sample(text, min(len(text), 16)):
            before, after = (tree.read(path) for tree in trees)
            if not (before and after) or before == after or (base, path) in seen:
                continue
            seen.add((base, path))
            if _words(before) != _words(after) and _size(before, after) <= MOST_LINES:
                name = f"{other}-{crc32(path.encode()):x}"
                diff = unified(path, before, after)
                if not (path.endswith(".py") and _undefined(before, after, on_disk(engine, base))):
                    yield Diff(engine, base, name, diff, {path: before}, {path: after})


def releases(diff: Diff) -> list[str]:
    """Return releases on the far side of the base, which all lack the change."""
    versions = RELEASES[diff.engine]
    at = versions.index(diff.base)
    direction = at - versions.index(diff.name.partition("-")[0])
    wanted = [at + direction * step for step in DISTANCES]
    return [versions[n] for n in wanted if 0 <= n < len(versions)]


def referee(diff: Diff, target: Target) -> Referee:
    (own_path,) = diff.before
    base, ours = _words(diff.before[own_path]), _words(diff.after[own_path])
    by_git = merge_file(diff, target).files

    def fault(answer: Answer) -> str:
        if answer.landed:
            return "false landing" if by_git else ""
        went: Counter[bytes] = Counter()
        came: Counter[bytes] = Counter()
        for path, after in answer.files.items():
            before = target.tree.read(path) or b""
            try:
                if path.endswith(".py") and _undefined(before, after, target):
                    return "broken"
            except SyntaxError:
                return "broken"
            if path in by_git and _code(path, by_git[path]) != _code(path, after):
                return "misplaced"
            went += Counter(_words(before)) - Counter(_words(after))
            came += Counter(_words(after)) - Counter(_words(before))
        # No word may come or go that the change itself does not bring or take.
        own = went <= Counter(base) - Counter(ours) and came <= Counter(ours) - Counter(base)
        return "" if own else "misplaced"

    kind = "Python files" if own_path.endswith(".py") else "C++, CUDA, CMake and requirements"
    return Referee(f"Upstream changes to {kind}", fault)


def _size(before: bytes, after: bytes) -> int:
    opcodes = SequenceMatcher(None, before.splitlines(), after.splitlines()).get_opcodes()
    return sum(b - a + d - c for tag, a, b, c, d in opcodes if tag != "equal")


def _undefined(before: bytes, after: bytes, target: Target) -> set[str]:
    names = oracle.undefined(after, target.tree.read)
    return names and names - oracle.undefined(before, target.tree.read)


def _code(path: str, data: bytes) -> object:
    """Return what counts when two results are compared: not comments, layout or imports."""
    if not path.endswith(".py"):
        return _words(data)
    try:
        return [text for text in oracle.flatten(oracle.parse(data))[1:] if not _is_import(text)]
    except SyntaxError:
        return None


def _is_import(statement: oracle.Statement) -> bool:
    return statement.text.startswith(("import ", "from "))


def _words(data: bytes) -> list[bytes]:
    """Return a file's names and numbers, without its comments and Python's imports."""
    code = re.sub(rb"(?m)^(?:from \S+ )?import (?:\([^)]*\)|.*)", b"", _COMMENT.sub(b"", data))
    return re.findall(rb"\w+", code)
