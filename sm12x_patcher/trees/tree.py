"""The read-only file tree that every kind of target becomes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping


class Tree(ABC):
    """Files by POSIX path. A file that exists but cannot be read raises `Sm12xError`."""

    @abstractmethod
    def paths(self, folder: str = "") -> list[str]:
        """Return the sorted paths of all files below `folder` ("" for the root; no last slash)."""

    @abstractmethod
    def read(self, path: str) -> bytes | None:
        """Return a file's bytes, or None where there is no such file."""

    def is_executable(self, path: str) -> bool:
        """Tell whether a file that exists may be run."""
        return False

    def layers(self) -> tuple["Tree", Mapping[str, bytes | None]]:
        """Return the tree beneath all overlays, and the changes that lie on it."""
        return self, {}

    def prefetch(self, paths: Iterable[str]) -> None:  # noqa: B027
        """Say that these are about to be read, so that a remote tree can batch its requests."""

    def search(self, tokens: Iterable[str], folder: str, suffixes: tuple[str, ...]) -> list[str]:
        """Return the files below `folder` with one of the suffixes that hold any of the tokens."""
        wanted = [token.encode() for token in tokens]
        candidates = [path for path in self.paths(folder) if path.endswith(suffixes)]
        self.prefetch(candidates)
        contents = ((path, self.read(path) or b"") for path in candidates)
        return [path for path, data in contents if any(token in data for token in wanted)]


def is_below(path: str, folder: str) -> bool:
    return not folder or path.startswith(folder + "/")


class MemoryTree(Tree):
    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = files

    def paths(self, folder: str = "") -> list[str]:
        return sorted(path for path in self._files if is_below(path, folder))

    def read(self, path: str) -> bytes | None:
        return self._files.get(path)


class Overlay(Tree):
    """A tree as it would be after some changes. None deletes a file."""

    def __init__(self, base: Tree, changes: Mapping[str, bytes | None]) -> None:
        # One flat layer, so that a long series does not make each read slower.
        self._base, earlier = base.layers()
        self._changes = {**earlier, **changes}

    def layers(self) -> tuple[Tree, Mapping[str, bytes | None]]:
        return self._base, self._changes

    def paths(self, folder: str = "") -> list[str]:
        kept = (path for path in self._base.paths(folder) if path not in self._changes)
        new = (p for p, data in self._changes.items() if data is not None and is_below(p, folder))
        return sorted([*kept, *new])

    def read(self, path: str) -> bytes | None:
        return self._changes[path] if path in self._changes else self._base.read(path)

    def is_executable(self, path: str) -> bool:
        return self._base.read(path) is not None and self._base.is_executable(path)

    def prefetch(self, paths: Iterable[str]) -> None:
        self._base.prefetch(path for path in paths if path not in self._changes)

    def search(self, tokens: Iterable[str], folder: str, suffixes: tuple[str, ...]) -> list[str]:
        # The base may have a faster way, and the few changed files are searched here.
        tokens = list(tokens)
        changed = MemoryTree({p: data for p, data in self._changes.items() if data is not None})
        kept = (p for p in self._base.search(tokens, folder, suffixes) if p not in self._changes)
        return sorted([*kept, *changed.search(tokens, folder, suffixes)])
