"""What a change to a Python file means: the scopes and imports that it touches."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from sm12x_patcher.diffs.carry.import_changes import bindings
from sm12x_patcher.diffs.carry.scope import ScopeChange
from sm12x_patcher.diffs.carry.statements import Node, decorated, definitions, parse_statements


class Unit(Struct, frozen=True, omit_defaults=True):
    """A function, or a class or module with stubs for its definitions but those in `keep`."""

    # Dotted; empty for the module.
    scope: str
    before: str
    after: str
    keep: tuple[str, ...] = ()
    # Other files of the base that have a scope of this name. It has not moved to one of them.
    twins: tuple[str, ...] = ()

    def change(self) -> ScopeChange:
        return ScopeChange(self.scope, self.before, self.after, self.keep)


def describe(before: str, after: str) -> tuple[list[Unit], tuple[str, str]]:
    """The changed scopes, and the import statements that differ, before and after."""
    old, new = parse_statements(before), parse_statements(after)
    gone, come = _own_imports(old, new), _own_imports(new, old)
    imports = "".join(node.text for node in gone), "".join(node.text for node in come)
    return list(_units("", old, new, gone + come)), imports


def _own_imports(root: Node, other: Node) -> list[Node]:
    shared = {node.key for node in other.children if bindings(node)}
    return [node for node in root.children if bindings(node) and node.key not in shared]


def _units(name: str, old: Node, new: Node, omit: list[Node]) -> Iterator[Unit]:
    if old.name and old.word != "class":
        yield Unit(name, _text(old), _text(new))
        return
    olds, news = _by_name(old), _by_name(new)
    changed = {n for n in olds | news if [*map(_text, olds[n])] != [*map(_text, news[n])]}
    keep = {n for n in changed if not _one_each(olds[n], news[n])}
    while True:
        texts = (_skeleton(scope, keep, omit) for scope in (old, new))
        unit = Unit(name, next(texts), next(texts), tuple(sorted(keep)))
        if unit.before == unit.after:
            break
        runs = (run for edit in unit.change().edits for run in (edit.old, edit.new))
        nodes = [part for run in runs for node in run.nodes for part in (node, *node.walk())]
        # A definition that the patch moves or indents needs its text.
        if not (moved := {node.name for node in nodes if node.folded}):
            yield unit
            break
        keep |= moved
    for inner in sorted(changed - keep, key=lambda inner: olds[inner][0].start):
        yield from _units(f"{name}.{inner}".lstrip("."), olds[inner][0], news[inner][0], [])


def _one_each(olds: list[Node], news: list[Node]) -> bool:
    return len(olds) == len(news) == 1 and (olds[0].word == "class") == (news[0].word == "class")


def _by_name(scope: Node) -> dict[str, list[Node]]:
    found = defaultdict(list)
    for node in definitions(scope):
        found[node.name].append(node)
    return found


def _text(node: Node) -> str:
    return "".join(node.lines[decorated(node)[0].start : node.end])


def _skeleton(scope: Node, keep: set[str], omit: list[Node]) -> str:
    lines = list(scope.lines)
    for node in (*definitions(scope), *(node for node in omit if node.parent is scope)):
        if node.name not in keep:
            start = decorated(node)[0].start
            lines[start : node.end] = [""] * (node.end - start)
            lines[start] = f"{node.indent}def {node.name}(): ...\n" if node.name else ""
    return "".join(lines[decorated(scope)[0].start : scope.end])
