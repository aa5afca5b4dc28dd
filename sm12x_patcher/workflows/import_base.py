"""Opens the base of an import, making an `engine.toml` where the user's set lacks one."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import tomlkit
from packaging.utils import InvalidName, canonicalize_name

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.trees.layout import is_named, parse_version
from sm12x_patcher.trees.opening import open_target
from sm12x_patcher.trees.target import Target

_SOURCE_FOLDERS = ("src", "python")


def open_base(
    base: str | Path, root: Path, paths: Iterable[str], name: str | None, index_url: str | None
) -> tuple[Target, str | None]:
    """The base, and the text of its `engine.toml` if the set needs one. `paths` are the diff's."""
    sets = [PatchSet(), *([PatchSet(root)] if (root / "recipes").is_dir() else [])]
    known = {
        engine.name: owner.engine_path(engine).read_text(encoding="utf-8-sig")
        for owner in sets
        for engine in owner.engines
        if name is None or is_named(engine, name)
    }
    if name and not known:
        target, text = _open_new(base, name, paths, index_url)
    else:
        try:
            target = _open_among(base, known, index_url)
        except Sm12xError as error:
            hint = "" if name else " For another package, give its name with --engine."
            raise Sm12xError(f"{error}{hint}") from error
        text = known[target.engine.name]
    if (root / "recipes" / target.engine.name / "engine.toml").exists():
        return target, None
    table = tomlkit.parse(text)
    if version := parse_version(target.version or ""):
        table["pin"] = version.public
        table.setdefault("since", version.public)
    return target, tomlkit.dumps(table)


def _open_new(
    base: str | Path, name: str, paths: Iterable[str], index_url: str | None
) -> tuple[Target, str]:
    try:
        name = canonicalize_name(name, validate=True)
    except InvalidName as error:
        raise Sm12xError(f"'{name}' is not a package name. Give --engine one.") from error
    # The package folder is named in the diff, or after the project or a part of its name.
    folders = [part for path in paths for part in path.split("/")[:-1]]
    pieces = [name.replace("-", "_"), *name.split("-")]
    guesses = sorted(
        dict.fromkeys(pieces + folders), key=lambda g: (g not in folders) + (g not in pieces)
    )
    packages = [guess for guess in guesses if re.fullmatch(r"(?!tests?$)[A-Za-z_]\w*", guess)]
    source_dir = next((folder for folder in _SOURCE_FOLDERS if folder in folders), "src")
    errors = []
    for package in [package for package in packages if package not in _SOURCE_FOLDERS][:8]:
        table = {"format": 1, "name": name, "package": package, "pin": "0"}
        try:
            text = tomlkit.dumps(table | {"source_dir": source_dir})
            target = _open_among(base, {name: text}, index_url)
        except Sm12xError as error:
            errors.append(error)
            continue
        if target.prefix or f"{source_dir}/{package}/" in "/".join(folders) + "/":
            return target, text
        engine = msgspec.structs.replace(target.engine, source_dir="")
        return replace(target, engine=engine), tomlkit.dumps(table)
    raise Sm12xError(
        f"{errors[0] if errors else ''} If the package folder of {name} has another name, "
        f"write recipes/{name}/engine.toml yourself."
    )


def _open_among(base: str | Path, engines: dict[str, str], index_url: str | None) -> Target:
    """Opens the base with a scratch set, so that a failure leaves the user's own untouched."""
    with TemporaryDirectory() as scratch:
        for name, text in engines.items():
            folder = Path(scratch, "recipes", name)
            folder.mkdir(parents=True)
            (folder / "engine.toml").write_text(text, encoding="utf-8")
        return open_target(base, PatchSet(scratch), index_url=index_url)
