"""Reads a few files of a release from its wheel, without downloading all of it."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.trees.archives import open_archive
from sm12x_patcher.trees.index import Index, IndexFile, best_source
from sm12x_patcher.trees.target import Target
from sm12x_patcher.trees.tree import Tree


def wheel_or_sdist(release: Sequence[IndexFile]) -> IndexFile:
    """Return the release's smallest wheel, or its sdist if it has none."""
    return best_source([file for file in release if not file.is_sdist] or release)


def open_sparingly(index: Index, file: IndexFile) -> Tree:
    """Open a file of the index: by ranges, if it is a wheel that is not in the cache."""
    if not file.is_sdist and file.url and not index.cached(file, recheck=False):
        from sm12x_patcher.trees.remote_wheel import NoRanges, RemoteWheel

        with suppress(NoRanges):
            return RemoteWheel(index.client, file)
    return open_archive(index.download(file, recheck=file.is_sdist))


def with_wheel_files(release: Target, paths: Collection[str], index_url: str | None) -> Target:
    """Return a release that was read from its sdist, with those paths that only its wheel has.

    A build copies or generates files, such as vendored kernels, and users patch those too.
    """
    missing = [p for p in paths if release.engine.owns(p) and release.tree.read(p) is None]
    if not missing or not release.has_sources:
        return release
    index = Index(index_url)
    # Where the wheel cannot be had, the files stay missing, and the fix says so.
    with suppress(Sm12xError):
        file = index.release(release.engine.name, release.version, wheel_or_sdist)
        if not file.is_sdist:
            wheel = open_sparingly(index, file)
            found = {path: data for path in missing if (data := wheel.read(path)) is not None}
            return release.changed(found)
    return release
