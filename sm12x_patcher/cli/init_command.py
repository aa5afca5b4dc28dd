"""`sm12x init`."""

from pathlib import Path
from typing import Annotated

import typer

from sm12x_patcher.cli import options
from sm12x_patcher.cli.output import print_json, print_notes


def run(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where the set goes.")],
    engine: Annotated[
        str | None, typer.Option("--engine", metavar="NAME", help="Copy only this engine.")
    ] = None,
    extend: Annotated[
        bool, typer.Option("--extend", help="Copy nothing: start an empty set on top of it.")
    ] = False,
    patch_set: options.SetOption = None,
    as_json: options.JsonOption = False,
    verbose: options.VerboseOption = False,
) -> None:
    """Start a set of your own, from the bundled one.

    Example: sm12x init mine --extend
    """
    from sm12x_patcher.workflows.init import init

    report = init(folder, patch_set=patch_set, engine=engine, extend=extend)
    if as_json:
        print_json(report)
    elif report.files and extend:
        typer.echo(f"Started a set. Add to it with `sm12x import FILE --set {folder}`.")
    elif report.files:
        typer.echo(f"Copied {len(report.files)} files for {', '.join(report.engines)}.")
        typer.echo(f"Use them with --set {folder}")
    else:
        typer.echo(f"Nothing was changed: {folder} holds this patch set already.")
    print_notes(report.notices)
