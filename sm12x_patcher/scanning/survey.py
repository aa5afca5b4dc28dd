"""One target's gates, from its files to their kinds."""

import ast
from collections.abc import Iterator

from sm12x_patcher.errors import Unparsable
from sm12x_patcher.scanning.asking import Asker
from sm12x_patcher.scanning.gates import Found, find_gates
from sm12x_patcher.scanning.lazy_parse import Outlines
from sm12x_patcher.scanning.mentions import Mentions
from sm12x_patcher.trees.target import Target
from sm12x_patcher.trees.tree import MemoryTree

# No gate in these decides how a model is served.
SKIPPED_FOLDERS = frozenset({"test", "tests", "benchmarks", "examples", "docs", "3rdparty"})


class Survey:
    def __init__(self, target: Target) -> None:
        paths = [path for path in target.tree.paths() if _is_scanned(path, target.engine.package)]
        target.tree.prefetch(paths)
        files = {path: target.tree.read(path) or b"" for path in paths}
        self.target = target
        self.project = Outlines(MemoryTree(files))
        self._mentions = Mentions(self.project, target.engine.gates, files)

    @property
    def unreadable(self) -> list[Unparsable]:
        return [error for _, error in sorted(self._mentions.unreadable.items())]

    def gates(self, path: str | None = None) -> Iterator[Found]:
        """Those of one file, or else all, in the order in which they stand."""
        asker = Asker(self.project, self.target.engine.gates, self._mentions)
        for module, nodes in sorted(self._mentions.expressions.items(), key=lambda p: p[0].path):
            if path in (None, module.path):
                yield from find_gates(module, sorted(nodes, key=_position), self._mentions, asker)


def _is_scanned(path: str, package: str) -> bool:
    folders = path.split("/")[:-1]
    # Beside the package, `build` holds a second copy of it.
    is_copy = package in folders[1:] and folders[0] != package
    return path.endswith(".py") and SKIPPED_FOLDERS.isdisjoint(folders) and not is_copy


def _position(node: ast.expr) -> tuple[int, int, int, int]:
    """Of two that start together, the outer one comes first."""
    return node.lineno, node.col_offset, -(node.end_lineno or 0), -(node.end_col_offset or 0)
