"""Takes one diff's lines out of files that may have been edited since."""

import re
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher

from sm12x_patcher.analysis.soundness import why_invalid
from sm12x_patcher.diffs.exact import Lines, Mismatch, apply_diff, find_hunk
from sm12x_patcher.diffs.model import FileDiff, Hunk
from sm12x_patcher.text import decode, split_lines
from sm12x_patcher.trees.tree import Tree

Contents = dict[str, bytes | None]

# How many lines of context to keep above and below a hunk's changes, in the order of trying.
_NARROWER_CONTEXTS = ((1, 1), (1, 0), (0, 1), (0, 0))
_CONTINUES_A_STATEMENT = re.compile(r"\s*(elif|else|except|finally)\b")


def take_out(files: list[FileDiff], tree: Tree, *, loosely: bool) -> Contents:
    """Return the files without the diff. With `loosely`, its context may have been edited.

    Raises `Mismatch` if what stays needs the lines that go, or would change its meaning.
    """
    narrowed = [_without_edited_context(file, tree) for file in files] if loosely else files
    contents = apply_diff(narrowed, tree, reverse=True)
    for path, data in contents.items():
        if why := why_invalid(path, tree.read(path), data):
            raise Mismatch(f"without them, {why}")
    for file, applied in zip(files, narrowed, strict=True):
        # Where all the context matches, no line of the user's is next to ours.
        if file.path.endswith(".py") and applied != file:
            _check_parents(file, _lines(tree.read(file.path)), _lines(contents.get(file.path)))
    return contents


def _without_edited_context(file: FileDiff, tree: Tree) -> FileDiff:
    source = Lines(_lines(tree.read(file.path)))
    return replace(file, hunks=tuple(_narrowed(hunk, source, file.path) for hunk in file.hunks))


def _narrowed(hunk: Hunk, source: Lines, path: str) -> Hunk:
    """Return the hunk with as much context as still matches, in exactly one place."""
    signs = "".join(sign for sign, _ in hunk.lines)
    if "+" not in signs:
        # Without lines of our own, only the context tells where a hunk belongs.
        return hunk
    first, last = len(signs) - len(signs.lstrip(" ")), len(signs.rstrip(" "))
    for above, below in ((first, len(signs)), *_NARROWER_CONTEXTS):
        shorter = replace(hunk, lines=hunk.lines[max(0, first - above) : last + below])
        with suppress(Mismatch):
            find_hunk(shorter.reversed(), source, path)
            return shorter
    return hunk


def _check_parents(file: FileDiff, now: list[str], afterwards: list[str]) -> None:
    """Raise `Mismatch` if a line of the user's would end up under another `if`, `for` or `def`."""
    known = {text for hunk in file.hunks for _, text in hunk.lines}
    blocks = SequenceMatcher(None, now, afterwards, autojunk=False).get_matching_blocks()
    kept = {old + n: new + n for old, new, size in blocks for n in range(size)}
    kept_afterwards = set(kept.values())
    parents_now, parents_afterwards = _parents(now), _parents(afterwards)
    for old, new in kept.items():
        if now[old] in known or old not in parents_now or new not in parents_afterwards:
            continue
        parent, new_parent = parents_now[old], parents_afterwards[new]
        # A header that the fix rewrote, such as a widened `if`, is still the same header.
        rewritten = parent not in kept and new_parent not in kept_afterwards
        if not rewritten and kept.get(parent) != new_parent:
            raise Mismatch(f"line {old + 1} is yours, and stands under one of them")


def _parents(lines: list[str]) -> dict[int, int]:
    """Return the header that each indented line stands under. An `else` belongs to its `if`."""
    parents = {}
    headers: list[tuple[int, int]] = []
    for number, line in enumerate(lines):
        if not line.strip() or line.lstrip().startswith(("#", ")", "]", "}")):
            continue
        indent = len(line) - len(line.lstrip())
        while headers and headers[-1][0] > indent:
            headers.pop()
        sibling = headers.pop() if headers and headers[-1][0] == indent else None
        if sibling and _CONTINUES_A_STATEMENT.match(line):
            parents[number] = sibling[1]
        elif headers:
            parents[number] = headers[-1][1]
        headers.append((indent, number))
    return parents


def _lines(data: bytes | None) -> list[str]:
    return split_lines(decode(data or b""))
