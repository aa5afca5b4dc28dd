"""A patched copy of a prebuilt wheel."""

import shlex
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec import field

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.patchsets.choice import Choice
from sm12x_patcher.patchsets.patchset import Sets, open_sets
from sm12x_patcher.planning.model import Plan, State, landed_by_record, new_bytes
from sm12x_patcher.planning.planner import DEFAULTS
from sm12x_patcher.trees.opening import named_release, open_target
from sm12x_patcher.trees.receipts import WHEEL_RECEIPT
from sm12x_patcher.wheels.choice import fetch_wheel
from sm12x_patcher.wheels.output import publishing
from sm12x_patcher.wheels.receipt import describe_input, wheel_receipt
from sm12x_patcher.wheels.repack import Repack
from sm12x_patcher.wheels.requirements import RequirementEdits
from sm12x_patcher.wheels.tags import parse_wheel_name, platform_for
from sm12x_patcher.workflows.archs import ArchsReport
from sm12x_patcher.workflows.context import Context
from sm12x_patcher.workflows.omissions import omissions
from sm12x_patcher.workflows.report import Report, describe
from sm12x_patcher.workflows.workspace import real_paths


class WheelReport(Report, kw_only=True):
    # The file that was written, and the command that installs it. None where there is none.
    wheel: str | None = None
    install: str | None = None
    # The patched version.
    version: str | None = None
    # Compiled fixes that the wheel does not have.
    left_out: list[str] = field(default_factory=list)
    # For a build from source.
    commands: list[list[str]] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    archs: ArchsReport | None = None


def wheel(
    target: str | Path,
    output: str | Path = "dist",
    *,
    platform: str | None = None,
    python: str | None = None,
    dry_run: bool = False,
    keep_going: bool = False,
    strict: bool = False,
    drop_requirements: Sequence[str] = (),
    set_requirements: Sequence[str] = (),
    patch_set: Sets = None,
    choice: Choice = DEFAULTS,
    engine: str | None = None,
    index_url: str | None = None,
) -> WheelReport:
    """Write a patched copy of a wheel. If a chosen fix has drifted, only with `keep_going`."""
    patch_set = open_sets(patch_set)
    requirements = RequirementEdits(patch_set, drop_requirements, set_requirements)
    machine = platform_for(platform, python)
    source, notices = Path(target), list[str]()
    if release := named_release(target, patch_set, engine):
        source, notices = fetch_wheel(*release, machine, index_url)
    elif source.suffix != ".whl" or source.is_dir():
        raise Sm12xError(
            f"{source} is not a wheel. Add --build to compile a checkout or an sdist, "
            "or patch an installed package in place with `sm12x apply`."
        )
    elif (platform or python) and parse_wheel_name(source)[1].isdisjoint(machine.ranks()):
        raise Sm12xError(f"{source.name} does not fit {machine}. Name another wheel.")
    # Hashing the input takes as long as all the rest, so it goes on meanwhile.
    pool = ThreadPoolExecutor(1)
    given = pool.submit(describe_input, source)
    pool.shutdown(wait=False)
    context = Context(patch_set, [open_target(source, patch_set, engine=engine)], choice)
    plan, report = plan_wheel(context, "Compile with --build.", strict)
    report.notices += notices
    unsure = [one for one in plan.fixes if not landed_by_record(one.fix, plan.target.version)]
    if release and any(one.fix.id in report.left_out for one in unsure):
        report.notices.append(
            f"Upstream may have the compiled fixes already: `sm12x status {target}` reads the "
            "release's sources."
        )
    if is_blocked(plan, keep_going, report):
        return report
    repack = Repack(source, real_changes(plan), plan.executable, requirements)
    report.notices += requirements.check_found(source.name)
    report.version = str(repack.version)
    if not plan.steps:
        report.notices.append("No fix had anything to change in this wheel.")
    if dry_run:
        report.notices.append(f"This would write {Path(output, repack.filename)}.")
    else:
        receipt = wheel_receipt(plan, given.result(), repack.read_metadata(WHEEL_RECEIPT))
        publish(repack, receipt, Path(output), plan, report)
    return report


def plan_wheel(context: Context, cure: str, strict: bool) -> tuple[Plan, WheelReport]:
    """Plan a wheel's fixes. `cure` tells how to get a compiled fix that was asked for by name."""
    (plan,) = context.plans(edit=True)
    left_out = [one.fix.id for one in plan.fixes if one.chosen and one.state is State.NEEDS_SOURCE]
    if named := context.choice.named.intersection(left_out):
        raise Sm12xError(
            f"{min(named)} changes compiled code, and nothing is compiled here. {cure}"
        )
    report = WheelReport(targets=[describe(plan)], left_out=left_out)
    report.problems += omissions(context, plan, strict=strict)
    return plan, report


def is_blocked(plan: Plan, keep_going: bool, report: WheelReport) -> bool:
    if plan.blocked and not keep_going:
        report.notices.append("No wheel was written. --keep-going leaves those fixes out.")
        return True
    return False


def real_changes(plan: Plan) -> Mapping[str, bytes | None]:
    return real_paths(plan.target, new_bytes(plan.changes))


def publish(repack: Repack, receipt: bytes, output: Path, plan: Plan, report: WheelReport) -> None:
    destination = output / repack.filename
    if not (destination.exists() and destination.samefile(repack.source)):
        with publishing(destination) as partial:
            repack.write(partial, receipt)
    report.targets = [describe(plan, written=True)]
    report.wheel, report.version = str(destination), str(repack.version)
    path = f"./{destination}" if str(destination).startswith("-") else str(destination)
    report.install = f"pip install --no-deps {shlex.quote(path)}"
