"""Aligns two sequences of lines or words, in time that grows in line with their length.

Items that each side has once are matched first, as in git's patience diff.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

# difflib compares each item with each, so it gets only gaps of at most this many pairs.
_MOST_COMPARISONS = 250_000


class Block(NamedTuple):
    """A range of old items, and the range of new items that stands for it."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int

    @property
    def old(self) -> slice:
        return slice(self.old_start, self.old_end)

    @property
    def new(self) -> slice:
        return slice(self.new_start, self.new_end)


class Alignment:
    """Says where the items of `old` are in `new`."""

    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        self.changes = differences(old, new)
        # The runs that both sides share. Change n lies between runs n and n + 1.
        starts = [(0, 0), *((block.old_end, block.new_end) for block in self.changes)]
        ends = [*((b.old_start, b.new_start) for b in self.changes), (len(old), len(new))]
        self._runs = [Block(i, k, j, m) for (i, j), (k, m) in zip(starts, ends, strict=True)]

    def runs_holding(self, start: int, end: int) -> list[Block]:
        """Return the shared runs that hold an old range. An empty range can touch two."""
        last = bisect_right(self._runs, start, key=lambda run: run.old_start)
        return [run for run in self._runs[max(0, last - 2) : last] if end <= run.old_end]

    def position(self, index: int) -> int | None:
        """Return where an old item is in `new`, or None if it has changed."""
        runs = self.runs_holding(index, index + 1)
        return runs[0].new_start + index - runs[0].old_start if runs else None

    def region(self, start: int, end: int) -> Block:
        """Return an old range, widened over the changes that it overlaps, and its new range."""
        first = self._runs[bisect_left(self._runs, start, key=lambda run: run.old_end)]
        if first.old_start > start:
            first = self._runs[bisect_right(self._runs, start, key=lambda run: run.old_start) - 1]
        last = self._runs[bisect_left(self._runs, end, key=lambda run: run.old_end)]
        if start == end:
            last = (self.runs_holding(start, end) or [last])[-1]
        elif holding := self.runs_holding(start, start + 1):
            first = holding[0]
        old_start, old_end = min(start, first.old_end), max(end, last.old_start)
        return Block(
            old_start,
            old_end,
            first.new_start + old_start - first.old_start,
            last.new_start + old_end - last.old_start,
        )


def differences(old: Sequence[str], new: Sequence[str]) -> list[Block]:
    """Return the blocks that differ, in order."""
    found = []
    waiting = [Block(0, len(old), 0, len(new))]
    while waiting:
        gap = _trimmed(waiting.pop(), old, new)
        if gap.old_start == gap.old_end and gap.new_start == gap.new_end:
            continue
        matches = _matches(old[gap.old], new[gap.new])
        if not matches:
            found.append(gap)
            continue
        old_start, new_start = gap.old_start, gap.new_start
        for i, j in matches:
            old_end, new_end = gap.old_start + i, gap.new_start + j
            if old_start < old_end or new_start < new_end:
                waiting.append(Block(old_start, old_end, new_start, new_end))
            old_start, new_start = old_end + 1, new_end + 1
        waiting.append(Block(old_start, gap.old_end, new_start, gap.new_end))
    return sorted(found)


def longest_rising(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the longest selection from sorted pairs whose second numbers rise as well."""
    tails: list[tuple[int, int]] = []
    previous: dict[tuple[int, int], tuple[int, int] | None] = {}
    for pair in pairs:
        length = bisect_left(tails, pair[1], key=lambda tail: tail[1])
        previous[pair] = tails[length - 1] if length else None
        tails[length : length + 1] = [pair]
    run = []
    last = tails[-1] if tails else None
    while last:
        run.append(last)
        last = previous[last]
    return run[::-1]


def _trimmed(gap: Block, old: Sequence[str], new: Sequence[str]) -> Block:
    """Return a gap without the items that its two sides share at their start and end."""
    old_start, old_end, new_start, new_end = gap
    while old_start < old_end and new_start < new_end and old[old_start] == new[new_start]:
        old_start, new_start = old_start + 1, new_start + 1
    while old_start < old_end and new_start < new_end and old[old_end - 1] == new[new_end - 1]:
        old_end, new_end = old_end - 1, new_end - 1
    return Block(old_start, old_end, new_start, new_end)


def _matches(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """Return rising pairs of positions whose items are equal."""
    if not old or not new:
        return []
    old_counts, new_counts = Counter(old), Counter(new)
    unique = {
        item: j
        for j, item in enumerate(new)
        if old_counts[item] == new_counts[item] == 1 and any(map(str.isalnum, item))
    }
    if unique:
        return longest_rising([(i, unique[item]) for i, item in enumerate(old) if item in unique])
    if len(old) * len(new) > _MOST_COMPARISONS:
        return [(i, i) for i in range(len(old)) if len(old) == len(new) and old[i] == new[i]]
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    return [(i + step, j + step) for i, j, size in blocks for step in range(size)]
