"""The cache folder. Each file appears in it whole or not at all."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from platformdirs import user_cache_path

from sm12x_patcher.errors import Sm12xError


def cache_folder() -> Path:
    return Path(os.environ.get("SM12X_CACHE") or user_cache_path("sm12x-patcher")).absolute()


def key(*parts: str) -> str:
    """A file name that stands for the parts."""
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
    """Makes other runs wait for `path`, where they would only repeat the work."""
    from filelock import FileLock

    with _writing(path), FileLock(f"{path}.lock"):
        yield


@contextmanager
def creating(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the name `path` once the block has ended well."""
    with _writing(path):
        descriptor, temporary = tempfile.mkstemp(".part", dir=path.parent)
        try:
            with open(descriptor, "w+b") as file:
                yield file
            os.chmod(temporary, 0o644)
            os.replace(temporary, path)
        finally:
            Path(temporary).unlink(missing_ok=True)
