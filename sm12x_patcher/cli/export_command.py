"""`sm12x export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from sm12x_patcher.cli import options
from sm12x_patcher.cli.finish import finish


def run(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where the series goes.")],
    target: options.OptionalTarget = None,
    upstream: Annotated[
        bool, Option("--upstream", help="Leave our marker comments out, for a pull request.")
    ] = False,
    keep_going: Annotated[
        bool, Option("--keep-going", help="Export the others where a fix has drifted.")
    ] = False,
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
    """Write the fixes as a series that `git am` and quilt take.

    Example: sm12x export vllm==0.25.0 -o series
    """
    from sm12x_patcher.workflows.export import export

    report = export(
        options.target_of(target, python),
        output,
        upstream=upstream,
        keep_going=keep_going,
        patch_set=patch_set,
        choice=options.choice_of(fix, also, skip, gpu, group),
        engine=engine,
        index_url=index_url,
    )
    if report.patches and not as_json:
        report.notices.append(f"Wrote to {output}: {', '.join(report.patches)} and series.")
    finish(report, as_json)
