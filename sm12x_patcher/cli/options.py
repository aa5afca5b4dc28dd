"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sm12x_patcher.patchsets.choice import Choice

_TARGET = "A checkout, environment, package folder, wheel, sdist, NAME==VERSION or NAME."

TargetArgument = Annotated[str, Argument(metavar="TARGET", help=_TARGET)]
OptionalTarget = Annotated[
    str | None,
    Argument(metavar="[TARGET]", help=f"{_TARGET} Default: this folder, else this environment."),
]
EngineOption = Annotated[
    str | None, Option("--engine", metavar="NAME", help="The engine, where there is doubt.")
]
SetOption = Annotated[
    Path | None, Option("--set", metavar="DIR", help="A patch set in place of the bundled one.")
]
IndexOption = Annotated[
    str | None, Option("--index-url", metavar="URL", help="The package index. Default: pip's.")
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
FixOption = Annotated[list[str] | None, Option("--fix", metavar="ID", help="Only these fixes.")]
WithOption = Annotated[
    list[str] | None, Option("--with", metavar="ID", help="The default fixes and these.")
]
SkipOption = Annotated[list[str] | None, Option("--skip", metavar="ID", help="Not these fixes.")]
GpuOption = Annotated[
    str | None, Option("--gpu", metavar="sm120|sm121", help="Only the fixes that this GPU needs.")
]


def choice_of(
    only: list[str] | None, also: list[str] | None, skip: list[str] | None, gpu: str | None
) -> Choice:
    return Choice(tuple(only or ()), tuple(also or ()), tuple(skip or ()), gpu)
