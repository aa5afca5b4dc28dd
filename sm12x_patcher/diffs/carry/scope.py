"""Carries the change to one function, class or module into the same scope of another release."""

from collections.abc import Iterator
from dataclasses import dataclass

from sm12x_patcher.diffs.carry.correspondence import Correspondence
from sm12x_patcher.diffs.carry.edits import StatementChange, compare
from sm12x_patcher.diffs.carry.placing import Splice, place
from sm12x_patcher.diffs.carry.presence import presence
from sm12x_patcher.diffs.carry.statements import Node, census, find, isolate, parse_statements
from sm12x_patcher.diffs.carry.tokens import reindent
from sm12x_patcher.diffs.carry.verdict import Presence
from sm12x_patcher.errors import Drift
from sm12x_patcher.text import Overlap, splice_lines, split_lines

UNCONFIRMED = "the result would not read as this change"


@dataclass(frozen=True)
class Outcome:
    text: str
    verdicts: list[Presence]
    # From 1, where the first edit is.
    line: int


class ScopeChange:
    """`before` and `after` are the scope's text; `keep` names the definitions that matter."""

    def __init__(self, name: str, before: str, after: str, keep: tuple[str, ...] = ()) -> None:
        self.name, self._before, self._after, self._keep = name, before, after, keep
        short = name.rpartition(".")[2]
        self._base, self._ours = (
            isolate(find(parse_statements(text), short)[0], keep) for text in (before, after)
        )
        found = list(compare(self._base, self._ours))
        self.edits = [item for item in found if isinstance(item, StatementChange)]
        self._kept = [
            (self._base, self._ours),
            *(i for i in found if not isinstance(i, StatementChange)),
        ]

    def find(self, text: str) -> list[Node]:
        return [isolate(node, self._keep) for node in find(parse_statements(text), self.name)]

    def resembles(self, theirs: Node) -> bool:
        """Whether a scope of the same name in another file is this one."""
        found = census(theirs.walk())
        sides = (census(side.walk()) for side in (self._base, self._ours))
        return any((own & found).total() * 2 >= own.total() for own in sides)

    def carry(self, text: str, index: int = 0) -> Outcome:
        """`index` chooses among the scopes of this name in `text`."""
        theirs = self.find(text)[index]
        line = theirs.start + 1
        if self.edits and theirs.whole == self._ours.whole:
            return Outcome(text, [Presence.PRESENT], line)
        base, ours = Correspondence(self._base, theirs), Correspondence(self._ours, theirs)
        verdicts = [presence(edit, ours) or Presence.NEEDED for edit in self.edits]
        needed = [e for e, v in zip(self.edits, verdicts, strict=True) if v is Presence.NEEDED]
        if theirs.whole == self._base.whole:
            needed, verdicts = self.edits, [Presence.NEEDED for _ in self.edits]
        if verdicts and not needed:
            return Outcome(text, verdicts, line)
        if "".join(theirs.lines[theirs.start : theirs.end]) == self._before:
            whole = Splice(theirs.start, theirs.end, self._after)
            if not any(node.folded for node in theirs.walk()):
                return Outcome(_spliced(text, [whole], []), verdicts, line)
        splices = [splice for edit in needed for splice in place(edit, base)]
        text = _spliced(text, splices, list(self._cosmetics(base)))
        for result in self.find(text)[index : index + 1]:
            after = Correspondence(self._ours, result)
            if result.whole == self._ours.whole or all(presence(e, after) for e in self.edits):
                return Outcome(text, verdicts, min((s.start + 1 for s in splices), default=line))
        raise Drift(UNCONFIRMED)

    def _cosmetics(self, base: Correspondence) -> Iterator[Splice]:
        """The patch's changes to comments, docstrings and layout, where upstream has made none."""
        for old, new in self._kept:
            for part, (was, now) in enumerate(zip(_parts(old), _parts(new), strict=True)):
                if was.text == now.text or (part == 1 and (old.folded or old.key != new.key)):
                    continue
                found = base.partner(old)
                if found and _stripped(_parts(found)[part].text) == _stripped(was.text):
                    text = reindent(now.text, new.indent, found.indent)
                    yield _parts(found)[part]._replace(text=text)


def _parts(node: Node) -> list[Splice]:
    bounds = ((node.lead, node.start), (node.start, node.stop), (node.stop, node.body))
    return [Splice(start, end, "".join(node.lines[start:end])) for start, end in bounds]


def _stripped(text: str) -> list[str]:
    return [line.strip() for line in split_lines(text)]


def _spliced(text: str, splices: list[Splice], cosmetics: list[Splice]) -> str:
    free = [c for c in cosmetics if not any(s.start < c.end and c.start < s.end for s in splices)]
    # At one line, a docstring comes before new statements, and a comment after them.
    docstrings = [c for c in free if c.text.lstrip().startswith(('"', "'", 'r"'))]
    ordered = [*docstrings, *splices, *(c for c in free if c not in docstrings)]
    try:
        return splice_lines(split_lines(text), ordered)
    except Overlap:
        raise Drift(UNCONFIRMED) from None
