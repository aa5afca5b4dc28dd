"""Finds the tests that may bear on the GPU, without evaluating anything.

The search starts at the lines that name the GPU, and only those are parsed. Whatever such a line
defines is searched for in turn: a variable in its function, an attribute in its file, a constant
or a helper in the files that import it.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache

from sm12x_patcher.analysis.operators import BUILTINS
from sm12x_patcher.analysis.scenario import GpuScenario
from sm12x_patcher.analysis.source import Function, Module, Project, dotted, line_span
from sm12x_patcher.errors import Unparsable
from sm12x_patcher.patchsets.engine import Gates
from sm12x_patcher.scanning.lazy_parse import Outline

# Parts of names that speak of the GPU in any engine.
_COMMON = (
    "apabilit",
    "get_device_properties",
    "get_device_name",
    "is_sm",
    "sm_version",
    "lackwell",
    "arch_major",
    "arch_minor",
)
# An item of a table of GPUs: 120, 121, (12, 0) or (12, 1).
_ITEM = re.compile(rb"12(?<![\w.]12)(?:[01]|, *[01]\))(?=\s*[],:)}])")
_IMPORT = re.compile(rb"import[ \t]+(\([^)]*|.*)")
_FIELDS = ("major", "minor", "to_int")
_TRANSPARENT = ast.BinOp | ast.UnaryOp | ast.Compare | ast.Tuple | ast.Subscript | ast.GeneratorExp
_WHOLE_FILE = (1, 1 << 30)


class Mentions:
    def __init__(self, project: Project, gates: Gates, files: Mapping[str, bytes]) -> None:
        # The expressions on the lines that mention the GPU.
        self.expressions: dict[Module, set[ast.expr]] = defaultdict(set)
        self.unreadable: dict[str, Unparsable] = {}
        self._project = project
        self._files = files
        self._names: dict[str, set[str]] = defaultdict(set)
        self._searched: set[tuple[str, str, tuple[int, int]]] = set()
        self._importers: dict[bytes, set[str]] = defaultdict(set)
        for path, data in files.items():
            for name in re.findall(rb"\w+|\*", b" ".join(_IMPORT.findall(data))):
                self._importers[name].add(path)

        parts = _name_parts(gates)
        self._parts = re.compile("|".join(parts))
        probes = GpuScenario(project, gates, 0).probes
        self._platform = re.compile("|".join(re.findall(r"\w+", name)[-1] for name in probes))
        self._waiting = [(p, _ITEM, _WHOLE_FILE) for p in files if _ITEM.search(files[p])]
        for part in map(str.encode, parts):
            self._waiting += ((p, re.compile(part), _WHOLE_FILE) for p in files if part in files[p])
        while self._waiting:
            path, pattern, (first, last) = self._waiting.pop()
            for line in _lines_with(pattern, files[path]):
                try:
                    if first <= line <= last and path not in self.unreadable:
                        self._visit(path, line)
                except Unparsable as error:
                    self.unreadable[path] = error

    def has_name(self, module: Module, name: str) -> bool:
        return name in self._names[module.path] or self._parts.search(name) is not None

    def is_in(self, module: Module, node: ast.expr) -> bool:
        return any(self.has_name(module, name) for name in names_in(node))

    def names_platform(self, name: str) -> bool:
        """As `_is_cuda` or `is_rocm` does."""
        return self._platform.search(name) is not None

    def carries(self, module: Module, node: ast.AST) -> bool:
        """Whether an expression is a fact about the GPU, with nothing else mixed in.

        Where something is mixed in, the gate is right there, and its users need no listing.
        """
        match node:
            case ast.Name():
                return self.has_name(module, node.id)
            case ast.Attribute():
                is_field = node.attr in _FIELDS and self.carries(module, node.value)
                return is_field or self.has_name(module, node.attr)
            case ast.Call(func=ast.Name(id=name)) if name in (*BUILTINS, "partial", "getattr"):
                return any(self.carries(module, argument) for argument in node.args)
            case ast.Call(func=ast.Call(), args=[wrapped]):
                return self.carries(module, wrapped)
            case ast.Call():
                return self.carries(module, node.func)
            case ast.IfExp():
                return self.carries(module, node.body) or self.carries(module, node.orelse)
            case ast.BoolOp(values=parts):
                others = [part for part in parts if not self.carries(module, part)]
                names = (name for part in others for name in names_in(part))
                return others != parts and all(n.isupper() or self.names_platform(n) for n in names)
        parts_of_it = ast.iter_child_nodes(node) if isinstance(node, _TRANSPARENT) else ()
        return any(self.carries(module, part) for part in parts_of_it)

    def _visit(self, path: str, line: int) -> None:
        module = self._project.module(path)
        assert isinstance(module, Outline)
        function: Function | None = None
        for node in module.nodes_at(line):
            match node:
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    function = node
                case ast.alias(asname=str(name)) if self.has_name(module, node.name):
                    self._search(path, name)
                case ast.Assign() | ast.AnnAssign() | ast.NamedExpr() if node.value:
                    for name in module.stores(node) if self.carries(module, node.value) else ():
                        if function and "." not in name:
                            self._search(path, name, line_span(function))
                        else:
                            self._spread(module, name.rpartition(".")[2], public=not function)
                case ast.Return(value=ast.expr() as value) if function and self.carries(
                    module, value
                ):
                    self._spread(module, function.name, public=not function.col_offset)
            if isinstance(node, ast.expr):
                self.expressions[module].add(node)

    def _spread(self, module: Module, name: str, public: bool) -> None:
        if self._search(module.path, name) and public:
            handles = (name, "*", *module.name.split(".")[1:][-2:])
            for path in set().union(*(self._importers[handle.encode()] for handle in handles)):
                if name.encode() in self._files[path]:
                    self._search(path, name)

    def _search(self, path: str, name: str, span: tuple[int, int] = _WHOLE_FILE) -> bool:
        if self._parts.search(name) or (path, name, span) in self._searched:
            return False
        self._searched.add((path, name, span))
        self._names[path].add(name)
        self._waiting.append((path, _word(name), span))
        return True


def names_in(node: ast.AST) -> Iterator[str]:
    """The last part of each dotted name in an expression."""
    match node:
        case ast.Name():
            yield node.id
        case ast.Attribute() if dotted(node) and node.attr not in _FIELDS:
            yield node.attr
        case _:
            if isinstance(node, ast.Attribute) and node.attr not in _FIELDS:
                yield node.attr
            for child in ast.iter_child_nodes(node):
                yield from names_in(child)


def _name_parts(gates: Gates) -> list[str]:
    """What a name must hold to ask about the GPU itself."""
    asking = (
        re.findall(r"\w+", name)[-1]
        for name, code in (gates.probes | gates.stand_ins).items()
        if re.search(r"\b(sm|major|minor)\b", code)
    )
    parts = {*_COMMON, *asking}
    return sorted(part for part in parts if not any(p != part and p in part for p in parts))


@cache
def _word(name: str) -> re.Pattern[bytes]:
    # The text comes first, since only then does `re` search quickly.
    text = re.escape(name.encode())
    return re.compile(rb"%s(?<!\w%s)\b" % (text, text))


def _lines_with(pattern: re.Pattern[bytes], data: bytes) -> Iterator[int]:
    """Comment lines are left out."""
    line, position = 1, 0
    for found in pattern.finditer(data):
        line += data.count(b"\n", position, found.start())
        position = found.start()
        if not data[data.rfind(b"\n", 0, position) + 1 : position].lstrip().startswith(b"#"):
            yield line
