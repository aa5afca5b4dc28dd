"""`sm12x rebase`."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from sm12x_patcher.cli import options
from sm12x_patcher.cli.output import COLOURS, print_json, print_notes, print_verbatim, wrap
from sm12x_patcher.errors import Sm12xError

if TYPE_CHECKING:
    from sm12x_patcher.workflows.rebase_report import RebasedFix, RebaseReport


def run(
    engine: Annotated[str, Argument(metavar="ENGINE")],
    onto: Annotated[
        str, Option("--onto", metavar="TARGET", help="A version or target; with --fork, a ref too.")
    ],
    patch_set: options.SetOption = None,
    fork: Annotated[
        Path | None, Option("--fork", metavar="DIR", help="Move this checkout, not the set.")
    ] = None,
    branch: Annotated[
        str | None, Option("--branch", metavar="NAME", help="The fork's new branch.")
    ] = None,
    base: Annotated[
        str | None, Option("--base", metavar="REF", help="Upstream's last commit in the fork.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Report, and write nothing.")] = False,
    keep_going: Annotated[
        bool, Option("--keep-going", help="Move the others where a fix has drifted.")
    ] = False,
    context: Annotated[
        int, Option("--context", metavar="N", min=0, help="Lines of context in new diffs.")
    ] = 3,
    fix: options.FixOption = None,
    also: options.WithOption = None,
    skip: options.SkipOption = None,
    group: options.GroupOption = None,
    gpu: options.GpuOption = None,
    index_url: options.IndexOption = None,
    as_json: options.JsonOption = False,
    verbose: options.VerboseOption = False,
) -> None:
    """Move a patch set, or with --fork a checkout, to another release."""
    from sm12x_patcher.workflows.rebase import rebase
    from sm12x_patcher.workflows.rebase_fork import rebase_fork

    if fork is not None:
        report = rebase_fork(
            engine,
            onto,
            fork,
            branch=branch,
            base=base,
            patch_set=patch_set,
            choice=options.choice_of(fix, also, skip, gpu, group),
            dry_run=dry_run,
            keep_going=keep_going,
            index_url=index_url,
        )
    elif branch or base or fix or also or skip or gpu:
        raise Sm12xError(
            "--branch, --base, --fix, --with, --skip and --gpu need --fork. "
            "A patch set has one pin, so all its fixes move together."
        )
    else:
        report = rebase(
            engine,
            onto,
            patch_set=patch_set,
            dry_run=dry_run,
            keep_going=keep_going,
            context=context,
            index_url=index_url,
        )
    if as_json:
        print_json(report)
    else:
        _print(report)
    print_notes(report.notices, report.problems)
    if not report.ok:
        raise typer.Exit(1)


def _print(report: "RebaseReport") -> None:
    old, new = (name[:12] if len(name) >= 40 else name for name in (report.old, report.new))
    typer.echo(f"{report.engine}: {old} -> {new}")
    width = max((len(fix.id) for fix in report.fixes), default=0)
    for fix in report.fixes:
        outcome = typer.style(f"{fix.outcome:<12}", fg=COLOURS.get(fix.state), bold=True)
        typer.echo(f"{outcome}  {fix.id:<{width}}  {_remark(fix)}".rstrip())
        if fix.detail:
            typer.echo(wrap(fix.reason, "    "))
            print_verbatim(textwrap.indent(fix.detail.rstrip(), "    ") + "\n")
    for subject in report.replayed:
        print_verbatim(f"{'yours':<12}  {subject}\n")
    for path in report.files:
        typer.echo(f"{'wrote' if report.changed else 'would write'} {path}")
    if not report.changed:
        typer.echo("Nothing was changed.")
    elif report.branch:
        typer.echo(f"The new branch is {report.branch}. The old one is as it was.")


def _remark(fix: "RebasedFix") -> str:
    if fix.diff:
        return f"{'new diff' if fix.new_diff else 'covered by'} {Path(fix.diff).stem}"
    return f"since {fix.landed_in}" if fix.landed_in and fix.outcome == "landed" else ""
