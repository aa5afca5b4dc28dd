"""Whether the package has the names that a patch newly imports from it."""

import re
import warnings
from collections.abc import Iterator, Mapping
from symtable import symtable

from sm12x_patcher.diffs.carry.import_changes import Binding, bindings
from sm12x_patcher.diffs.carry.python_file import PythonFile
from sm12x_patcher.diffs.carry.scope import source
from sm12x_patcher.trees.tree import Overlay, Tree


def new_imports(tree: Tree, changes: Mapping[str, bytes | None]) -> Iterator[tuple[str, bool]]:
    """Yield each newly imported dotted name, and whether the changed tree has it."""
    result = Overlay(tree, changes)
    for path in (path for path in changes if path.endswith(".py")):
        old, new = (bindings(*PythonFile.of(side, path).root.walk()) for side in (tree, result))
        for binding in sorted(set(new) - set(old)):
            yield f"{binding.module}.{binding.name}".strip("."), _exists(binding, path, result)


def _exists(binding: Binding, importer: str, tree: Tree) -> bool:
    def module(parts: list[str]) -> bytes | None:
        found = tree.read("/".join(parts) + ".py")
        return tree.read("/".join([*parts, "__init__.py"])) if found is None else found

    dots = len(binding.module) - len(binding.module.lstrip("."))
    parts = importer.split("/")[:-dots] + re.findall(r"\w+", binding.module)
    if module(parts + binding.name.split(".")) is not None:
        return True
    return bool(parts) and _may_bind(module(parts) or b"", binding.name)


def _may_bind(data: bytes, name: str) -> bool:
    """Tell whether a module binds a name, or could through `__getattr__` or a star import."""
    try:
        with warnings.catch_warnings(action="ignore"):
            symbols = symtable(source(data), "", "exec").get_symbols()
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    bound = {s.get_name() for s in symbols if s.is_assigned() or s.is_imported()}
    return bool(bound & {name, "__getattr__"}) or b"import *" in data
