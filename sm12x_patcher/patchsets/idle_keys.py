"""Finds the keys of a recipe that have no effect.

Such a recipe still works, and sets were stored with them, so it loads and `verify` reports it.
"""

from collections.abc import Iterator

from sm12x_patcher.patchsets.engine import Engine
from sm12x_patcher.patchsets.fix import Fix, Site, as_tuple
from sm12x_patcher.patchsets.rules import can_name_a_file, check_pattern

_EDIT_THE_GATE = ("widen", "narrow", "unguard")


def idle_keys(engine: Engine, fix: Fix) -> Iterator[tuple[str, str]]:
    """Yield each such key, with the reason."""
    if fix.exists and fix.feature is None:
        yield "exists", "it says where the `feature` exists, and the fix has none"
    for index, site in enumerate(fix.site):
        for key, reason in _idle_site_keys(engine, site):
            yield f"site[{index}].{key}", reason
    for index, example in enumerate(fix.example):
        if example.after is not None and example.state != "needed":
            yield f"example[{index}].after", f"code that is {example.state} is not edited"


def _idle_site_keys(engine: Engine, site: Site) -> Iterator[tuple[str, str]]:
    for pattern in as_tuple(site.find):
        try:
            check_pattern(pattern)
        except ValueError as error:
            yield "find", f"the form `{pattern}` matches nothing, since {error}"
    if site.exclude and site.like != 120:
        yield "like", "`exclude` compares no GPUs"
    if site.shared and not any(edit.op in _EDIT_THE_GATE for edit in site.edit):
        yield "shared", "only widen, narrow and unguard choose a test to change"
    if not can_name_a_file(site.within, (".py",)):
        yield "within", "it matches no Python file; end it with `*`"
    for path in as_tuple(site.paths):
        if "*" in path or not path.endswith(".py"):
            yield "paths", f"'{path}' is not one Python file; a glob goes in `within`"
        elif engine.source_dir and path.startswith(f"{engine.source_dir}/{engine.package}/"):
            yield "paths", f"write '{path}' without '{engine.source_dir}/', as it is in a wheel"
    # These always fit, or else the fix drifts.
    final = next((edit for edit in site.edit if edit.op in ("insert", "replace")), None)
    for index, edit in enumerate(site.edit):
        if edit.imports and edit.op in _EDIT_THE_GATE:
            yield f"edit[{index}].imports", f"{edit.op} has no code, and adds what it needs itself"
        if final and index > site.edit.index(final) and edit.op != "add_method":
            yield f"edit[{index}]", f"the {final.op} before it always fits"
