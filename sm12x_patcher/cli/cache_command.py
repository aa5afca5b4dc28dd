"""`sm12x cache`."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Option, echo

from sm12x_patcher.cli import options
from sm12x_patcher.cli.output import print_json
from sm12x_patcher.system.cache import PARTS


class Action(StrEnum):
    SHOW = "show"
    CLEAR = "clear"


def run(
    action: Annotated[Action, Argument(metavar="[show|clear]", show_default=False)] = Action.SHOW,
    clear: Annotated[bool, Option("--clear", help="The same as `clear`.")] = False,
    as_json: options.JsonOption = False,
    verbose: options.VerboseOption = False,
) -> None:
    """Show or clear the cache of downloads.

    Example: sm12x cache clear
    """
    from sm12x_patcher.workflows.cache import cache

    clear = clear or action is Action.CLEAR
    report = cache(clear=clear)
    if as_json:
        print_json(report)
    elif clear:
        echo(f"Freed {_mebibytes(report.freed)} in {report.folder}")
    else:
        echo(report.folder)
        for part, size in report.parts.items():
            echo(f"{_mebibytes(size):>12}  {PARTS[part]}")
        limit = f"{report.limit / 2**30:g} GiB"
        echo(f"{_mebibytes(report.size):>12}  in all; the limit is {limit} (SM12X_CACHE_GIB)")


def _mebibytes(size: int) -> str:
    return f"{size / 2**20:,.1f} MiB"
