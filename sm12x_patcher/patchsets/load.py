"""Reads recipe files strictly, so that a slip of the pen never becomes a silent no-op."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect as schema

from sm12x_patcher.errors import Sm12xError, suggest
from sm12x_patcher.patchsets.engine import Engine
from sm12x_patcher.patchsets.fix import Fix
from sm12x_patcher.patchsets.rules import RecipeError, check_engine, check_fix

FORMAT = 1
MAX_RECIPE_BYTES = 1 << 20

T = TypeVar("T", Engine, Fix)


def load_engine(path: Path) -> Engine:
    return _load(path, Engine)


def load_fixes(folder: Path) -> list[Fix]:
    paths = sorted(path for path in folder.glob("[!.]*.toml") if path.name != "engine.toml")
    fixes = {path.stem: _load(path, Fix) for path in paths}
    for fix in fixes.values():
        for key, others in (("requires", fix.requires), ("conflicts", fix.conflicts)):
            for other in set(others) - set(fixes):
                raise Sm12xError(
                    f"{folder / fix.id}.toml: key '{key}': there is no fix '{other}'. "
                    + suggest(other, fixes)
                )
    return _in_order(fixes, folder)


def _in_order(fixes: dict[str, Fix], folder: Path) -> list[Fix]:
    waiting = sorted(fixes.values(), key=lambda fix: (not fix.imported, fix.imported, fix.id))
    ordered: dict[str, Fix] = {}
    while waiting:
        ready = next((fix for fix in waiting if set(fix.requires) <= set(ordered)), None)
        if ready is None:
            names = ", ".join(fix.id for fix in waiting)
            raise Sm12xError(f"{folder}: key 'requires' goes round in a circle among {names}.")
        ordered[ready.id] = ready
        waiting.remove(ready)
    return list(ordered.values())


def _load(path: Path, kind: type[T]) -> T:
    table = _read_table(path)
    if isinstance(version := table.get("format"), int) and version > FORMAT:
        raise Sm12xError(
            f"{path}: key 'format' is {version}, and this sm12x reads {FORMAT}. Upgrade sm12x."
        )
    try:
        loaded = msgspec.convert(table, kind)
        if isinstance(loaded, Engine):
            check_engine(loaded, path.parent.name)
        else:
            check_fix(loaded, path.stem)
    except msgspec.ValidationError as error:
        raise Sm12xError(f"{path}: {_explain(str(error), kind)}") from error
    except RecipeError as error:
        raise Sm12xError(f"{path}: {error}") from error
    return loaded


def _read_table(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_RECIPE_BYTES:
            raise Sm12xError(f"{path} is larger than the limit for a recipe, 1 MiB.")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise Sm12xError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise Sm12xError(f"{path} is not UTF-8. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Sm12xError(f"{path} is not valid TOML: {error}") from error


def _explain(message: str, kind: type) -> str:
    """Adds the nearest valid spelling to one of msgspec's messages."""
    problem, _, where = message.partition(" - at `$.")
    where = where.rstrip("`")
    expected = _schema_at(schema.type_info(kind), re.findall(r"[a-z_]+", where))
    unknown = re.search(r"unknown field `(.*)`", problem)
    if unknown and isinstance(expected, schema.StructType):
        key = f"{where}.{unknown[1]}".lstrip(".")
        return f"unknown key '{key}'. {suggest(unknown[1], (f.name for f in expected.fields))}"
    if isinstance(expected, schema.LiteralType):
        problem += ". " + suggest(problem.split()[-1].strip("'"), map(str, expected.values))
    return f"key '{where}': {problem}" if where else problem


def _schema_at(info: schema.Type, keys: list[str]) -> schema.Type:
    if isinstance(info, schema.VarTupleType):
        return _schema_at(info.item_type, keys)
    if isinstance(info, schema.UnionType):
        return _schema_at(info.types[0], keys)
    if isinstance(info, schema.StructType) and keys:
        return _schema_at(next(f.type for f in info.fields if f.name == keys[0]), keys[1:])
    return info
