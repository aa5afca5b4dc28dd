"""`sm12x drop`."""

from typing import Annotated

import typer
from typer import Argument, Option

from sm12x_patcher.cli import options
from sm12x_patcher.cli.output import print_json, print_notes


def run(
    fixes: Annotated[list[str] | None, Argument(metavar="[FIX]...")] = None,
    landed: Annotated[
        bool, Option("--landed", help="Drop each fix that is recorded as landed at the pin.")
    ] = False,
    patch_set: options.SetOption = None,
    engine: options.EngineOption = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Report, and write nothing.")] = False,
    as_json: options.JsonOption = False,
    verbose: options.VerboseOption = False,
) -> None:
    """Remove fixes from your own set.

    Example: sm12x drop --landed --set myset
    """
    from sm12x_patcher.workflows.drop import drop

    report = drop(fixes or (), landed=landed, patch_set=patch_set, engine=engine, dry_run=dry_run)
    if as_json:
        print_json(report)
    else:
        for name in report.dropped:
            typer.echo(f"{'would drop' if dry_run else 'dropped'} {name}")
        for name in report.mended:
            typer.echo(f"{'would mend' if dry_run else 'mended'} the recipe of {name}")
        if not report.dropped:
            typer.echo("No fix of this set is recorded as landed at the pin.")
    print_notes(report.notices)
