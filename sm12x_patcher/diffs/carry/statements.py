"""Python text as a tree of statements that compare as syntax.

A clause such as `else:` and a decorator are statements of their own, beside the one they belong
to. Comments, blank lines and docstrings are not statements.
"""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property, lru_cache
from keyword import iskeyword

from sm12x_patcher.diffs.carry.tokens import is_code, tokenize, words
from sm12x_patcher.diffs.scopes import statement_starts
from sm12x_patcher.text import split_lines

_DEFINITION = re.compile(r"\s*(?:async\s+)?(?:def|class)\s+(\w+)")
_FIRST = re.compile(r"\s*(\w+|@|)")
_STRING = re.compile(r"""\s*[rRuU]?["']""")


class Node:
    """Its lines, from 0, are `lead`, comments, `start`, own text, `stop`, docstring, `body`."""

    def __init__(self, lines: list[str], lead: int, start: int, stop: int) -> None:
        self.lines, self.lead, self.start, self.stop, self.body = lines, lead, start, stop, stop
        self.end = stop
        self.parent: Node | None = None
        self.children: list[Node] = []
        first = lines[start] if start < stop else ""
        self.indent = first[: len(first) - len(first.lstrip(" \t"))]
        self.word = match[1] if (match := _FIRST.match(first)) else ""
        # What a `def` or `class` defines.
        self.name = match[1] if (match := _DEFINITION.match(first)) else ""
        # A folded definition stands for itself by name, whatever it holds.
        self.folded = False

    @property
    def text(self) -> str:
        return "".join(self.lines[self.start : self.stop])

    @property
    def brief(self) -> str:
        line = " ".join(self.text.split())
        return f"`{line if len(line) <= 60 else line[:57] + '...'}`"

    @property
    def continues(self) -> bool:
        return self.word in ("elif", "else", "except", "finally")

    @cached_property
    def syntax(self) -> ast.AST | None:
        return None if self.folded else _parse(self.text.strip(), self.word)[0]

    @cached_property
    def key(self) -> str:
        """Equal for statements that differ only in layout. A block's key is its header's."""
        return f"def {self.name}" if self.folded else _parse(self.text.strip(), self.word)[1]

    @cached_property
    def whole(self) -> str:
        """The key with those of all statements inside."""
        return f"{self.key}{{{';'.join(child.whole for child in self.children)}}}"

    @cached_property
    def head(self) -> str:
        """What stays of a statement when it is edited: its keyword, target or callee."""
        if self.name:
            return f"def {self.name}"
        if iskeyword(self.word) and self.word not in ("from", "import", "await"):
            return self.word.replace("elif", "if")
        return re.split(r" (?:[(:]|\S*=|import)(?: |$)", " ".join(words(self.text)))[0]

    def walk(self) -> Iterator["Node"]:
        for child in self.children:
            yield child
            yield from child.walk()

    def clauses(self) -> list["Node"]:
        """The earlier clauses of the same `if` or `try`, nearest first."""
        siblings = self.parent.children if self.parent and self.continues else [self]
        first = index = siblings.index(self)
        while first and siblings[first].continues:
            first -= 1
        return siblings[first:index][::-1]

    def conditions(self) -> list[str]:
        """What must hold for the statements inside this one to run, outermost first."""
        if self.parent is None:
            return []
        own = [*(f"not {clause.key}" for clause in reversed(self.clauses())), self.key]
        plain = self.name or self.word in ("with", "try")
        return self.parent.conditions() + ([] if plain else own)


def parse_statements(text: str) -> Node:
    lines = split_lines(text)
    root = Node(lines, 0, 0, 0)
    opened, done = [root], 0
    for start, stop in _logical_lines(text):
        node = Node(lines, done, start, stop)
        done = stop
        while len(opened) > 1 and len(opened[-1].indent) >= len(node.indent):
            opened.pop()
        parent = opened[-1]
        for outer in opened:
            outer.end = stop
        if _STRING.match(lines[start]) and all(
            t["string"] for t in tokenize(node.text) if is_code(t)
        ):
            if parent.children:
                done = node.lead
            else:
                parent.body = stop
            continue
        node.parent = parent
        parent.children.append(node)
        opened.append(node)
    return root


def definitions(scope: Node) -> Iterator[Node]:
    """The classes and functions that a scope defines itself, under conditions too."""
    for child in scope.children:
        yield from [child] if child.name else definitions(child)


def find(root: Node, scope: str) -> list[Node]:
    found = [root]
    for name in scope.split(".") if scope else ():
        found = [node for outer in found for node in definitions(outer) if node.name == name]
    return found


def decorated(node: Node) -> list[Node]:
    """A definition, after its decorators."""
    siblings = node.parent.children if node.parent else [node]
    first = last = siblings.index(node)
    while first and siblings[first - 1].word == "@":
        first -= 1
    return siblings[first : last + 1]


def isolate(scope: Node, keep: Collection[str]) -> Node:
    """Cuts a scope out of its tree. Outside functions, all definitions but `keep` are folded."""
    for node in list(definitions(scope)) if not scope.name or scope.word == "class" else ():
        if node.name not in keep and node.parent:
            *decorators, _ = group = decorated(node)
            node.lead, node.start, node.stop = group[0].lead, group[0].start, node.end
            node.body, node.children, node.folded = node.end, [], True
            for decorator in decorators:
                node.parent.children.remove(decorator)
    if scope.parent is None:
        return scope
    group = decorated(scope)
    root = Node(scope.lines, group[0].start, group[0].start, group[0].start)
    root.children, root.end, group[0].lead = group, scope.end, group[0].start
    for node in group:
        node.parent = root
    return root


def census(nodes: Iterable[Node]) -> Counter[str]:
    return Counter(node.key for node in nodes)


@lru_cache(maxsize=16)
def _logical_lines(text: str) -> list[tuple[int, int]]:
    lines = split_lines(text)
    starts = list(statement_starts(lines))
    found = []
    for start, stop in zip(starts, [*starts[1:], len(lines)], strict=False):
        if stop - start > 1 and lines[stop - 1].strip()[:1] in ("", "#"):
            own = "".join(lines[start:stop])
            last = max((token.end() for token in tokenize(own) if is_code(token)), default=0)
            stop = start + own.count("\n", 0, last) + 1
        found.append((start, stop))
    return found


@lru_cache(maxsize=1 << 14)
def _parse(text: str, word: str) -> tuple[ast.AST | None, str]:
    """Parses one statement, with what it needs around it to stand alone."""
    before = {"elif": "if _: pass\n", "else": "if _: pass\n", "except": "try: pass\n"}.get(word, "")
    for after in ("", "\n pass", "\ndef _(): pass"):
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(before + text + after)
            return tree, ast.dump(tree, annotate_fields=False)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
    return None, " ".join(words(text))
