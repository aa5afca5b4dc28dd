"""`sm12x revert`."""

from typing import Annotated

from typer import Option

from sm12x_patcher.cli import options
from sm12x_patcher.cli.finish import finish_writing


def run(
    target: options.OptionalTarget = None,
    keep_edits: Annotated[
        bool, Option("--keep-edits", help="From files edited since, take out only the fixes.")
    ] = False,
    dry_run: options.DryRunOption = False,
    fix: options.FixOption = None,
    also: options.WithOption = None,
    skip: options.SkipOption = None,
    group: options.GroupOption = None,
    gpu: options.GpuOption = None,
    engine: options.EngineOption = None,
    python: options.PythonOption = None,
    patch_set: options.SetOption = None,
    index_url: options.IndexOption = None,
    as_json: options.JsonOption = False,
    verbose: options.VerboseOption = False,
) -> None:
    """Take the applied fixes out again, opt-in ones too.

    Example: sm12x revert .venv --fix mla-decode-smem
    """
    from sm12x_patcher.workflows.revert import revert

    report = revert(
        options.target_of(target, python),
        patch_set=patch_set,
        choice=options.choice_of(fix, also, skip, gpu, group),
        keep_edits=keep_edits,
        dry_run=dry_run,
        engine=engine,
        index_url=index_url,
    )
    finish_writing(report, as_json, dry_run)
