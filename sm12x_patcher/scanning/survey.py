"""One target's gates, from its files to their kinds."""

import ast
from collections.abc import Iterator

from sm12x_patcher.analysis.source import Project
from sm12x_patcher.errors import Unparsable
from sm12x_patcher.patchsets.engine import Engine
from sm12x_patcher.scanning.asking import Asker
from sm12x_patcher.scanning.gates import Found, find_gates
from sm12x_patcher.scanning.ladders import find_ladders
from sm12x_patcher.scanning.mentions import Mentions
from sm12x_patcher.trees.target import Target
from sm12x_patcher.trees.tree import MemoryTree, is_below

# No gate in these decides how a model is served.
SKIPPED_FOLDERS = frozenset({"test", "tests", "benchmarks", "examples", "docs", "3rdparty"})


class Survey:
    def __init__(self, target: Target) -> None:
        paths = [path for path in target.tree.paths() if _is_scanned(path, target.engine)]
        target.tree.prefetch(paths)
        files = {path: target.tree.read(path) or b"" for path in paths}
        self.target = target
        self.project = Project(MemoryTree(files))
        self._mentions = Mentions(self.project, target.engine.gates, files)

    @property
    def unreadable(self) -> list[Unparsable]:
        return [error for _, error in sorted(self._mentions.unreadable.items())]

    def gates(self, path: str | None = None) -> Iterator[Found]:
        """Yield the gates of one file, or else of all, in the order in which they stand."""
        asker = Asker(self.project, self.target.engine.gates, self._mentions)
        for module, nodes in sorted(self._mentions.expressions.items(), key=lambda p: p[0].path):
            if path in (None, module.path):
                gates = list(
                    find_gates(module, sorted(nodes, key=_position), self._mentions, asker)
                )
                gates += find_ladders(gates, asker)
                yield from sorted(gates, key=lambda gate: _position(gate.node))


def _is_scanned(path: str, engine: Engine) -> bool:
    package, folders = engine.package, path.split("/")[:-1]
    vendored = (new for old, new in engine.installs.items() if old.startswith("3rdparty/"))
    if any(is_below(path, folder) for folder in vendored):
        return False
    # Beside the package, `build` holds a second copy of it.
    is_copy = package in folders[1:] and folders[0] != package
    return path.endswith(".py") and SKIPPED_FOLDERS.isdisjoint(folders) and not is_copy


def _position(node: ast.expr) -> tuple[int, int, int, int]:
    """Return a key for sorting. Of two nodes that start together, the outer one comes first."""
    return node.lineno, node.col_offset, -(node.end_lineno or 0), -(node.end_col_offset or 0)
