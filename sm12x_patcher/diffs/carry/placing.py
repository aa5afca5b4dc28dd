"""Finds the one place for an edit in a scope that lacks it."""

from difflib import SequenceMatcher
from itertools import takewhile
from typing import NamedTuple

from sm12x_patcher.diffs.carry.correspondence import Correspondence, crossed
from sm12x_patcher.diffs.carry.edits import StatementChange
from sm12x_patcher.diffs.carry.elements import merge_elements
from sm12x_patcher.diffs.carry.hazards import EXITS, hazards
from sm12x_patcher.diffs.carry.import_changes import bindings
from sm12x_patcher.diffs.carry.pairing import Pairs
from sm12x_patcher.diffs.carry.presence import window
from sm12x_patcher.diffs.carry.statements import Node, census
from sm12x_patcher.diffs.carry.tokens import reindent, words
from sm12x_patcher.errors import Drift

CHANGED = "a statement that the patch changes has changed or gone"
NO_BLOCK = "the block that the patch changes has changed or gone"
NO_NEIGHBOUR = "the statements beside an insertion have changed or gone"
ORDER = "new statements bear on the patch's, and their order is open"
ELSEWHERE = "a statement that the patch adds is there in another place or form"
# How alike two statements are when one is taken for a later form of the other.
_LIKE = 0.6


class Splice(NamedTuple):
    """Lines of the target, from 0, and the text that replaces them."""

    start: int
    end: int
    text: str


def place(edit: StatementChange, base: Correspondence) -> list[Splice]:
    refusal = None
    for block in base.blocks_of(edit.old):
        pairs = base.pairs(edit.old.block, block)
        try:
            _refuse_double(edit, block, base)
            if edit.rewrite:
                return [_rewrite(edit, pairs)]
            return _replace(edit, block, pairs) if edit.old.nodes else [_insert(edit, block, pairs)]
        except Drift as drift:
            refusal = refusal or drift
    raise refusal or Drift(NO_BLOCK, subject=edit.old.block.brief)


def _refuse_double(edit: StatementChange, block: Node, base: Correspondence) -> None:
    extra = census(block.children) - census(edit.old.block.children)
    names = {node.name for node in block.children if node.name and node.key in extra}
    names -= {node.name for node in edit.old.block.children}
    for node in edit.new.nodes:
        telling = not (node.continues or node.word in ("@", "try", "pass", *EXITS))
        here = node.key in extra and (telling or node.word in EXITS)
        if here or node.name in names or (telling and not edit.rewrite and base.surplus(node)):
            raise Drift(ELSEWHERE, subject=node.brief)
        for other in block.children if telling and not edit.rewrite else ():
            if other.key in extra and other.head == node.head:
                nearest = max(
                    _ratio(other, own) for own in edit.old.block.children or [edit.old.block]
                )
                if _ratio(other, node) > max(nearest, _LIKE):
                    raise Drift(ELSEWHERE, subject=node.brief)


def _ratio(one: Node, other: Node) -> float:
    return SequenceMatcher(None, words(one.text), words(other.text)).ratio()


def _rewrite(edit: StatementChange, pairs: Pairs) -> Splice:
    old, new = edit.old.nodes[0], edit.new.nodes[0]
    text: str | None = None
    if found := pairs.get(old):
        text = reindent(new.text, new.indent, found.indent)
        if found.key != old.key:
            text = merge_elements(old.text, new.text, found.text)
    if found is None or text is None:
        raise Drift(CHANGED, subject=old.brief)
    return Splice(found.start, found.stop, text)


def _replace(edit: StatementChange, block: Node, pairs: Pairs) -> list[Splice]:
    for node in edit.old.nodes:
        if node not in pairs or pairs[node].whole != node.whole:
            raise Drift(CHANGED, subject=node.brief)
    found = [pairs[node] for node in edit.old.nodes]
    start, end = block.children.index(found[0]), block.children.index(found[-1]) + 1
    between = [node for node in block.children[start:end] if node not in found]
    if hazards(edit.new.nodes, between) or any(node.continues for node in between):
        raise Drift(ORDER, subject=between[0].brief)
    own = edit.old.block
    if (_joined(block, start), _joined(block, end)) != (
        _joined(own, edit.old.start),
        _joined(own, edit.old.end),
    ):
        raise Drift(CHANGED, subject=edit.subject)
    splices = [Splice(node.lead, node.end, "") for node in found]
    if new := edit.new.nodes:
        # Upstream's comment stays, unless the patch has a word to say about it.
        keep = _lead(edit.old.nodes[0]) == _lead(new[0])
        text = _text(new, found[0].indent, lead=not keep)
        splices[0] = Splice(found[0].start if keep else found[0].lead, found[0].end, text)
    return splices


def _insert(edit: StatementChange, block: Node, pairs: Pairs) -> Splice:
    gap, added = edit.old, edit.new.nodes
    start, end = window(gap, block, pairs)
    # Clauses that upstream added to the statement above are a part of that statement.
    while start < end and block.children[start].continues and not _joined(gap.block, gap.start):
        start += 1
    strangers = block.children[start:end]
    lost_above = list(takewhile(lambda node: node not in pairs, reversed(gap.above)))
    lost_below = list(takewhile(lambda node: node not in pairs, gap.below))
    definitions = all(node.name or node.word == "@" for node in added) and added[-1].name
    # Each place, with the base's statements that the strangers would then stand in for.
    options = []
    if not lost_above and not _joined(edit.new.block, edit.new.end):
        options.append((start, lost_below))
    if not lost_below and not _joined(edit.new.block, edit.new.start):
        options.append((end, lost_above))
    if not strangers and (pairs or not gap.block.children) and start == end:
        options = [(start, [])]
    elif strangers and all(map(bindings, strangers)) and not bindings(*gap.below[:1]) and pairs:
        options.insert(0, (end, strangers))
    elif definitions and pairs:
        options.append((end, strangers))
    elif start > end or not (pairs or (gap.block.name and not gap.above)):
        options = []
    refusal = Drift(NO_NEIGHBOUR, subject=edit.subject)
    for at, lost in options:
        if _joined(block, at) != _joined(gap.block, gap.start):
            continue
        if any(node.word in EXITS for node in block.children[:at]):
            continue
        if (added[-1].word in EXITS and at < len(block.children)) and not gap.below:
            continue
        risks = hazards(added, strangers) - hazards(added, lost)
        if not definitions and (risks or crossed(gap, block, at, at)):
            refusal = Drift(ORDER, subject=edit.subject)
            continue
        line = block.children[at - 1].end if at else block.body
        indent = block.children[0].indent if block.children else added[0].indent
        return Splice(line, line, _text(added, indent, lead=True))
    raise refusal


def _joined(block: Node, gap: int) -> bool:
    """Whether a gap lies inside one statement: before an `else`, say, or after a decorator."""
    above, below = block.children[:gap][-1:], block.children[gap : gap + 1]
    return any(node.word == "@" for node in above) or any(node.continues for node in below)


def _lead(node: Node) -> list[str]:
    return [line.strip() for line in node.lines[node.lead : node.start]]


def _text(nodes: list[Node], indent: str, *, lead: bool) -> str:
    first = nodes[0]
    lines = first.lines[first.lead if lead else first.start : nodes[-1].end]
    return reindent("".join(lines), first.indent, indent)
