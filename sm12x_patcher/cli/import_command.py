"""`sm12x import`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from sm12x_patcher.cli import options
from sm12x_patcher.cli.output import print_json, print_notes, wrap


def run(
    source: Annotated[
        Path, Argument(metavar="FILE", help="A diff, a mail series, or a folder of them.")
    ],
    base: Annotated[str, Option("--base", metavar="TARGET", help="What the diffs were made from.")],
    patch_set: Annotated[
        Path, Option("--set", metavar="DIR", help="Your patch set. It is made if it is missing.")
    ],
    fix_id: Annotated[
        str | None,
        Option("--id", metavar="ID", help="The fix's id; several become ID-1, ID-2 and so on."),
    ] = None,
    replace: Annotated[
        bool, Option("--replace", help="Replace imported fixes that have the same ids.")
    ] = False,
    engine: Annotated[
        str | None,
        Option("--engine", metavar="NAME", help="The package's name on the index; it may be new."),
    ] = None,
    index_url: options.IndexOption = None,
    as_json: options.JsonOption = False,
    verbose: options.VerboseOption = False,
) -> None:
    """Make fixes out of your own diffs."""
    from sm12x_patcher.workflows.importing import import_diffs

    report = import_diffs(
        source,
        base=base,
        patch_set=patch_set,
        fix_id=fix_id,
        replace=replace,
        engine=engine,
        index_url=index_url,
    )
    if as_json:
        print_json(report)
    else:
        typer.echo(f"Imported on {report.engine} {report.base}:")
        for fix in report.fixes:
            needs = f" (requires {', '.join(fix.requires)})" if fix.requires else ""
            typer.echo(wrap(f"{fix.id}: {fix.title}{needs}", "  ", "      "))
        typer.echo(f"Use them with --set {patch_set}")
    print_notes(report.notices)
