"""Adds the imports that an edit needs."""

import ast
from collections.abc import Iterable
from itertools import takewhile

from sm12x_patcher.analysis.names import imported_names
from sm12x_patcher.edits.buffer import Buffer
from sm12x_patcher.errors import Drift
from sm12x_patcher.patchsets.syntax import parse_block

Import = ast.Import | ast.ImportFrom


def add_imports(buffer: Buffer, imports: Iterable[str]) -> None:
    module = buffer.module
    for line in imports:
        new = parse_block(line).body[0]
        assert isinstance(new, Import)
        [(name, origin)] = imported_names(module, new).items()
        binders = [s for s in module.tree.body if name in module.stores(s)]
        if not binders:
            _insert(buffer, new, line + buffer.newline)
        elif not isinstance(last := binders[-1], Import) or (
            imported_names(module, last)[name] != origin
        ):
            where = [(module.path, last.lineno)]
            raise Drift(f"the edit imports `{name}`, which means something else here", where)


def _insert(buffer: Buffer, new: Import, code: str) -> None:
    """In sorted position among the leading imports, so the order of fixes does not matter."""
    body = buffer.module.tree.body
    head = list(takewhile(lambda s: isinstance(s, Import | ast.Expr), body))
    imports = [s for s in head if isinstance(s, Import)]
    package = _sort_key(new).partition(".")[0]
    siblings = [s for s in imports if _sort_key(s).partition(".")[0] == package]
    earlier = [s for s in siblings if _sort_key(s) <= _sort_key(new)]
    if siblings and not earlier:
        buffer.insert_before(siblings[0], code)
    elif anchors := earlier or imports or head[:1]:
        buffer.insert_after(anchors[-1], code)
    else:
        buffer.insert_before(body[0], code)


def _sort_key(statement: Import) -> str:
    first = statement.names[0].name
    if isinstance(statement, ast.Import):
        return first
    return f"{'.' * statement.level}{statement.module}. {first}"
