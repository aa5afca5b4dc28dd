"""Whether a scope already has an edit. That needs evidence: a vanished statement is not enough."""

from sm12x_patcher.diffs.carry.correspondence import Correspondence, crossed
from sm12x_patcher.diffs.carry.edits import Run, StatementChange
from sm12x_patcher.diffs.carry.elements import merge_elements
from sm12x_patcher.diffs.carry.hazards import EXITS
from sm12x_patcher.diffs.carry.pairing import Pairs, pair
from sm12x_patcher.diffs.carry.statements import Node, census
from sm12x_patcher.diffs.carry.verdict import Presence


def presence(edit: StatementChange, ours: Correspondence) -> Presence | None:
    run = edit.new
    if any(ours.surplus(node) for node in edit.old.nodes):
        return None
    # An insertion that was indented alone is under another condition, so its neighbours lead.
    beside = run.above[-1:] + run.below[:1]
    for block in ours.blocks(run.block, run.nodes if edit.old.nodes and run.nodes else beside):
        left = census(block.children) - census(run.block.children)
        if any(node.key in left for node in edit.old.nodes):
            continue
        pairs = ours.pairs(run.block, block)
        firm = _added(edit, block, pairs) if run.nodes else _deleted(edit, block, pairs)
        if firm is not None:
            firm &= run.block.conditions() == block.conditions()
            return Presence.PRESENT if firm else Presence.LOOSE
    return None


def holds(node: Node, other: Node | None) -> bool:
    """Whether `other` is this statement with all that it holds, and perhaps more between."""
    if other is None or node.key != other.key:
        return False
    pairs = pair(node.children, other.children)
    return all(holds(child, pairs.get(child)) for child in node.children) and not any(
        child.word in EXITS and child not in pairs.values() for child in other.children[:-1]
    )


def _added(edit: StatementChange, block: Node, pairs: Pairs) -> bool | None:
    """None if the new statements are not there; else whether their place is beyond doubt."""
    run = edit.new
    if any(node not in pairs for node in run.nodes):
        return None
    found = [pairs[node] for node in run.nodes]
    if edit.rewrite:
        old, new, text = edit.old.nodes[0], run.nodes[0], found[0].text
        if new.key != found[0].key and merge_elements(old.text, new.text, text) != text:
            return None
    elif not all(map(holds, run.nodes, found)):
        return None
    missing = census(run.block.children) - census(block.children)
    if any(node.key in missing and node.key == pairs[node].key for node in run.nodes):
        return None  # The one that is there may be the one that the base had.
    if all(node.name or node.word == "@" for node in run.nodes):
        return True
    start, end = block.children.index(found[0]), block.children.index(found[-1]) + 1
    if any(node.word in EXITS for node in block.children[: end - 1]):
        return None
    same_chain = _keys(run.nodes[0].clauses()) == _keys(found[0].clauses())
    beside = run.above[-1:] + run.below[:1]
    first = not (run.above or start)
    anchored = edit.rewrite or first or not beside or any(node in pairs for node in beside)
    return same_chain and anchored and not crossed(run, block, start, end)


def _deleted(edit: StatementChange, block: Node, pairs: Pairs) -> bool | None:
    """None without a sign of the deletion; else whether its neighbours now touch."""
    run = edit.new
    start, end = window(run, block, pairs)
    between = block.children[start:end]
    beside = run.above[-1:] + run.below[:1]
    near = between + [pairs[node] for node in beside if node in pairs]
    known = census(run.block.walk())
    strangers = {
        part.head for node in near for part in (node, *node.walk()) if part.key not in known
    }
    removed = {part.head for node in edit.old.nodes for part in (node, *node.walk())}
    names = {node.name for node in edit.old.nodes if node.name}
    if len(near) == len(between) or any(node.name in names for node in block.children):
        return None
    if strangers & removed:
        # In the gap it is the removed statement reworded; in a neighbour it may be.
        return None if between else False
    return not between and all(node in pairs for node in beside)


def window(run: Run, block: Node, pairs: Pairs) -> tuple[int, int]:
    """The statements of `block` between the partners of the run's nearest known neighbours."""
    above = next((pairs[node] for node in reversed(run.above) if node in pairs), None)
    below = next((pairs[node] for node in run.below if node in pairs), None)
    start = block.children.index(above) + 1 if above else 0
    return start, block.children.index(below) if below else len(block.children)


def _keys(nodes: list[Node]) -> list[str]:
    return [node.key for node in nodes]
