"""A patched wheel from source, by the engine's own build."""

import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from sm12x_patcher.errors import AttentionError, Sm12xError
from sm12x_patcher.patchsets.choice import Choice
from sm12x_patcher.patchsets.patchset import PatchSet, Sets, open_sets
from sm12x_patcher.planning.model import Plan
from sm12x_patcher.planning.planner import DEFAULTS
from sm12x_patcher.trees.archives import open_archive, unpack
from sm12x_patcher.trees.index import Index
from sm12x_patcher.trees.opening import named_release, open_target
from sm12x_patcher.trees.receipts import folder_receipt_path
from sm12x_patcher.trees.tree import is_below
from sm12x_patcher.wheels.build import copy_sources, run_build, write_changes
from sm12x_patcher.wheels.output import check_writable
from sm12x_patcher.wheels.receipt import describe_input, wheel_receipt
from sm12x_patcher.wheels.repack import Repack
from sm12x_patcher.wheels.tags import platform_for
from sm12x_patcher.wheels.toolchain import Toolchain
from sm12x_patcher.workflows.archs import archs
from sm12x_patcher.workflows.wheel import WheelReport, is_blocked, plan_wheel, publish, real_changes


def build_wheel(
    target: str | Path,
    output: str | Path = "dist",
    *,
    platform: str | None = None,
    python: str | None = None,
    jobs: int | None = None,
    env: Mapping[str, str] | None = None,
    dry_run: bool = False,
    keep_going: bool = False,
    patch_set: Sets = None,
    choice: Choice = DEFAULTS,
    engine: str | None = None,
    index_url: str | None = None,
) -> WheelReport:
    """Builds in a temporary copy, for `choice.gpu` or else SM121. The log goes to stderr."""
    patch_set = open_sets(patch_set)
    if platform and platform_for(platform, None).arch != platform_for(None, None).arch:
        raise Sm12xError(f"--build cannot cross-compile. Run it on a machine that is {platform}.")
    source = _sources(target, patch_set, engine, index_url)
    opened = open_target(source, patch_set, engine=engine)
    if not opened.has_sources:
        raise _no_sources(str(target), opened.engine.name)
    if not (build := opened.engine.build):
        raise Sm12xError(f"{patch_set.engine_path(opened.engine)} has no [build] table. Add one.")
    toolchain = Toolchain(opened, build, choice.gpu or "sm121", python, env or {})
    # Sources that are not compiled are as good as none.
    opened = replace(opened, has_sources=not toolchain.no_compile)
    plan, report = plan_wheel(opened, patch_set, choice, f"Unset {toolchain.no_compile}.")
    problems = toolchain.problems()
    if problems and not dry_run:
        raise Sm12xError("\n  ".join(["This machine cannot build it yet.", *problems]))
    report.notices += problems
    if report.left_out:
        report.notices.append(f"This build leaves them out because of {toolchain.no_compile}.")
    if is_blocked(plan, keep_going, report):
        return report
    if not dry_run:
        check_writable(Path(output))
    work = Path(tempfile.gettempdir(), "sm12x-build") if dry_run else _work_folder()
    commands = toolchain.commands(work / "source", work / "wheel", jobs)
    report.commands, report.environment = commands.steps, commands.variables
    if dry_run:
        report.notices += commands.notices
        return report

    _prepare(source, plan, work)
    try:
        built = run_build(commands, work / "source", work / "wheel")
        _check_built(built, plan)
        earlier = opened.tree.read(folder_receipt_path(opened.engine))
        receipt = wheel_receipt(plan, describe_input(source), earlier, gpu=toolchain.gpu)
        publish(Repack(built, {}), receipt, Path(output), plan, report)
    except Sm12xError as error:
        # Hours of compiling may lie there.
        raise type(error)(f"{error} The build is kept in {work}; delete it afterwards.") from error
    except KeyboardInterrupt:
        shutil.rmtree(work, ignore_errors=True)
        raise
    shutil.rmtree(work, ignore_errors=True)
    report.archs = archs(report.wheel, patch_set=patch_set)
    native = any(getattr(one, toolchain.gpu) == "native" for one in report.archs.libraries)
    if toolchain.compiles_cuda and not native:
        report.targets[0].problems.append(f"The wheel has no native code for {toolchain.gpu}.")
    return report


def _sources(
    target: str | Path, patch_set: PatchSet, engine: str | None, index_url: str | None
) -> Path:
    if not (release := named_release(target, patch_set, engine)):
        return Path(target)
    owner, version = release
    index = Index(index_url)
    if not owner.on_index or not (file := index.release(owner.name, version)).is_sdist:
        raise _no_sources(f"The index's {target}", owner.name)
    return index.download(file)


def _no_sources(subject: str, engine: str) -> Sm12xError:
    return Sm12xError(
        f"{subject} has no sources to build. Name an sdist or a git checkout, "
        f"such as one from `sm12x checkout {engine} DIR --ref TAG`."
    )


def _work_folder() -> Path:
    return Path(tempfile.mkdtemp(prefix="sm12x-build-")).resolve()


def _prepare(source: Path, plan: Plan, work: Path) -> None:
    try:
        if plan.target.root:
            copy_sources(plan.target.root, work / "source")
        else:
            unpack(source, work / "source")
        write_changes(work / "source", real_changes(plan))
    except BaseException as error:
        shutil.rmtree(work, ignore_errors=True)
        if isinstance(error, OSError):
            raise Sm12xError(
                f"Cannot copy the sources to {work}: {str(error)[:300]}. TMPDIR moves that folder."
            ) from error
        raise


def _check_built(built: Path, plan: Plan) -> None:
    """A build can ship a stale or downloaded file in place of the patched one."""
    contents = open_archive(built)
    for path, change in plan.changes.items():
        is_module = is_below(path, plan.target.engine.package) and path.endswith(".py")
        if is_module and contents.read(path) != change.after:
            raise AttentionError(f"The build did not put the patched {path} into the wheel.")
