"""A folder of recipes and diffs."""

import re
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name

from sm12x_patcher.errors import Sm12xError, suggest
from sm12x_patcher.patchsets.engine import Engine
from sm12x_patcher.patchsets.fix import Fix
from sm12x_patcher.patchsets.load import load_engine, load_fixes

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries the set inside the package; a checkout has it beside the package.
BUNDLED = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent


class PatchSet:
    """Files are read once: after changing the folder, open it again."""

    def __init__(self, root: str | Path | None = None) -> None:
        self.root = BUNDLED if root is None else Path(root)
        if not (self.root / "recipes").is_dir():
            raise Sm12xError(
                f"{self.root} is not a patch set: it has no recipes/ folder. "
                f"Make one with `sm12x init {self.root}`."
            )
        self._fixes: dict[str, list[Fix]] = {}

    @cached_property
    def engines(self) -> list[Engine]:
        folders = (self.root / "recipes").glob("[!.]*/")
        return [load_engine(folder / "engine.toml") for folder in sorted(folders)]

    def engine(self, name: str) -> Engine:
        by_name = {canonicalize_name(engine.name): engine for engine in self.engines}
        if found := by_name.get(canonicalize_name(name)):
            return found
        raise Sm12xError(f"There is no engine '{name}' in this patch set. {suggest(name, by_name)}")

    def fixes(self, engine: Engine) -> list[Fix]:
        """In the order in which they apply: imported ones first, and each after its needs."""
        if engine.name not in self._fixes:
            self._fixes[engine.name] = load_fixes(self.engine_path(engine).parent)
        return self._fixes[engine.name]

    def find(self, fix_id: str, engine: str | None = None) -> tuple[Engine, Fix]:
        engines = [self.engine(engine)] if engine else self.engines
        pairs = [(owner, fix) for owner in engines for fix in self.fixes(owner)]
        found = [pair for pair in pairs if pair[1].id == fix_id]
        if not found:
            known = (fix.id for _, fix in pairs)
            raise Sm12xError(f"There is no fix '{fix_id}'. {suggest(fix_id, known)}")
        if len(found) > 1:
            raise Sm12xError(f"Several engines have a fix '{fix_id}'. Name one with --engine.")
        return found[0]

    def engine_path(self, engine: Engine) -> Path:
        return self.root / "recipes" / engine.name / "engine.toml"

    def recipe_path(self, engine: Engine, fix: Fix) -> Path:
        return self.root / "recipes" / engine.name / f"{fix.id}.toml"

    def diff_folder(self, engine: Engine, fix: Fix) -> Path:
        return self.root / "patches" / engine.name / fix.id

    def diff_paths(self, engine: Engine, fix: Fix) -> list[Path]:
        """The fix's diffs, newest base first."""
        paths = self.diff_folder(engine, fix).glob("*.patch")
        return sorted(paths, key=_natural_order, reverse=True)


def _natural_order(path: Path) -> tuple[list[int], str]:
    return [int(number) for number in re.findall(r"\d+", path.stem)], path.name
