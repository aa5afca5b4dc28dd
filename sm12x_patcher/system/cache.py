"""The cache folder. Each file appears in it whole or not at all."""

import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from platformdirs import user_cache_path

from sm12x_patcher.errors import Sm12xError

# Our folders in the cache, and what each holds. Nothing else there is ever deleted.
PARTS = {
    "files": "downloaded releases",
    "git": "git history",
    "lists": "the index's lists of files",
    "states": "states that `track` has read",
}
DEFAULT_LIMIT_GIB = 20
_KEY = re.compile(r"[0-9a-f]{32}")
# Seconds. Another run may still be reading what was used this recently.
_IN_USE = 600


class Entry(NamedTuple):
    """One release, repository or list: the unit that is deleted."""

    last_used: float
    size: int
    path: Path


def cache_folder() -> Path:
    return Path(os.environ.get("SM12X_CACHE") or user_cache_path("sm12x-patcher")).absolute()


def key(*parts: str) -> str:
    """Return a file name that stands for the parts."""
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:32]


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise Sm12xError(
            f"Cannot write to the cache {cache_folder()}: {error.strerror}. "
            "Make room there, or set SM12X_CACHE to another folder."
        ) from error


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Make other runs wait for `path`, where they would only repeat the work."""
    from filelock import FileLock

    with _writing(path), FileLock(f"{path}.lock"):
        yield


@contextmanager
def creating(path: Path) -> Iterator[IO[bytes]]:
    """Give a file that takes the name `path` once the block has ended well."""
    with _writing(path):
        descriptor, temporary = tempfile.mkstemp(".part", dir=path.parent)
        try:
            with open(descriptor, "w+b") as file:
                yield file
            os.chmod(temporary, 0o644)
            os.replace(temporary, path)
        finally:
            Path(temporary).unlink(missing_ok=True)


def size_limit() -> int:
    """Return how many bytes the cache may hold."""
    given = os.environ.get("SM12X_CACHE_GIB") or str(DEFAULT_LIMIT_GIB)
    if not re.fullmatch(r"\d{1,9}(\.\d+)?", given):
        raise Sm12xError(f"SM12X_CACHE_GIB must be a number, such as {DEFAULT_LIMIT_GIB}.")
    return int(float(given) * 2**30)


def entries(part: str) -> list[Entry]:
    found = []
    for path in (cache_folder() / part).glob("*/"):
        # Another run may be deleting it.
        with suppress(OSError):
            if _KEY.fullmatch(path.name):
                size = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
                found.append(Entry(path.stat().st_mtime, size, path))
    return found


def mark_used(entry: Path) -> None:
    with suppress(OSError):
        os.utime(entry)


def delete(entry: Entry) -> None:
    shutil.rmtree(entry.path, ignore_errors=True)
    with suppress(OSError):
        Path(f"{entry.path}.lock").unlink()


def trim() -> None:
    """Delete what has not been used for longest, until the cache is within its limit."""
    oldest_first = sorted(entry for part in PARTS for entry in entries(part))
    excess = sum(entry.size for entry in oldest_first) - size_limit()
    for entry in oldest_first:
        if excess > 0 and entry.last_used < time.time() - _IN_USE:
            delete(entry)
            excess -= entry.size
