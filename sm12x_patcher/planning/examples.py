"""Checks a recipe against its own examples."""

from collections.abc import Iterator

from msgspec.structs import replace

from sm12x_patcher.errors import Drift
from sm12x_patcher.patchsets.engine import Engine
from sm12x_patcher.patchsets.fix import Example, Fix, Site, as_tuple
from sm12x_patcher.patchsets.idle_keys import idle_keys
from sm12x_patcher.planning.codemod import check_other_gpus, run_codemod
from sm12x_patcher.planning.inspection import inspect
from sm12x_patcher.planning.model import State, new_bytes
from sm12x_patcher.text import decode, encode
from sm12x_patcher.trees.target import Target
from sm12x_patcher.trees.tree import MemoryTree


def failed_examples(engine: Engine, fix: Fix) -> Iterator[str]:
    """Yield what is wrong with a recipe on any tree: failed examples, and keys with no effect."""
    for key, reason in idle_keys(engine, fix):
        yield f"{fix.id}: key '{key}' has no effect: {reason}."
    for number, example in enumerate(fix.example, 1):
        if fault := _fault(engine, fix, example):
            yield f"{fix.id}: example {number} {fault}"


def _fault(engine: Engine, fix: Fix, example: Example) -> str | None:
    """Return how an example fails, or None. It is one file, so the other sites are left out."""
    site = fix.sites[example.site - 1]
    feature = fix.feature if example.state == "absent" else None
    if isinstance(site, Site):
        alone = replace(fix, feature=feature, site=(site,), text_site=())
        path = f"{engine.package}/example.py"
    else:
        alone = replace(fix, feature=feature, site=(), text_site=(site,))
        path = site.within.replace("*", "example.cu")
    path = next(iter(as_tuple(site.paths)), path)
    target = Target(engine, MemoryTree({path: encode(example.before)}), has_sources=True)
    found = inspect(target, alone)
    if found.fix_plan.state != example.state:
        return (
            f"reads as {found.fix_plan.state}, not {example.state}. {found.fix_plan.reason}".strip()
        )
    if found.fix_plan.state is not State.NEEDED:
        return None
    try:
        edited = target.changed(new_bytes(run_codemod(target, found)))
        check_other_gpus(found, after := inspect(edited, alone))
    except Drift as drift:
        return f"cannot be edited: {drift}."
    if after.fix_plan.state is not State.APPLIED:
        return "is not fixed by the edit."
    text = decode(edited.tree.read(path) or b"")
    if example.after in (None, text):
        return None
    new = (line for line in text.splitlines() if line not in (example.after or "").splitlines())
    return f"differs from its `after`. The edit gives: {next(new, 'other lines').strip()}"
