"""Picks a release's wheel from the index as pip would."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from packaging.utils import BuildTag, InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.patchsets.engine import Engine
from sm12x_patcher.trees.index import Index, IndexFile
from sm12x_patcher.wheels.tags import WheelPlatform


def fetch_wheel(
    engine: Engine, version: str | None, machine: WheelPlatform, index_url: str | None
) -> tuple[Path, list[str]]:
    """Return the downloaded wheel, and what the user should know about the choice."""

    def pick(release: Sequence[IndexFile]) -> IndexFile:
        if not engine.on_index and all(file.is_sdist for file in release):
            raise Sm12xError(
                f"The index has only a download stub for {engine.name}. Name a downloaded wheel, "
                "or give the vendor's index with --index-url."
            )
        return best_wheel(release, machine)

    index = Index(index_url)
    chosen = index.release(engine.name, version, pick)
    notices = [f"{chosen.filename} was yanked from the index."] if chosen.yanked else []
    if f"-cp3{machine.python[1]}-cp3" in chosen.filename:
        notices.append(f"This wheel is for Python 3.{machine.python[1]} only; see --python.")
    return index.download(chosen), notices


def best_wheel(release: Sequence[IndexFile], machine: WheelPlatform) -> IndexFile:
    ranks = machine.ranks()
    merits: dict[int, tuple[bool, Version, int, BuildTag]] = {}
    for position, file in enumerate(release):
        with suppress(InvalidWheelFilename):
            _, version, build, tags = parse_wheel_filename(file.filename)
            fits = [ranks[tag] for tag in tags if tag in ranks]
            if fits and machine.meets(file.requires_python):
                merits[position] = (not file.yanked, version, -min(fits), build)
    if merits:
        return release[max(merits, key=merits.__getitem__)]
    choices = "".join(
        f"\n  {file.filename}"
        + (f" (Python {file.requires_python})" if file.requires_python else "")
        for file in release
    )
    raise Sm12xError(
        f"No wheel of {release[0].version} fits {machine}. Change --platform or --python, "
        f"or use --build. The index has:{choices}"
    )
