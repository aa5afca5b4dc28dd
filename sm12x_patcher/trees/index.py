"""The package index: its lists of files, and hash-checked downloads kept in the cache."""

import gzip
import hashlib
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from io import BufferedIOBase
from pathlib import Path
from typing import IO, TYPE_CHECKING, cast

import msgspec
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.system import cache
from sm12x_patcher.system.credentials import without_credentials
from sm12x_patcher.system.pip_settings import pip_setting
from sm12x_patcher.trees import limits
from sm12x_patcher.trees.layout import parse_version

if TYPE_CHECKING:
    from requests import Response

    from sm12x_patcher.system.web import Client

_FILE_NAME = re.compile(r"\w[\w.+!-]*\.(whl|tar\.gz)")
_HASHES = ("sha256", "sha512", "sha384", "sha224", "sha1", "md5")


class IndexFile(msgspec.Struct, frozen=True, kw_only=True):
    filename: str
    version: str
    yanked: bool = False
    requires_python: str | None = None
    size: int | None = None
    hashes: dict[str, str] = {}
    # Empty in a list read from the cache: an address may hold a secret, so none is stored.
    url: str = ""

    @property
    def sha256(self) -> str | None:
        return self.hashes.get("sha256")

    @property
    def is_sdist(self) -> bool:
        return self.filename.endswith(".tar.gz")


class Index:
    """The address is `index_url`, else pip's, else the default of pypi-simple."""

    def __init__(self, index_url: str | None = None) -> None:
        self._address = index_url or pip_setting("index-url") or ""
        self.key = cache.key(without_credentials(self._address).rstrip("/"))

    @cached_property
    def client(self) -> "Client":
        from pypi_simple import PYPI_SIMPLE_ENDPOINT

        from sm12x_patcher.system.web import Client

        return Client(self._address or PYPI_SIMPLE_ENDPOINT)

    def files(self, project: str) -> list[IndexFile]:
        """The project's wheels and sdists, as the index lists them now."""
        from pypi_simple import ACCEPT_JSON_PREFERRED

        url = f"{self.client.address}/{canonicalize_name(project)}/"
        accept = {"Accept": ACCEPT_JSON_PREFERRED}
        files = self.client.get(
            url, lambda reply: _read_page(reply, project), accept, expected=(404,)
        )
        # The saved list only serves later runs offline, so a read-only cache may go without.
        with suppress(Sm12xError), cache.creating(self._saved_path(project)) as saved:
            saved.write(msgspec.json.encode([msgspec.structs.replace(f, url="") for f in files]))
        return files

    def saved_files(self, project: str) -> list[IndexFile]:
        """The list as it was last seen."""
        try:
            return msgspec.json.decode(self._saved_path(project).read_bytes(), type=list[IndexFile])
        except (OSError, msgspec.DecodeError):
            return []

    def release(self, project: str, version: str | None = None) -> IndexFile:
        """The file to read a release from. One that is in the cache needs no network."""
        if version is not None:
            saved = _files_of(self.saved_files(project), version)
            if saved and self.cached(known := best_source(saved)):
                return known
        return best_source(release_files(project, self.files(project), version))

    def identity(self, file: IndexFile) -> str:
        """Names the file's content. Without a hash, only this index vouches for the name."""
        return cache.key(str(_checksum(file) or (self.key, file.size)), file.filename)

    def cached(self, file: IndexFile) -> Path | None:
        """The file in the cache, if it is there and whole."""
        path = self._path(file)
        with suppress(OSError), path.open("rb") as stream:
            return path if _is_intact(stream, file) else None
        return None

    def download(self, file: IndexFile) -> Path:
        if path := self.cached(file):
            return path
        from sm12x_patcher.system.log import log
        from sm12x_patcher.system.progress import progress
        from sm12x_patcher.system.web import origin

        if not file.url:
            raise Sm12xError(f"{file.filename} is not in the cache, and the index is out of reach.")
        limits.check_size(file.filename, file.size or 0)
        path = self._path(file)
        with cache.locked(path):
            if self.cached(file):
                return path
            for leftover in path.parent.glob("*.part"):
                leftover.unlink()
            log.info("Downloading %s from %s", file.filename, origin(file.url))
            title = f"Downloading {file.filename}"
            with cache.creating(path) as out, progress(title, file.size) as advance:
                plain = {"Accept-Encoding": "identity"}
                self.client.get(file.url, lambda reply: _save(reply, file, out, advance), plain)
        return path

    def _path(self, file: IndexFile) -> Path:
        return cache.cache_folder() / "files" / self.identity(file) / file.filename

    def _saved_path(self, project: str) -> Path:
        return cache.cache_folder() / "lists" / self.key / f"{canonicalize_name(project)}.json"


def release_files(project: str, files: Sequence[IndexFile], version: str | None) -> list[IndexFile]:
    """One release's files; the newest's without `version`. Only a version reaches yanked ones."""
    offered = [file for file in files if not file.yanked]
    versions = sorted({Version(Version(file.version).public) for file in offered})
    finals = [str(one) for one in [v for v in versions if not v.is_prerelease] or versions]
    if found := _files_of(files, version) if version else finals and _files_of(offered, finals[-1]):
        return found
    hint = f"The newest are {', '.join(finals[-4:])}." if finals else "Check --index-url."
    raise Sm12xError(f"The index has no {project} {version or 'release'}. {hint}")


def best_source(release: Iterable[IndexFile]) -> IndexFile:
    """The sdist, else the smallest wheel."""
    return min(release, key=lambda f: ("+" in f.version, f.yanked, not f.is_sdist, f.size or 0))


def _files_of(files: Iterable[IndexFile], version: str) -> list[IndexFile]:
    """As for pip, 1.0 also names 1.0+local."""
    wanted = SpecifierSet(f"=={Version(version)}", prereleases=True)
    return [file for file in files if file.version in wanted]


def _read_page(reply: "Response", project: str) -> list[IndexFile]:
    import pypi_simple

    from sm12x_patcher.system.web import origin

    host = origin(reply.url)
    if reply.status_code == 404:
        raise Sm12xError(f"The index at {host} has no project {project}. Check --index-url.")
    try:
        page = pypi_simple.ProjectPage.from_response(reply, project)
    except (ValueError, pypi_simple.UnsupportedRepoVersionError):
        raise Sm12xError(
            f"{host} did not answer as a package index. Its address usually ends in /simple."
        ) from None
    return [
        IndexFile(
            filename=file.filename,
            version=str(version),
            yanked=file.is_yanked,
            requires_python=file.requires_python,
            size=file.size,
            hashes=file.digests,
            url=file.url,
        )
        for file in page.packages
        if _FILE_NAME.fullmatch(file.filename) and (version := parse_version(file.version or ""))
    ]


def _checksum(file: IndexFile) -> tuple[str, str] | None:
    return next(
        ((name, file.hashes[name].lower()) for name in _HASHES if name in file.hashes), None
    )


def _is_intact(stream: IO[bytes], file: IndexFile) -> bool:
    if file.size not in (None, stream.seek(0, 2)):
        return False
    stream.seek(0)
    if checksum := _checksum(file):
        digest = hashlib.file_digest(cast(BufferedIOBase, stream), checksum[0])
        return digest.hexdigest() == checksum[1]
    # With no hash to go by, a cut file or a proxy's error page must still stay out of the cache.
    try:
        return gzip.open(stream).seek(0, 2) > 0 if file.is_sdist else zipfile.is_zipfile(stream)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        return False


def _save(
    reply: "Response", file: IndexFile, out: IO[bytes], advance: Callable[[int], None]
) -> None:
    from sm12x_patcher.system.web import BadReply

    advance(-out.seek(0, 2))
    out.seek(0)
    out.truncate()
    for chunk in reply.iter_content(1 << 18):
        advance(out.write(chunk))
        if out.tell() > (file.size or limits.MAX_FILE_BYTES):
            break
    if not _is_intact(out, file):
        raise BadReply(f"sent a {file.filename} that is damaged or has the wrong hash")
