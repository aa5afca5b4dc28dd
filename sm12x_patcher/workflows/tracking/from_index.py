"""Reads each release on the index, with as few bytes as will do."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from packaging.version import Version

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.patchsets.engine import Engine
from sm12x_patcher.patchsets.fix import Fix
from sm12x_patcher.system.web import WebError
from sm12x_patcher.trees.archives import open_archive
from sm12x_patcher.trees.index import Index, IndexFile, best_source
from sm12x_patcher.trees.opening import open_index_file
from sm12x_patcher.trees.remote_wheel import NoRanges, RemoteWheel
from sm12x_patcher.workflows.tracking.model import Cell, Column
from sm12x_patcher.workflows.tracking.state_cache import StateCache, fill


class _Release(NamedTuple):
    whole: IndexFile
    # What to read by ranges.
    wheel: IndexFile | None

    def needs_whole(self, fix: Fix) -> bool:
        return fix.compiled and self.whole.is_sdist


def read_index(
    reader: StateCache, index: Index, wanted: Callable[[Version], bool], notices: list[str]
) -> dict[str, Column]:
    grouped: dict[Version, list[IndexFile]] = defaultdict(list)
    for file in _files(index, reader.engine, notices):
        if not file.yanked and wanted(version := Version(file.version)):
            grouped[version].append(file)
    releases = {str(version): _choose(grouped[version]) for version in sorted(grouped)}
    columns = {name: Column(_recall(reader, index, one)) for name, one in releases.items()}
    fill(columns, reader.fixes, lambda name, fixes: _read(reader, index, releases[name], fixes))
    return columns


def _files(index: Index, engine: Engine, notices: list[str]) -> list[IndexFile]:
    if not engine.on_index:
        raise Sm12xError(
            f"The package index has only download stubs for {engine.name}. "
            f"Read its tags instead, with --git {engine.repository or 'PATH_OR_URL'}"
        )
    try:
        return index.files(engine.name)
    except WebError as error:
        if not (saved := index.saved_files(engine.name)):
            raise
        notices.append(f"Newer releases may be missing, as the list is the cached one: {error}")
        return saved


def _choose(files: list[IndexFile]) -> _Release:
    wheels = [file for file in files if not file.is_sdist]
    return _Release(best_source(files), best_source(wheels) if wheels else None)


def _by_ranges(index: Index, wheel: IndexFile) -> str:
    """Parts cannot be checked against the hash, so what they gave holds for this index alone."""
    return index.key + index.identity(wheel)


def _recall(reader: StateCache, index: Index, release: _Release) -> dict[str, Cell]:
    cells = reader.recall(index.identity(release.whole), reader.fixes)
    rest = (fix for fix in reader.fixes if fix.id not in cells and not release.needs_whole(fix))
    return cells | reader.recall(_by_ranges(index, release.wheel), rest) if release.wheel else cells


def _read(reader: StateCache, index: Index, release: _Release, fixes: list[Fix]) -> dict[str, Cell]:
    whole, wheel = release
    if wheel and wheel.url and not any(map(release.needs_whole, fixes)):
        with suppress(NoRanges):
            target = open_index_file(reader.engine, wheel, RemoteWheel(index.client, wheel))
            return reader.read(_by_ranges(index, wheel), target, fixes)
    target = open_index_file(reader.engine, whole, open_archive(index.download(whole)))
    return reader.read(index.identity(whole), target, fixes)
