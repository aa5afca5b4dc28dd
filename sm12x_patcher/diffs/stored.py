"""A fix's stored diffs, and the one rule for which base suits a version."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.version import Version

from sm12x_patcher.diffs.model import FileDiff
from sm12x_patcher.patchsets.engine import Engine
from sm12x_patcher.patchsets.fix import Fix
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.text import decode
from sm12x_patcher.trees.layout import parse_version

# Ends the name of a diff that was made on top of the default fixes before its own.
STACKED = "+stacked"


@dataclass(frozen=True)
class StoredDiff:
    """One `<base>.patch`."""

    path: Path

    @property
    def base(self) -> str:
        return self.path.stem

    @cached_property
    def version(self) -> Version | None:
        """The base as a version. None for a commit id or another name."""
        return parse_version(self.base.removesuffix(STACKED))

    @cached_property
    def data(self) -> bytes:
        return self.path.read_bytes()

    @cached_property
    def files(self) -> list[FileDiff]:
        from sm12x_patcher.diffs.read import read_diff

        return read_diff(decode(self.data), str(self.path))


def stored_diffs(patch_set: PatchSet, engine: Engine, fix: Fix) -> list[StoredDiff]:
    """Return the fix's diffs, newest base first. Bases that are no version come last."""
    paths = patch_set.stored_files(engine, fix).values()
    diffs = [StoredDiff(path) for path in paths if path.suffix == ".patch"]
    return sorted(diffs, key=_age, reverse=True)


def suited_to(diffs: Sequence[StoredDiff], version: str | None) -> list[StoredDiff]:
    """Return those of the diffs, given newest first, that suit a version: the nearest first.

    A diff for a newer release leaves out what had landed by then, so it does not suit an older
    one. A release candidate or a development build may already look like its release.
    """
    wanted = parse_version(version or "")
    if wanted is None:
        return list(diffs)
    public = Version(wanted.public)
    same, older, just_after, unversioned = [], [], [], []
    for diff in diffs:
        if diff.version is None:
            unversioned.append(diff)
        elif diff.version in (wanted, public):
            same.append(diff)
        elif Version(diff.version.public) <= public:
            older.append(diff)
        elif diff.version.release == wanted.release:
            just_after.append(diff)
    return same + older + just_after + unversioned


def _age(diff: StoredDiff) -> tuple[object, ...]:
    if diff.version is not None:
        return True, diff.version, not diff.base.endswith(STACKED)
    return False, [int(number) for number in re.findall(r"\d+", diff.base)], diff.path.name
