"""The release that `rebase` and `resolve` move to: opening it, and naming it in the set."""

import os
from pathlib import Path

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.patchsets.engine import Engine
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.system.git import Repository
from sm12x_patcher.trees.layout import parse_version
from sm12x_patcher.trees.opening import open_target
from sm12x_patcher.trees.target import Target


def open_onto(
    onto: str | Path | None, patch_set: PatchSet, engine: Engine, index_url: str | None
) -> Target:
    """Open any target, or the release that a bare version names."""
    if isinstance(onto, str) and parse_version(onto) and not os.path.exists(onto):
        onto = f"{engine.name}=={onto}"
    return open_target(onto, patch_set, engine=engine.name, index_url=index_url)


def pin_and_base(target: Target) -> tuple[str, str]:
    """Return the new pin, which `verify` must be able to fetch, and the name for new diffs."""
    version = parse_version(target.version or "")
    commit = None
    if target.root and (target.root / ".git").exists():
        released = version and not (version.is_devrelease or version.local)
        if not (released and target.engine.on_index):
            commit = Repository(target.root).commit_of("HEAD")
    if commit:
        return commit, base_name(target, commit)
    if version is None:
        raise Sm12xError(
            f"{target.label} has no version and no commit to pin. Name a release or a checkout."
        )
    return version.public, version.public


def base_name(target: Target, commit: str) -> str:
    """Return the name for the diffs of a commit. A release's commit has the release's name."""
    version = parse_version(target.version or "")
    if version is None:
        return commit[:12]
    if version.is_devrelease or version.local or not target.engine.on_index:
        return f"{version.public}+g{commit[:8]}"
    return version.public
