"""Makes patches/tensorrt-llm from the fixtures: `python -m tests.tensorrt_llm_fixes.diffs`."""

from pathlib import Path

from sm12x_patcher.diffs.make import make_diff
from sm12x_patcher.patchsets.choice import Choice
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.planning.model import FixPlan
from sm12x_patcher.planning.planner import plan
from sm12x_patcher.trees.target import Target
from sm12x_patcher.trees.tree import MemoryTree
from tests.tensorrt_llm_fixes.fixtures import FORMS, files_of

RECIPES = PatchSet()
ENGINE = RECIPES.engine("tensorrt-llm")
FOLDER = RECIPES.root / "patches" / ENGINE.name


def planned(files: dict[str, bytes], fix: str, via=None, *, edit=True) -> FixPlan:
    target = Target(ENGINE, MemoryTree(files))
    entries = plan(target, RECIPES, Choice(only=[fix]), edit=edit, via=via).fixes
    return next(entry for entry in entries if entry.fix.id == fix)


def wanted_diffs() -> dict[Path, str]:
    return {
        FOLDER / fix / f"{name}.patch": make_diff(
            planned(files_of(gates), fix, "codemod").changes, context=0
        )
        for fix, forms in FORMS.items()
        for name, gates in forms.items()
    }


if __name__ == "__main__":
    for path, diff in wanted_diffs().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(diff.encode())
