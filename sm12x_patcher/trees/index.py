"""The package index: its lists of files, and hash-checked downloads kept in the cache."""

import gzip
import hashlib
import os
import zipfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from io import BufferedIOBase
from pathlib import Path
from typing import IO, TYPE_CHECKING, cast
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec.structs import replace
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.system import cache
from sm12x_patcher.system.credentials import without_credentials
from sm12x_patcher.system.log import log
from sm12x_patcher.system.pip_settings import pip_list, pip_setting, pip_switch
from sm12x_patcher.trees import limits
from sm12x_patcher.trees.index_pages import ACCEPTED_TYPES, read_local, read_page
from sm12x_patcher.trees.index_pages import IndexFile as IndexFile

if TYPE_CHECKING:
    from requests import Response

    from sm12x_patcher.system.web import Client

_DEFAULT_INDEX = "https://pypi.org/simple"
_HASHES = ("sha256", "sha512", "sha384", "sha224", "sha1", "md5")


class _NoProject(Sm12xError):
    """An index answered, and does not have the project."""


class Index:
    """The places that pip would ask: the index, the extra indexes and the `find-links`."""

    def __init__(self, index_url: str | None = None) -> None:
        main = index_url or pip_setting("index-url") or ""
        if main and not _is_remote(main) and not _local_path(main).is_dir():
            raise Sm12xError(
                "The index's address is not a valid http:// or https:// one, nor a folder."
            )
        indexes = [main or _DEFAULT_INDEX, *pip_list("extra-index-url")]
        self._indexes = [] if pip_switch("no-index") else indexes
        self._link_pages = pip_list("find-links")
        # Local folders are read afresh each time, so they are no part of what is remembered.
        remote = [main, *filter(_is_remote, indexes[1:] + self._link_pages)]
        self.key = cache.key(*(without_credentials(address).rstrip("/") for address in remote))

    @cached_property
    def client(self) -> "Client":
        from sm12x_patcher.system.web import Client

        return Client(*filter(_is_remote, self._indexes + self._link_pages))

    def files(self, project: str) -> list[IndexFile]:
        """Return the project's wheels and sdists, as they are listed now."""
        pages = [f"{index.rstrip('/')}/{canonicalize_name(project)}/" for index in self._indexes]
        by_name: dict[str, IndexFile] = {}
        failures: list[Sm12xError] = []
        for page in self._link_pages + pages:
            try:
                for file in self._listed_at(page, project):
                    by_name.setdefault(file.filename, file)
            except Sm12xError as error:
                failures.append(error)
        files = list(by_name.values())
        if failures and not files:
            raise failures[0]
        outages = [failure for failure in failures if not isinstance(failure, _NoProject)]
        for outage in outages:
            log.warning("note: Some releases may be missing: %s", outage)
        if not outages:
            # The saved list only serves later runs offline, so a read-only cache may go without.
            with suppress(Sm12xError), cache.creating(self._saved_path(project)) as saved:
                saved.write(msgspec.json.encode([replace(file, url="") for file in files]))
        return files

    def _listed_at(self, page: str, project: str) -> list[IndexFile]:
        if not _is_remote(page):
            return read_local(project, _local_path(page))
        from sm12x_patcher.system.web import without_login

        return self.client.get(
            without_login(page),
            lambda reply: _read_reply(reply, project),
            {"Accept": ACCEPTED_TYPES},
            expected=(404,),
        )

    def saved_files(self, project: str) -> list[IndexFile]:
        """Return the list as it was last seen."""
        try:
            return msgspec.json.decode(self._saved_path(project).read_bytes(), type=list[IndexFile])
        except (OSError, msgspec.DecodeError):
            return []

    def release(
        self,
        project: str,
        version: str | None = None,
        pick: Callable[[Sequence[IndexFile]], IndexFile] | None = None,
    ) -> IndexFile:
        """Return a release's best source, or the file that `pick` takes from among its files.

        One that is in the cache needs no network.
        """
        pick = pick or best_source
        if version is not None and (saved := _files_of(self.saved_files(project), version)):
            # The index may have gained a file that fits since the list was saved.
            with suppress(Sm12xError):
                if self.cached(known := pick(saved), recheck=False):
                    return known
        return pick(release_files(project, self.files(project), version))

    def identity(self, file: IndexFile) -> str:
        """Return a name for the content. Without a hash, only this index vouches for the name."""
        return cache.key(str(_checksum(file) or (self.key, file.size)), file.filename)

    def cached(self, file: IndexFile, *, recheck: bool = True) -> Path | None:
        """Return the file on this machine, if it is there and whole.

        Without `recheck`, a download is trusted to be as it was when it entered the cache.
        """
        is_local = file.url.startswith("file:")
        path = _local_path(file.url) if is_local else self._path(file)
        with suppress(OSError), path.open("rb") as stream:
            if not (recheck or is_local) or _is_intact(stream, file):
                if not is_local:
                    cache.mark_used(path.parent)
                return path
        return None

    def download(self, file: IndexFile, *, recheck: bool = True) -> Path:
        if path := self.cached(file, recheck=recheck):
            return path
        from sm12x_patcher.system.progress import progress
        from sm12x_patcher.system.web import origin

        if not file.url:
            # It comes from a saved list, which holds no addresses.
            listed = self.files(file.filename.rpartition(f"-{file.version}")[0])
            file = next((one for one in listed if one.filename == file.filename), file)
        if not file.url:
            raise Sm12xError(f"{file.filename} is neither in the cache nor on the index.")
        if not _is_remote(file.url):
            raise Sm12xError(f"{_local_path(file.url)} is missing, damaged or has the wrong hash.")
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
        cache.trim()
        return path

    def _path(self, file: IndexFile) -> Path:
        return cache.cache_folder() / "files" / self.identity(file) / file.filename

    def _saved_path(self, project: str) -> Path:
        return cache.cache_folder() / "lists" / self.key / f"{canonicalize_name(project)}.json"


def release_files(project: str, files: Sequence[IndexFile], version: str | None) -> list[IndexFile]:
    """Return one release's files, or the newest's. Only a version reaches yanked ones."""
    offered = [file for file in files if not file.yanked]
    versions = sorted({Version(Version(file.version).public) for file in offered})
    finals = [str(one) for one in [v for v in versions if not v.is_prerelease] or versions]
    if found := _files_of(files, version) if version else finals and _files_of(offered, finals[-1]):
        return found
    hint = f"The newest are {', '.join(finals[-4:])}." if finals else "Check --index-url."
    raise Sm12xError(f"The index has no {project} {version or 'release'}. {hint}")


def best_source(release: Iterable[IndexFile]) -> IndexFile:
    """Return the sdist, else the smallest wheel."""
    return min(release, key=lambda f: ("+" in f.version, f.yanked, not f.is_sdist, f.size or 0))


def _files_of(files: Iterable[IndexFile], version: str) -> list[IndexFile]:
    """Return the files of a version. As for pip, 1.0 also names 1.0+local."""
    wanted = SpecifierSet(f"=={Version(version)}", prereleases=True)
    return [file for file in files if file.version in wanted]


def _is_remote(address: str) -> bool:
    return "://" in address and not address.startswith("file:")


def _local_path(address: str) -> Path:
    path = unquote(urlsplit(address).path) if address.startswith("file:") else address
    return Path(os.path.expanduser(path)).absolute()


def _read_reply(reply: "Response", project: str) -> list[IndexFile]:
    from sm12x_patcher.system.web import origin

    host = origin(reply.url)
    if reply.status_code == 404:
        raise _NoProject(f"The index at {host} has no project {project}. Check --index-url.")
    try:
        return read_page(project, reply.url, reply.headers.get("Content-Type", ""), reply.content)
    except ValueError:
        raise Sm12xError(
            f"{host} did not answer as a package index. Its address usually ends in /simple."
        ) from None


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
    # Some servers label a .tar.gz as gzip-encoded. Like pip, take the bytes as they come.
    reply.raw.headers.pop("Content-Encoding", None)
    for chunk in reply.iter_content(1 << 18):
        advance(out.write(chunk))
        if out.tell() > (file.size or limits.MAX_FILE_BYTES):
            break
    if not _is_intact(out, file):
        raise BadReply(f"sent a {file.filename} that is damaged or has the wrong hash")
