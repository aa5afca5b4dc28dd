"""`sm12x status`."""

from typing import Annotated

from typer import Option

from sm12x_patcher.cli import options
from sm12x_patcher.cli.output import finish


def run(
    target: options.OptionalTarget = None,
    check: Annotated[bool, Option("--check", help="Exit with 1 if a fix is needed.")] = False,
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
    """Show each fix's state. Never writes."""
    from sm12x_patcher.workflows.status import status

    choice = options.choice_of(fix, also, skip, gpu, group)
    report = status(
        options.target_of(target, python),
        patch_set=patch_set,
        choice=choice,
        check=check,
        engine=engine,
        index_url=index_url,
    )
    finish(report, as_json)
