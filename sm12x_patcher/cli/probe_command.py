"""`sm12x probe`."""

from enum import StrEnum
from typing import Annotated

import typer
from typer import Option

from sm12x_patcher.cli import options
from sm12x_patcher.cli.output import print_json, print_notes
from sm12x_patcher.errors import Sm12xError


class Format(StrEnum):
    table = "table"
    markdown = "markdown"
    json = "json"


class Device(StrEnum):
    auto = "auto"
    simulated = "simulated"
    real = "real"


def run(
    target: options.OptionalTarget = None,
    python: Annotated[
        str | None,
        Option("--python", metavar="EXE", help="The engine's interpreter. Default: the target's."),
    ] = None,
    compare: Annotated[
        bool, Option("--compare", help="Run each probe without and with the fix, on copies.")
    ] = False,
    gpu: Annotated[
        str | None,
        Option("--gpu", metavar="120|121", help="The GPU. Default: this machine's, else 121."),
    ] = None,
    device: Annotated[
        Device, Option("--device", help="`auto` takes a real GPU only if it is an SM12x.")
    ] = Device.auto,
    timeout: Annotated[
        float, Option("--timeout", metavar="SECONDS", help="The time limit of each probe.")
    ] = 300,
    output: Annotated[
        Format | None, Option("--format", help="`markdown` is for an upstream thread.")
    ] = None,
    fix: options.FixOption = None,
    also: options.WithOption = None,
    skip: options.SkipOption = None,
    group: options.GroupOption = None,
    engine: options.EngineOption = None,
    patch_set: options.SetOption = None,
    index_url: options.IndexOption = None,
    as_json: options.JsonOption = False,
    verbose: options.VerboseOption = False,
) -> None:
    """Run a small reproduction of each fix's bug. This runs the engine's code.

    Example: sm12x probe /opt/venv --compare --format markdown
    """
    from sm12x_patcher.cli.probe_views import markdown, table
    from sm12x_patcher.workflows.probe import probe

    if as_json and output not in (None, Format.json):
        raise Sm12xError(f"--json and --format {output} contradict each other. Drop one.")
    report = probe(
        target,
        patch_set=patch_set,
        choice=options.choice_of(fix, also, skip, gpu, group),
        python=python,
        compare=compare,
        device=device.value,
        timeout=timeout,
        engine=engine,
        index_url=index_url,
    )
    if as_json or output is Format.json:
        print_json(report)
    else:
        view = markdown if output is Format.markdown else table
        typer.echo("\n\n".join(map(view, report.targets)))
    for probed in report.targets:
        print_notes(probed.notices, probed.problems)
    if not report.ok:
        raise typer.Exit(1)
