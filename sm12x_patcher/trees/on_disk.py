"""Finds engines on disk: in checkouts, package folders and environments. Runs none of them."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.patchsets.engine import Engine
from sm12x_patcher.system.git import ask_git
from sm12x_patcher.trees import layout
from sm12x_patcher.trees.environment import (
    Environment,
    active_environments,
    environment_of,
    sites_below,
)
from sm12x_patcher.trees.folder import FolderTree
from sm12x_patcher.trees.install_records import InstallRecord
from sm12x_patcher.trees.recorded import recorded_fixes
from sm12x_patcher.trees.target import Target


def in_folder(folder: Path, engines: Sequence[Engine]) -> list[Target]:
    # Not resolved: a linked package folder belongs to the environment that holds the link.
    folder = Path(os.path.abspath(folder))
    found = (_at(folder, e) or _around(folder, e) or _below_prefix(folder, e) for e in engines)
    return [_with_recorded(target) for target in found if target]


def in_environment(environment: Environment, engines: Sequence[Engine]) -> list[Target]:
    """Return each engine that is installed there: of several copies, the one that Python finds."""
    targets = []
    for engine in engines:
        copies = (_at(folder, engine) for folder in environment.site_folders)
        if first := next(filter(None, copies), None):
            targets.append(_with_recorded(first))
    return targets


def in_active_environment(engines: Sequence[Engine]) -> tuple[list[Target], Environment]:
    """Return the engines of the first active environment that has one, and that environment."""
    environments = active_environments()
    for environment in environments:
        if found := in_environment(environment, engines):
            return found, environment
        if environment.python:
            # An activated environment may also see the packages of its base.
            wider = environment_of(environment.python)
            if found := in_environment(wider, engines):
                return found, wider
    return [], environments[-1]


def _with_recorded(target: Target) -> Target:
    return replace(target, recorded=recorded_fixes(target))


def _at(folder: Path, engine: Engine) -> Target | None:
    """Return the engine whose package, or whose editable install, is in this folder."""
    names = _names(folder)
    records = layout.install_records(names, engine)
    if source := _source_at(folder, engine):
        return source
    if (project := _editable_project(folder, names, engine)) is None:
        return None
    if not (target := project.is_dir() and _source_at(project, engine)):
        raise Sm12xError(
            f"{engine.name} is installed in {folder} as a link to {project}, "
            "which no longer holds it. Reinstall it, or name its checkout."
        )
    stated = (
        layout.metadata_field(FolderTree(folder), f"{records[0]}/METADATA") if records else None
    )
    return replace(target, version=target.version or stated)


def _source_at(folder: Path, engine: Engine) -> Target | None:
    names = _names(folder)
    is_project = "pyproject.toml" in names and not {"PKG-INFO", ".git"} & set(names)
    if folder.name == engine.source_dir and is_project and engine.package in names:
        folder = folder.parent
        names = _names(folder)
    target = layout.recognise(FolderTree(folder), engine, names, str(folder), folder)
    if target is None or ".git" not in names:
        return target
    return replace(target, version=target.version or _described_version(folder, engine))


def _around(folder: Path, engine: Engine) -> Target | None:
    """Return the engine whose package folder this is."""
    for path in (folder, folder.resolve()):
        if path.name in engine.packages and (engine.namespace or (path / "__init__.py").is_file()):
            return _source_at(path.parent, engine)
    return None


def _below_prefix(prefix: Path, engine: Engine) -> Target | None:
    sites = sites_below(prefix)
    found = [target for site in sorted(sites) if (target := _at(site, engine))]
    if len(found) > 1:
        places = " and in ".join(target.label for target in found)
        raise Sm12xError(f"{engine.name} is installed in {places}. Name one of these folders.")
    return found[0] if found else None


def _editable_project(site: Path, names: list[str], engine: Engine) -> Path | None:
    for record in layout.install_records(names, engine):
        if project := InstallRecord(FolderTree(site), record).editable_project:
            return project
    for name in names:
        if name.endswith(".egg-link") and layout.is_named(engine, name.removesuffix(".egg-link")):
            return site / os.fsdecode((site / name).read_bytes()).partition("\n")[0].strip()
    return None


def _described_version(root: Path, engine: Engine) -> str | None:
    """Return the version that the nearest tag tells, as a fresh clone has no version file."""
    pattern = engine.tag.replace("{version}", "[0-9]*")
    answer = ask_git(root, "describe", "--tags", "--long", "--match", pattern)
    described = re.fullmatch(r"(.+)-(\d+)-(g\w+)\s*", answer)
    if not described or not (version := layout.tag_version(engine, described[1])):
        return None
    return (
        str(version) if described[2] == "0" else f"{version.public}+{described[2]}.{described[3]}"
    )


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError as error:
        raise Sm12xError(f"Cannot list {folder}: {error.strerror}.") from error
