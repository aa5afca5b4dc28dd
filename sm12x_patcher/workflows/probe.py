"""Runs each chosen fix's reproduction in the engine's own interpreter."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.patchsets.choice import Choice
from sm12x_patcher.patchsets.patchset import PatchSet, Sets, open_sets
from sm12x_patcher.planning.model import FixPlan, Plan, State
from sm12x_patcher.planning.planner import DEFAULTS, plan
from sm12x_patcher.probing.copies import changed_copy, folder_of
from sm12x_patcher.probing.runner import Device, Job, Outcome, ProbeResult, Task, run_tasks
from sm12x_patcher.probing.sides import Side, SideMaker
from sm12x_patcher.trees import on_disk
from sm12x_patcher.trees.environment import active_environments, environment_at, find_interpreter
from sm12x_patcher.trees.target import Target
from sm12x_patcher.workflows.context import open_context

DEFAULT_TIMEOUT = 300
_MAX_TIMEOUT = 3600


class Probe(Struct, kw_only=True):
    id: str
    # On the target as it is.
    result: ProbeResult
    # Without the fix and with it. None unless they were compared.
    before: ProbeResult | None = None
    after: ProbeResult | None = None
    detail: str
    # As `status` reads it. A probe never changes it.
    state: State


class ProbedTarget(Struct, kw_only=True):
    engine: str
    version: str | None
    # "simulated", or the name of the real GPU.
    device: str
    probes: list[Probe]
    gpu: str
    driver: str
    # Of Python, torch, Triton and CUDA, where the interpreter has them.
    versions: dict[str, str]
    digest: str
    target: str
    notices: list[str]
    # What needs attention. Any entry makes the exit code 1.
    problems: list[str]


class ProbeReport(Struct, kw_only=True):
    targets: list[ProbedTarget]

    @property
    def ok(self) -> bool:
        return not any(target.problems for target in self.targets)


@dataclass(frozen=True)
class Options:
    python: Path | None
    compare: bool
    sm: int | None
    device: Device
    timeout: float
    triton_cache: Path | None


def probe(
    target: str | Path | None = None,
    *,
    patch_set: Sets = None,
    choice: Choice = DEFAULTS,
    python: str | Path | None = None,
    compare: bool = False,
    device: Device = "auto",
    timeout: float = DEFAULT_TIMEOUT,
    triton_cache: str | Path | None = None,
    engine: str | None = None,
    index_url: str | None = None,
) -> ProbeReport:
    """Run the chosen fixes' probes, which run the engine's code. Never writes to the target.

    `choice.gpu` also picks the GPU to simulate. Compiled kernels are kept only in `triton_cache`.
    """
    if not 0 < timeout <= _MAX_TIMEOUT:
        raise Sm12xError(f"--timeout must be above 0 and at most {_MAX_TIMEOUT} seconds.")
    if device not in ("auto", "simulated", "real"):
        raise Sm12xError(f"Unknown device '{device}'. Choose from: auto, real, simulated.")
    if choice.gpu in ("120", "121"):
        choice = replace(choice, gpu=f"sm{choice.gpu}")
    patch_set = open_sets(patch_set)
    interpreter = None if python is None else find_interpreter(python)
    if target is None and interpreter and not on_disk.in_folder(Path.cwd(), patch_set.engines):
        target = interpreter
    context = open_context(target, patch_set, choice, engine, index_url)
    sm = int(choice.gpu.removeprefix("sm")) if choice.gpu else None
    cache = Path(triton_cache).absolute() if triton_cache else None
    options = Options(interpreter, compare, sm, device, timeout, cache)
    targets = [probe_plan(planned, patch_set, options) for planned in context.plans()]
    if choice != DEFAULTS:
        # The digest that a plain `status` prints, whichever fixes are probed.
        for probed, opened in zip(targets, context.targets, strict=True):
            probed.digest = plan(opened, patch_set).digest()
    return ProbeReport(targets=targets)


def probe_plan(planned: Plan, patch_set: PatchSet, options: Options) -> ProbedTarget:
    """Run the probes of a plan's chosen fixes."""
    with TemporaryDirectory(prefix="sm12x-probe-") as scratch:
        return _TargetRun(planned, patch_set, options, Path(scratch).resolve()).report()


class _TargetRun:
    """Gathers the tasks for one target, runs them in one child, and reports them."""

    def __init__(self, planned: Plan, patch_set: PatchSet, options: Options, scratch: Path):
        self.planned = planned
        self.target = planned.target
        self.patch_set = patch_set
        self.options = options
        self.scratch = scratch
        self.folder = folder_of(self.target, scratch / "unpacked")
        self.side_maker = SideMaker(self.target, patch_set)

    def report(self) -> ProbedTarget:
        chosen = [fix_plan for fix_plan in self.planned.fixes if fix_plan.chosen]
        steps = [self._steps(fix_plan) for fix_plan in chosen]
        tasks = list({step: None for own in steps for step in own if isinstance(step, Task)})
        job = self._job()
        (self.scratch / "child").mkdir()
        machine, outcomes = run_tasks(job, tasks, self.scratch / "child")
        found = dict(zip(tasks, outcomes, strict=True))
        probes = [
            _describe(fix_plan, [found[step] if isinstance(step, Task) else step for step in own])
            for fix_plan, own in zip(chosen, steps, strict=True)
        ]
        notices = list(self.planned.notices)
        if all(found.result is ProbeResult.NOT_RUN for found in probes):
            notices.append(f"No probe of {self.target.engine.name} ran, so nothing was shown.")
        missing = [name for name in ("torch", "triton") if name not in machine.versions]
        if missing and any(outcome.result is ProbeResult.NOT_RUN for outcome in outcomes):
            notices.append(
                f"{job.python} cannot import {' or '.join(missing)}. Give --python the engine's "
                "interpreter, or install the tool with its extra `probe`."
            )
        return ProbedTarget(
            engine=self.target.engine.name,
            version=self.target.version,
            device=machine.name,
            probes=probes,
            gpu=f"sm{machine.sm}",
            driver=machine.driver,
            versions=machine.versions,
            digest=self.planned.digest(),
            target=self.target.label,
            notices=notices,
            problems=[problem for problem in map(_problem, probes) if problem],
        )

    def _steps(self, fix_plan: FixPlan) -> list[Task | Outcome]:
        """Return what to run on the target and, when comparing, without the fix and with it."""
        fix = fix_plan.fix
        script = self._script(fix.id)
        sides: list[Side] = [{}]
        if script is None:
            reason = "It changes compiled code, and has" if fix.compiled else "This fix has"
            missing = Outcome(ProbeResult.NOT_RUN, f"{reason} no probe.")
            return [missing] * (3 if self.options.compare else 1)
        if self.options.compare:
            sides += self.side_maker.sides(fix_plan)
        steps: list[Task | Outcome] = []
        for number, side in enumerate(sides):
            if isinstance(side, str):
                steps.append(Outcome(ProbeResult.NOT_RUN, side))
                continue
            folder = self.folder
            if side:
                copy = self.scratch / f"{fix.id}-{number}"
                folder = changed_copy(folder, self.target.engine.package, side, copy)
            steps.append(Task(script, folder, tuple(fix.gpus)))
        return steps

    def _script(self, fix_id: str) -> Path | None:
        """Return `<fix>.probe.py` of the last set that has one."""
        relative = Path("recipes", self.target.engine.name, f"{fix_id}.probe.py")
        paths = (layer.root.absolute() / relative for layer in reversed(self.patch_set.layers))
        return next((path for path in paths if path.is_file()), None)

    def _job(self) -> Job:
        options = self.options
        return Job(
            python=options.python or _interpreter_for(self.target),
            name=self.target.engine.name,
            version=self.target.version,
            package=self.target.engine.package,
            protected=(self.target.root or self.folder).resolve(),
            sm=options.sm,
            device=options.device,
            timeout=options.timeout,
            triton_cache=options.triton_cache or self.scratch / "child" / "triton",
        )


def _interpreter_for(target: Target) -> Path:
    """Return the interpreter of the target's environment, else of the active one, else ours."""
    own = environment_at(target.root.absolute()).python if target.root else None
    return own or active_environments()[0].python or Path(sys.executable)


def _describe(fix_plan: FixPlan, outcomes: list[Outcome]) -> Probe:
    found, *sides = outcomes
    described = Probe(
        id=fix_plan.fix.id, result=found.result, detail=found.detail, state=fix_plan.state
    )
    if sides:
        before, after = sides
        described.before, described.after = before.result, after.result
        if before != after:
            described.detail = f"Before: {before.detail}\nAfter: {after.detail}"
    if fix_plan.state is State.ABSENT and found.result is ProbeResult.NOT_RUN:
        described.detail = "This release lacks the code that the fix is for."
    return described


def _problem(found: Probe) -> str | None:
    if found.after is None:
        if found.result is ProbeResult.REPRODUCED:
            return f"{found.id}: the bug is reproduced."
        return None
    seen = ProbeResult.REPRODUCED in (found.before, found.after)
    if seen and found.after is not ProbeResult.PASSED:
        return f"{found.id}: the bug is reproduced, and the fix was not shown to cure it."
    return None
