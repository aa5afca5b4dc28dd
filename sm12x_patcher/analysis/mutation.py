"""Finds the code that may change a variable out of sight of the flow of one function."""

import ast
import re
from functools import lru_cache

from sm12x_patcher.analysis.source import Function, Module, Project, dotted, origin_of, walk

_READING_FUNCTIONS = {
    *("all", "any", "bool", "dict", "enumerate", "frozenset", "isinstance", "len", "list", "map"),
    *("max", "min", "repr", "reversed", "set", "sorted", "str", "sum", "tuple", "zip"),
}
_READING_METHODS = {
    *("copy", "count", "difference", "get", "index", "intersection", "isdisjoint", "issubset"),
    *("issuperset", "items", "keys", "union", "values"),
}
_REPORTING = re.compile(
    r"print\w*|warnings\.warn|(\w+\.)*_?(log|logger|logging)\.\w+|log_\w+", re.I
)
_CHANGE = r"""
    \bNAME\.(?:add|append|extend|insert|remove|discard|pop|clear|\w*update)\(
  | del[ ][\w.]*\bNAME\b
  | \bNAME(?:\[.*\][ ]*=[^=]|[ ]*[-+&|^]=)
  | (?:\.|\n[ \t]+)NAME(?::[^=\n]+)?[ ]?=[^=]           # from outside, or in a subclass
  | setattr\(.*["']NAME["']
"""
_READERS = (
    ast.Compare
    | ast.BinOp
    | ast.UnaryOp
    | ast.Starred
    | ast.FormattedValue
    | ast.For
    | ast.comprehension
    | ast.If
    | ast.While
    | ast.Assert
    | ast.Expr
)


def is_reporting(call: ast.AST) -> bool:
    """Tell whether a node is a call that only prints or logs."""
    return isinstance(call, ast.Call) and bool(_REPORTING.fullmatch(dotted(call.func) or ""))


def only_reads(module: Module, use: ast.expr, nested: bool = False) -> bool:
    """Tell whether a use of a list, set or dictionary can neither change it nor hand it on.

    `nested` says that its items can be changed too.
    """
    outer = module.parent(use)
    match outer:
        case ast.Subscript() if use is outer.value:
            is_load = isinstance(outer.ctx, ast.Load)
            return is_load and (not nested or only_reads(module, outer, nested))
        case ast.Attribute():
            call = module.parent(outer)
            if not isinstance(call, ast.Call) or outer.attr not in _READING_METHODS:
                return False
            return not nested or only_reads(module, call, nested)
        case ast.Call():
            is_join = isinstance(outer.func, ast.Attribute) and outer.func.attr == "join"
            return is_join or dotted(outer.func) in _READING_FUNCTIONS or is_reporting(outer)
        case ast.keyword(arg=None):
            return True
        case ast.BoolOp() | ast.IfExp():
            return use is getattr(outer, "test", None) or only_reads(module, outer, nested)
        case ast.Return():
            # The function's own list is complete once it is returned.
            function = module.function_of(outer)
            name = dotted(use) or ""
            return function is not None and any(module.sets(s, name) for s in function.body)
    return isinstance(outer, _READERS)


@lru_cache(maxsize=1 << 12)
def uses_of(module: Module, function: Function | None, name: str) -> list[ast.expr]:
    """Return the places that read a function's variable or, without a function, a module's.

    For a dotted name, any attribute with its last part counts.
    """
    owner, _, word = name.rpartition(".")
    holders = [function] if function else module.definitions_with(word)
    kind, field = (ast.Attribute, "attr") if owner else (ast.Name, "id")
    return [
        node
        for holder in holders
        for node in walk(holder)
        if isinstance(node, kind) and getattr(node, field) == word
        if isinstance(node.ctx, ast.Load)
    ]


def is_changed_by_other_file(project: Project, module: Module, owner: str, name: str) -> bool:
    """Tell from the text whether another file may change the table `owner.name`, or replace it."""
    change = re.compile(_CHANGE.replace("NAME", re.escape(name)).encode(), re.VERBOSE)
    for path in project.search([name], module.top_folder, (".py",)):
        data = project.tree.read(path) or b""
        if path != module.path and owner.encode() in data and change.search(data):
            return True
    # A later `from ... import *` replaces it too.
    assigned = module.last_setter(module.tree.body, name)
    for statement in module.tree.body[assigned:] if assigned is not None else ():
        if isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*":
            source = project.importable(origin_of(module, statement))
            if source and name in source.by_last_name:
                return True
    return False


def _declares(module: Module, holder: ast.stmt) -> bool:
    return module.mentions(holder, "global ") or module.mentions(holder, "nonlocal ")


@lru_cache(maxsize=1 << 10)
def rebinding_functions(module: Module, name: str) -> list[Function]:
    """Return the functions that declare `name` as `global` or `nonlocal`, and assign it."""
    found = []
    for holder in (h for h in module.definitions_with(name) if _declares(module, h)):
        for node in walk(holder):
            if isinstance(node, ast.Global | ast.Nonlocal) and name in node.names:
                function = module.function_of(node)
                if function and any(module.sets(s, name) for s in function.body):
                    found.append(function)
    return found
