"""Shows a drifted fix's site as it was, beside the nearest code now."""

import textwrap
from collections.abc import Iterator

from sm12x_patcher.diffs.read import read_diff
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.planning.model import FixPlan
from sm12x_patcher.text import decode, split_lines
from sm12x_patcher.trees.layout import parse_version
from sm12x_patcher.trees.target import Target

_AROUND = 4
_MOST_CANDIDATES = 3


def then_and_now(target: Target, patch_set: PatchSet, entry: FixPlan) -> str:
    blocks = [*_then(target, patch_set, entry), *_now(target, entry)]
    shown = "".join(
        f"{title}\n" + textwrap.indent(textwrap.dedent(code).strip("\n") + "\n", "  | ", bool)
        for title, code in blocks
    )
    return shown + ("" if entry.sites else "now: nothing like it was found\n") + entry.detail


def _then(target: Target, patch_set: PatchSet, entry: FixPlan) -> Iterator[tuple[str, str]]:
    """From the set itself, so that the old release need not be at hand."""
    paths = patch_set.diff_paths(target.engine, entry.fix)
    pin = parse_version(target.engine.pin)
    up_to_pin = [path for path in paths if pin and (parse_version(path.stem) or pin) <= pin]
    for path in (up_to_pin or paths)[:1]:
        for file in read_diff(decode(path.read_bytes()), str(path)):
            for hunk in file.hunks:
                place = f"{target.real_path(file.path)}:{(hunk.offset or 0) + 1}"
                yield f"was, in {path.stem}: {place}", "".join(hunk.old).replace("\r\n", "\n")
    if not paths and entry.fix.example:
        yield "was, in the recipe's example:", entry.fix.example[0].before


def _now(target: Target, entry: FixPlan) -> Iterator[tuple[str, str]]:
    for path, line in entry.sites[:_MOST_CANDIDATES]:
        lines = split_lines(decode(target.tree.read(path) or b"").replace("\r\n", "\n"))
        code = "".join(lines[max(0, line - 1 - _AROUND) : line + _AROUND])
        yield f"now: {target.real_path(path)}:{line}", code
