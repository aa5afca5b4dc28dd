"""Puts a wheel into the output folder whole, or not at all."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.system.locks import locked_folder

# No installer and no `*.whl` takes this. A killed run leaves it, and the next one reuses it.
_PARTIAL = ".sm12x-wheel.part"


@contextmanager
def publishing(destination: Path) -> Iterator[Path]:
    """Give a path to write to, which becomes `destination` if the block succeeds."""
    with _scratch_file(destination.parent) as partial:
        yield partial
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(destination)


def check_writable(folder: Path) -> None:
    with _scratch_file(folder) as partial:
        partial.touch()


@contextmanager
def _scratch_file(folder: Path) -> Iterator[Path]:
    partial = folder / _PARTIAL
    try:
        with ExitStack() as stack:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked_folder(folder))
            partial.unlink(missing_ok=True)
            stack.callback(partial.unlink, missing_ok=True)
            yield partial
    except OSError as error:
        raise Sm12xError(
            f"Cannot write the wheel to {folder}: {error.strerror or error}. "
            "Mend that, or choose another folder with -o."
        ) from error
