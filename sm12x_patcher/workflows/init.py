"""Copies a patch set, for a user to own."""

from pathlib import Path

from msgspec import Struct

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.patchsets.patchset import Sets, open_sets
from sm12x_patcher.writing.transaction import locked

_ATTRIBUTES = b"# Diffs are compared byte for byte.\n*.patch -text -whitespace\n"


class InitReport(Struct, kw_only=True):
    folder: str
    engines: list[str]
    # The files that this run made.
    files: list[str]
    notices: list[str]


def init(folder: str | Path, *, patch_set: Sets = None, engine: str | None = None) -> InitReport:
    """Copies `recipes/` and `patches/` into `folder`. No file that is there is overwritten."""
    source = open_sets(patch_set)
    engines = [source.engine(engine)] if engine else source.engines
    wanted = {
        path.relative_to(source.root).as_posix(): path.read_bytes()
        for part in ("recipes", "patches")
        for each in engines
        for path in sorted((source.root / part / each.name).rglob("[!.]*"))
        if path.is_file()
    }
    with locked(Path(folder), create=True) as destination:
        for path, data in wanted.items():
            if destination.read(path) not in (None, data):
                raise Sm12xError(
                    f"{folder} already holds a patch set of its own: {path} differs. "
                    "Name a new folder."
                )
        wanted[".gitattributes"] = _ATTRIBUTES
        new = {
            path: (None, data) for path, data in wanted.items() if destination.read(path) is None
        }
        destination.write(new)
    return InitReport(
        folder=str(folder),
        engines=[each.name for each in engines],
        files=sorted(new),
        notices=destination.notices,
    )
