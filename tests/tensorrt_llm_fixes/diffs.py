"""Makes patches/tensorrt-llm from the fixtures: `python -m tests.tensorrt_llm_fixes.diffs`."""

import re
from pathlib import Path

from sm12x_patcher.diffs.make import make_diff
from sm12x_patcher.patchsets.choice import Choice
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.planning.model import FixPlan
from sm12x_patcher.planning.planner import plan
from sm12x_patcher.trees.target import Target
from sm12x_patcher.trees.tree import MemoryTree
from tests.tensorrt_llm_fixes.fixtures import FORMS, LISTED, SHORT_LISTED, Gate, files_of

RECIPES = PatchSet()
ENGINE = RECIPES.engine("tensorrt-llm")
FOLDER = RECIPES.root / "patches" / ENGINE.name


def planned(files: dict[str, bytes], fix: str, via=None, *, edit=True) -> FixPlan:
    target = Target(ENGINE, MemoryTree(files))
    entries = plan(target, RECIPES, Choice(only=[fix]), edit=edit, via=via).fixes
    return next(entry for entry in entries if entry.fix.id == fix)


def diff_of(fix: str, gates: list[Gate]) -> str:
    """Return a diff of the gate lines alone, since the lines around them are not upstream's."""
    changes = planned(files_of(gates), fix, "codemod").changes
    if gates not in ([LISTED], [SHORT_LISTED]):
        return make_diff(changes, context=0)
    # The wrapped list stands twice in its function, so its hunk needs the `if` line above it.
    *lines, _line_below = make_diff(changes, context=1).splitlines(keepends=True)
    return re.sub(r"(@@ -\d+),(\d+) (\+\d+),(\d+)", _one_line_shorter, "".join(lines))


def _one_line_shorter(header: re.Match[str]) -> str:
    return f"{header[1]},{int(header[2]) - 1} {header[3]},{int(header[4]) - 1}"


def wanted_diffs() -> dict[Path, str]:
    return {
        FOLDER / fix / f"{name}.patch": diff_of(fix, gates)
        for fix, forms in FORMS.items()
        for name, gates in forms.items()
    }


if __name__ == "__main__":
    for path, diff in wanted_diffs().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(diff.encode())
