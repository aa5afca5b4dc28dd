"""Gives every layout the same paths."""

from collections.abc import Iterable

from sm12x_patcher.trees.tree import Tree, is_below


class PackageView(Tree):
    """Shows the package at `<package>/`. With `alone`, what lies beside it is hidden."""

    def __init__(self, base: Tree, package: str, prefix: str, *, alone: bool = False) -> None:
        self._base = base
        self._package = package
        self._prefix = prefix
        self._alone = alone

    def _real(self, path: str) -> str:
        return self._prefix + path if self._in_package(path) else path

    def _in_package(self, path: str) -> bool:
        return is_below(path + "/", self._package)

    def paths(self, folder: str = "") -> list[str]:
        if self._alone and not self._in_package(folder):
            return [] if folder else self.paths(self._package)
        real = self._base.paths(self._real(folder))
        if not self._prefix:
            return real
        home = self._prefix + self._package
        shown = (p.removeprefix(self._prefix) if is_below(p, home) else p for p in real)
        return sorted(path for path in shown if is_below(path, folder))

    def read(self, path: str) -> bytes | None:
        if self._alone and not self._in_package(path):
            return None
        return self._base.read(self._real(path))

    def prefetch(self, paths: Iterable[str]) -> None:
        self._base.prefetch(map(self._real, paths))

    def is_executable(self, path: str) -> bool:
        return self._base.is_executable(self._real(path))
