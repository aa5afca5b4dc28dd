"""`sm12x track`."""

from enum import StrEnum
from typing import Annotated

import typer

from sm12x_patcher.cli import options
from sm12x_patcher.cli.output import notice, print_json, print_notes


class Format(StrEnum):
    TABLE = "table"
    MARKDOWN = "markdown"
    HTML = "html"
    JSON = "json"


def run(
    engine: Annotated[str, typer.Argument(metavar="ENGINE", help="The engine's name.")],
    since: Annotated[
        str | None, typer.Option("--since", metavar="VERSION", help="The first release to read.")
    ] = None,
    pre: Annotated[bool, typer.Option("--pre", help="Read pre-releases too.")] = False,
    git: Annotated[
        str | None,
        typer.Option("--git", metavar="PATH_OR_URL", help="Read this repository, not the index."),
    ] = None,
    github: Annotated[
        bool, typer.Option("--github", help="Add the state of each linked pull request.")
    ] = False,
    form: Annotated[Format, typer.Option("--format", help="What to print.")] = Format.TABLE,
    check: Annotated[
        bool,
        typer.Option("--check", help="Exit with 1 if a fix drifted or regressed in the newest."),
    ] = False,
    record: Annotated[
        bool, typer.Option("--record", help="Store the landings of imported fixes in the set.")
    ] = False,
    only: options.FixOption = None,
    also: options.WithOption = None,
    skip: options.SkipOption = None,
    group: options.GroupOption = None,
    gpu: options.GpuOption = None,
    patch_set: options.SetOption = None,
    index_url: options.IndexOption = None,
    as_json: options.JsonOption = False,
    verbose: options.VerboseOption = False,
) -> None:
    """Show each fix's state in every release, and where it landed.

    Example: sm12x track vllm --since 0.25.0
    """
    from sm12x_patcher.cli import track_views
    from sm12x_patcher.workflows.track import track

    result = track(
        engine,
        since=since,
        pre=pre,
        git=git,
        github=github,
        patch_set=patch_set,
        choice=options.choice_of(only, also, skip, gpu, group),
        index_url=index_url,
        record=record,
    )
    if as_json or form is Format.JSON:
        print_json(result)
    else:
        views = {
            Format.TABLE: track_views.table,
            Format.MARKDOWN: track_views.markdown,
            Format.HTML: track_views.page,
        }
        typer.echo(views[form](result))
    for path in result.recorded:
        notice(f"wrote {path}")
    problems = result.problems(check=check)
    print_notes(result.notices, problems)
    if problems:
        raise typer.Exit(1)
