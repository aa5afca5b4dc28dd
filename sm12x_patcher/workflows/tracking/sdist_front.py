"""A release's compiled sources, from only the start of its sdist.

An sdist cannot be read in parts, but it is sorted, and `cmake/` and `csrc/` come before the docs
and tests that make up most of it. The Python package comes last, so that is read from a wheel.
"""

import io
import tarfile
import zlib
from collections.abc import Collection, Iterable

from requests import Response

from sm12x_patcher.system.web import BadReply, Client
from sm12x_patcher.trees.index import IndexFile
from sm12x_patcher.trees.remote_wheel import NoRanges
from sm12x_patcher.trees.tree import MemoryTree, Tree

_STEP = 1 << 17
# Past these, the whole file is fetched instead, and checked by its hash.
_MOST_FETCHED = 8 << 20
_MOST_UNPACKED = 64 << 20


class _RemoteFile(io.RawIOBase):
    """A file on a server, fetched from its start as far as it is read."""

    def __init__(self, client: Client, file: IndexFile) -> None:
        self._client = client
        self._url = file.url
        self._at = 0

    def read(self, size: int = -1) -> bytes:
        start, end = self._at, self._at + size
        if end > _MOST_FETCHED:
            raise NoRanges("The sources are not at the start of the sdist.")

        def read(reply: Response) -> bytes:
            if not reply.headers.get("Content-Range", "").startswith(f"bytes {start}-{end - 1}/"):
                raise NoRanges("The server does not send this part.")
            if len(data := b"".join(reply.iter_content(_STEP))) != size:
                raise BadReply("cut its reply short")
            return data

        headers = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
        data = self._client.get(self._url, read, headers, expected=(400, 416, 501))
        self._at = end
        return data


def read_front(client: Client, sdist: IndexFile, names: Collection[str]) -> MemoryTree:
    """Return all files under these top names. Raise `NoRanges` unless they all come early."""
    files: dict[str, bytes] = {}
    seen, unpacked = [""], 0
    try:
        with tarfile.open(fileobj=_RemoteFile(client, sdist), mode="r|gz", bufsize=_STEP) as tar:
            for member in tar:
                path = member.name.partition("/")[2]
                name = path.partition("/")[0]
                unpacked += member.size
                # Only in a sorted archive does the next name show that a folder is complete.
                if name < seen[-1] or unpacked > _MOST_UNPACKED:
                    break
                if name > max(names):
                    if set(names) <= set(seen):
                        return MemoryTree(files)
                    break
                seen.append(name)
                if name in names and member.isfile() and (stream := tar.extractfile(member)):
                    files[path] = stream.read()
                elif name in names and not member.isdir():
                    break
    except (tarfile.TarError, zlib.error, EOFError) as error:
        raise NoRanges("The start of the sdist cannot be read by itself.") from error
    raise NoRanges("The sources are not at the start of the sdist.")


class WheelWithSources(Tree):
    """The package from a wheel, beside some of the sdist. Asked for more, it raises `NoRanges`."""

    def __init__(self, wheel: Tree, package: str, front: Tree, names: Collection[str]) -> None:
        self._wheel = wheel
        self._trees = {package: wheel} | dict.fromkeys(names, front)

    def _tree_of(self, path: str) -> Tree:
        if tree := self._trees.get(path.partition("/")[0]):
            return tree
        # A module that the package imports is looked for as in an install.
        if path.endswith(".py"):
            return self._wheel
        raise NoRanges(f"{path or 'The root'} is not in the part of the sdist that was read.")

    def paths(self, folder: str = "") -> list[str]:
        return self._tree_of(folder).paths(folder)

    def read(self, path: str) -> bytes | None:
        return self._tree_of(path).read(path)

    def prefetch(self, paths: Iterable[str]) -> None:
        self._wheel.prefetch([path for path in paths if self._tree_of(path) is self._wheel])
