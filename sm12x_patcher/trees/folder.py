"""A folder on disk as a tree."""

import os
import stat
from pathlib import Path

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.trees.limits import check_count, check_size
from sm12x_patcher.trees.tree import Tree

_NOT_SOURCE = frozenset({".git", ".sm12x", "__pycache__"})
# Without O_NONBLOCK, opening a named pipe would hang.
_READ = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


class FolderTree(Tree):
    """Always shows what is on disk now. Links to files are followed; links to folders are not."""

    def __init__(self, root: Path) -> None:
        self._root = f"{root}/"

    def paths(self, folder: str = "") -> list[str]:
        if ".." in folder.split("/"):
            return []
        found: list[str] = []
        waiting = [f"{folder}/" if folder else ""]
        while waiting:
            parent = waiting.pop()
            for entry in self._entries(parent):
                # An editor's lock, `.#name.py`, is a link to nowhere.
                if entry.name in _NOT_SOURCE or entry.name.startswith(".#"):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{parent}{entry.name}/")
                elif not entry.is_symlink() or not os.path.isdir(entry):
                    found.append(parent + entry.name)
            check_count(self._root, len(found))
        return sorted(found)

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            entries = list(os.scandir(self._root + folder))
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise Sm12xError(f"Cannot list {self._root}{folder}: {error.strerror}.") from error
        # An environment inside a checkout is no part of it.
        return [] if any(entry.name == "pyvenv.cfg" for entry in entries) and folder else entries

    def read(self, path: str) -> bytes | None:
        if ".." in path.split("/") or "\0" in path:
            return None
        real = self._root + path
        try:
            return _read_file(real)
        except (FileNotFoundError, NotADirectoryError):
            if not os.path.islink(real):
                return None
            raise Sm12xError(
                f"{real} is a link to a file that is gone. Reinstall the package."
            ) from None
        except OSError as error:
            raise Sm12xError(f"Cannot read {real}: {error.strerror}.") from error

    def is_executable(self, path: str) -> bool:
        return bool(os.stat(self._root + path).st_mode & stat.S_IXUSR)


def _read_file(path: str) -> bytes | None:
    descriptor = os.open(path, _READ)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            return None
        check_size(path, status.st_size)
        data = os.read(descriptor, status.st_size)
        while len(data) < status.st_size and (more := os.read(descriptor, status.st_size)):
            data += more
        return data
    finally:
        os.close(descriptor)
