"""Gives a child a folder that holds the engine's package, as it is or with other contents."""

from collections.abc import Mapping
from pathlib import Path

from sm12x_patcher.trees.target import Target
from sm12x_patcher.trees.tree import is_below


def folder_of(target: Target, spare: Path) -> Path:
    """Return the folder that holds the package. An archive's is unpacked into `spare`."""
    if target.root is not None:
        return (target.root / target.prefix).absolute()
    for path in target.tree.paths(target.engine.package):
        # Compiled libraries are large, and need the rest of an install.
        if ".so" not in Path(path).suffixes:
            _write(spare / path, target.tree.read(path) or b"")
    return spare


def changed_copy(folder: Path, package: str, files: Mapping[str, bytes | None], copy: Path) -> Path:
    """Return `copy`, made to hold the package with these files. All others are links."""
    changed = {path: data for path, data in files.items() if is_below(path, package)}
    real_folders = {parent for path in changed for parent in Path(path).parents}
    not_linked = real_folders | set(map(Path, changed))
    copy.mkdir()
    if not changed:
        (copy / package).symlink_to(folder / package)
    for relative in sorted(real_folders - {Path()}):
        (copy / relative).mkdir()
        for entry in (folder / relative).glob("*"):
            # Bytecode could stand in for a changed file.
            if relative / entry.name not in not_linked and entry.name != "__pycache__":
                (copy / relative / entry.name).symlink_to(entry)
    for path, data in changed.items():
        if data is not None:
            _write(copy / path, data)
    return copy


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
