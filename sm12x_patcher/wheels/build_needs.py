"""Checks the building interpreter's packages against what the build needs, by version."""

import json
import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.patchsets.build import Build
from sm12x_patcher.system import process
from sm12x_patcher.text import BOM, decode
from sm12x_patcher.trees.layout import parse_version
from sm12x_patcher.trees.target import Target

_DESCRIBE_INTERPRETER = """
import importlib.metadata, json, platform
found = [[str(one.name), one.version] for one in importlib.metadata.distributions()]
print(json.dumps([platform.python_version(), found]))
"""


def check_needs(
    target: Target, build: Build, python: Path, find_tool: Callable[[str], str | None]
) -> tuple[list[str], list[str]]:
    """Return the problems, and notices about versions that differ on purpose."""
    python_version, found = json.loads(output_of(python, "-I", "-c", _DESCRIBE_INTERPRETER))
    # Of two copies, Python finds the first.
    installed = {canonicalize_name(name): version for name, version in reversed(found)}
    markers = {
        "python_full_version": python_version,
        "python_version": python_version.rpartition(".")[0],
    }
    absent, unfit, notices = set(), [], []
    for need in _needs(target, build, markers):
        name = canonicalize_name(need.name)
        version = installed.get(name)
        if version is None and name in build.tools:
            # A program may stand in for its package. One that is missing is reported as a tool.
            version = _version_of_tool(find_tool(name)) if need.specifier else ""
        if version is None:
            absent.add(name)
        elif parse_version(version) and not need.specifier.contains(version, prereleases=True):
            if name in build.any_version:
                notices.append(
                    f"It builds against your {name} {version}; upstream asks for {need}."
                )
            else:
                unfit.append(f"The build needs {need}, and finds {version}. Install one that fits.")
    if absent:
        lacks = f"{python} lacks {', '.join(sorted(absent))}. Install what is missing there"
        unfit.insert(0, f"{lacks}, or name another interpreter with --python.")
    return unfit, notices


def output_of(*command: str | Path) -> str:
    result = process.run(command)
    if result.code:
        raise Sm12xError(f"{command[0]} does not work: {result.err.strip()}")
    return result.out


def _needs(target: Target, build: Build, markers: Mapping[str, str]) -> list[Requirement]:
    path = f"{target.prefix}pyproject.toml"
    project = None if build.isolated else target.tree.read(path)
    try:
        table = tomllib.loads(decode(project or b"").removeprefix(BOM))
        listed = table.get("build-system", {}).get("requires", [])
        needs = [Requirement(need) for need in (*build.needs, *listed)]
    except ValueError as error:
        raise Sm12xError(f"Cannot read what the build needs from {path}: {error}") from error
    return [need for need in needs if not need.marker or need.marker.evaluate(dict(markers))]


def _version_of_tool(program: str | None) -> str:
    stated = re.search(r"\d+(\.\d+)+", output_of(program, "--version")) if program else None
    return stated[0] if stated else ""
