"""Parsed Python files, and the ways to move about in one."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any

from sm12x_patcher.errors import Unparsable
from sm12x_patcher.text import parse_python
from sm12x_patcher.trees.tree import Tree

MAX_SOURCE_BYTES = 8 << 20

Function = ast.FunctionDef | ast.AsyncFunctionDef


class Module:
    def __init__(self, path: str, data: bytes) -> None:
        if len(data) > MAX_SOURCE_BYTES:
            raise Unparsable(path, 1, "it is larger than the limit of 8 MiB")
        self.path = path
        self.data = data
        try:
            self.text = data.decode("utf-8-sig")
            self.tree = parse_python(self.text)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            line = getattr(error, "lineno", None) or 1
            raise Unparsable(path, line, getattr(error, "msg", str(error))) from error
        self._parents: dict[ast.AST, ast.AST] = {}
        self._stores: dict[ast.AST, frozenset[str]] = {}

    @cached_property
    def name(self) -> str:
        return self.path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")

    @cached_property
    def lines(self) -> list[bytes]:
        """As bytes, since that is what `ast` counts columns in."""
        return self.text.encode().splitlines(keepends=True)

    @cached_property
    def rebound(self) -> frozenset[str]:
        """The module's names that some function may assign."""
        declared = re.findall(r"\n[ \t]+global ([\w, ]+)", self.text)
        return frozenset(name.strip() for names in declared for name in names.split(","))

    @cached_property
    def definitions(self) -> list[tuple[str, ast.stmt]]:
        """Classes, functions and assignments outside functions, by dotted name."""
        return list(_definitions(self.tree, ""))

    def scopes(self, names: Sequence[str]) -> list[tuple[str, ast.stmt]]:
        return [
            (qualified, node)
            for qualified, node in self.definitions
            if any(names_scope(name, qualified) for name in names)
        ]

    def scope_of(self, node: ast.AST) -> str:
        """The dotted name of the innermost definition that holds `node`."""
        names = {definition: name for name, definition in self.definitions}
        holders = (node, *self.ancestors(node))
        return next((names[h] for h in holders if isinstance(h, ast.stmt) and h in names), "")

    def parent(self, node: ast.AST) -> ast.AST:
        if node not in self._parents:
            # A node without a line, such as a list of parameters, can be anywhere.
            self._link(self.tree, getattr(node, "lineno", None))
        return self._parents[node]

    def _link(self, holder: ast.AST, line: int | None) -> None:
        # Only the definition at that line: walking a whole file costs as much as parsing it.
        for child in ast.iter_child_nodes(holder):
            self._parents[child] = holder
            first, last = line_span(child)
            if line and not first <= line <= last:
                continue
            if isinstance(child, ast.ClassDef):
                self._link(child, line)
            else:
                for outer in ast.walk(child):
                    self._parents.update(dict.fromkeys(ast.iter_child_nodes(outer), outer))

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node is not self.tree:
            node = self.parent(node)
            yield node

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return next(n for n in (node, *self.ancestors(node)) if isinstance(n, ast.stmt))

    def function_of(self, node: ast.AST) -> Function | None:
        return next((n for n in self.ancestors(node) if isinstance(n, Function)), None)

    def block_of(self, statement: ast.stmt) -> list[ast.stmt]:
        fields = (value for _, value in ast.iter_fields(self.parent(statement)))
        return next(block for block in fields if isinstance(block, list) and statement in block)

    def stores(self, node: ast.AST) -> frozenset[str]:
        """The names and dotted names that a statement may bind or change."""
        if node not in self._stores:
            self._stores[node] = frozenset(_stores(node))
        return self._stores[node]

    def sets(self, statement: ast.stmt, name: str) -> bool:
        """As `stores`, but it walks only a statement whose text has the name."""
        if statement in self._stores:
            return name in self._stores[statement]
        data, offsets = self.offsets
        word = name.rpartition(".")[2].encode()
        start, end = offsets[statement.lineno - 1], offsets[statement.end_lineno or -1]
        return data.find(word, start, end) >= 0 and name in self.stores(statement)

    @cached_property
    def offsets(self) -> tuple[bytes, list[int]]:
        """The lines as one piece, and where each of them starts in it."""
        return b"".join(self.lines), [0, *accumulate(map(len, self.lines))]

    def source_of(self, node: ast.AST) -> str:
        """The whole lines of a node, and the one above, where a marker may stand."""
        first, last = line_span(node)
        return b"".join(self.lines[max(first - 2, 0) : last]).decode()


def names_scope(name: str, qualified: str) -> bool:
    """Whether a recipe's name for a scope means this one. It may leave out outer classes."""
    return fnmatchcase(qualified, name) or fnmatchcase(qualified, f"*.{name}")


def line_of(node: ast.AST) -> int:
    return int(getattr(node, "lineno", 1))


def line_span(node: ast.AST) -> tuple[int, int]:
    first = min(map(line_of, (node, *getattr(node, "decorator_list", ()))))
    return first, getattr(node, "end_lineno", 1 << 30)


def dotted(node: ast.AST) -> str | None:
    """`a.b.c` for a chain of attributes on a name."""
    if isinstance(node, ast.Attribute):
        owner = dotted(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def _definitions(holder: ast.AST, prefix: str) -> Iterator[tuple[str, ast.stmt]]:
    for node in ast.iter_child_nodes(holder):
        if isinstance(node, Function | ast.ClassDef):
            yield prefix + node.name, node
            if isinstance(node, ast.ClassDef):
                yield from _definitions(node, f"{prefix}{node.name}.")
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            yield from ((prefix + t.id, node) for t in targets if isinstance(t, ast.Name))
        elif isinstance(node, ast.If | ast.Try | ast.ExceptHandler | ast.With):
            yield from _definitions(node, prefix)


_MUTATORS = {"add", "append", "clear", "discard", "extend", "insert", "pop", "remove", "update"}


def _stores(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            yield node.name
            return
        case ast.alias():
            yield node.asname or node.name.partition(".")[0]
        case ast.Name(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store() | ast.Del()):
            yield dotted(node) or ""
        case ast.Subscript(ctx=ast.Store() | ast.Del()):
            yield dotted(node.value) or ""
        case ast.Call(func=ast.Attribute() as method) if method.attr in _MUTATORS:
            yield dotted(method.value) or ""
        case ast.comprehension() | ast.Lambda() | ast.AnnAssign(value=None):
            return
    for child in ast.iter_child_nodes(node):
        yield from _stores(child)


# An edit changes one file, so the next look at the tree finds the others parsed already.
_parse = lru_cache(maxsize=48)(Module)


class Project:
    """The Python files of a tree, each parsed when it is first asked for."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._modules: dict[str, Module | None] = {}
        # For each scenario, the values that are the same on every GPU.
        self.common: defaultdict[str, dict[ast.expr, Any]] = defaultdict(dict)

    def module(self, path: str) -> Module | None:
        if path not in self._modules:
            data = self.tree.read(path)
            self._modules[path] = None if data is None else self._parsed(path, data)
        return self._modules[path]

    def _parsed(self, path: str, data: bytes) -> Module:
        return _parse(path, data)

    def imported(self, name: str) -> Module | None:
        stem = name.replace(".", "/")
        return self.module(f"{stem}/__init__.py") or self.module(f"{stem}.py")
