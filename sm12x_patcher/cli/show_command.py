"""`sm12x show`."""

from typing import Annotated

from typer import Argument, echo

from sm12x_patcher.cli import options
from sm12x_patcher.cli.output import print_json, print_verbatim, wrap


def run(
    fix: Annotated[str, Argument(metavar="FIX", help="An id from `sm12x list`.")],
    engine: options.EngineOption = None,
    patch_set: options.SetOption = None,
    as_json: options.JsonOption = False,
    verbose: options.VerboseOption = False,
) -> None:
    """Show a fix's symptom, cause, evidence, upstream links and diff.

    Example: sm12x show mla-decode-smem
    """
    from sm12x_patcher.workflows.catalog import show

    info = show(fix, patch_set=patch_set, engine=engine)
    if as_json:
        print_json(info)
        return
    kind = ["default" if info.default else "opt-in"]
    if info.compiled:
        kind.append("compiled")
    rows = {
        "Fix": [f"{info.id}: {info.title}"],
        "Engine": [f"{info.engine}, on {' and '.join(info.gpus)} ({', '.join(kind)})"],
        "Symptom": [info.symptom],
        "Errors": info.errors,
        "Cause": [info.cause],
        "Evidence": [info.evidence],
        "Warning": [info.warning],
        "Requires": info.requires,
        "Conflicts": info.conflicts,
        "Groups": [", ".join(info.groups)],
        "Upstream": info.upstream,
        "Landed in": [info.landed_in],
        "Diffs for": [", ".join(info.bases)],
    }
    for label, texts in rows.items():
        for index, text in enumerate(filter(None, texts)):
            echo(wrap(text, f"{'' if index else label:<11}", " " * 11))
    if info.diff:
        print_verbatim(f"\n{info.diff}")
