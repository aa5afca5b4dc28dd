"""What a patch does to a scope, statement by statement."""

from collections.abc import Iterator
from dataclasses import dataclass

from sm12x_patcher.diffs.carry.pairing import pair
from sm12x_patcher.diffs.carry.statements import Node


@dataclass(frozen=True)
class Run:
    """Neighbouring statements of one block, or the gap between two."""

    block: Node
    start: int
    end: int

    @property
    def nodes(self) -> list[Node]:
        return self.block.children[self.start : self.end]

    @property
    def above(self) -> list[Node]:
        return self.block.children[: self.start]

    @property
    def below(self) -> list[Node]:
        return self.block.children[self.end :]


@dataclass(frozen=True)
class StatementChange:
    old: Run
    new: Run
    # One statement or header is reworded, and what it holds is no part of the edit.
    rewrite: bool = False

    @property
    def subject(self) -> str:
        return (self.old.nodes or self.new.nodes)[0].brief


def compare(base: Node, ours: Node) -> Iterator[StatementChange | tuple[Node, Node]]:
    """The edits, and the pairs of statements that stay."""
    old, new = base.children, ours.children
    pairs = pair(old, new, lenient=True)
    position = {node: index for index, node in enumerate(new)}
    kept = [(i, position[pairs[node]]) for i, node in enumerate(old) if node in pairs]
    i = j = 0
    for end, stop in [*kept, (len(old), len(new))]:
        if stop < j:
            continue
        while i < end and j < stop and old[i].whole == new[j].whole:
            i, j = i + 1, j + 1
        same = 0
        while (
            i < end - same
            and j < stop - same
            and old[end - same - 1].whole == new[stop - same - 1].whole
        ):
            same += 1
        if i < end - same or j < stop - same:
            yield StatementChange(Run(base, i, end - same), Run(ours, j, stop - same))
        if end < len(old):
            yield old[end], new[stop]
            if old[end].key != new[stop].key:
                yield StatementChange(
                    Run(base, end, end + 1), Run(ours, stop, stop + 1), rewrite=True
                )
            yield from compare(old[end], new[stop])
        i, j = end + 1, stop + 1
