"""Says why an install will not start, from its files."""

import csv
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from sm12x_patcher.diagnosis import compilers, gpu_code, loading, records
from sm12x_patcher.diagnosis.findings import Finding, not_checked
from sm12x_patcher.diagnosis.install import Install, gpus_of_this_machine
from sm12x_patcher.diagnosis.shadowing import check_shadowing
from sm12x_patcher.patchsets.choice import Choice
from sm12x_patcher.patchsets.patchset import PatchSet, Sets, open_sets
from sm12x_patcher.trees import on_disk
from sm12x_patcher.trees.environment import find_environment

_WORST_FIRST = ("problem", "warning", "not-checked", "info")


class DoctorReport(Struct, kw_only=True):
    environment: str
    findings: list[Finding]

    @property
    def ok(self) -> bool:
        return all(finding.severity != "problem" for finding in self.findings)


def doctor(
    environment: str | Path | None = None, *, gpu: str | None = None, patch_set: Sets = None
) -> DoctorReport:
    """Check an environment, its site-packages or its interpreter; by default the active one.

    Variables such as CUDA_HOME are read from this process, so run it as the server is run.
    """
    Choice(gpu=gpu).check([])
    by_name = {e.name: e for one in (PatchSet(), open_sets(patch_set)) for e in one.engines}
    engines = list(by_name.values())
    if environment is None:
        targets, found = on_disk.in_active_environment(engines)
    else:
        found = find_environment(environment)
        targets = on_disk.in_environment(found, engines)
    gpus = (int(gpu.removeprefix("sm")),) if gpu else gpus_of_this_machine()
    findings = list(_findings(Install(found, targets, gpus)))
    findings.sort(key=lambda finding: _WORST_FIRST.index(finding.severity))
    return DoctorReport(environment=str(found.prefix), findings=findings)


def _findings(install: Install) -> Iterator[Finding]:
    if not install.targets:
        yield not_checked("engine", f"No engine is installed in {install.environment.prefix}.")
    for check in (
        loading.check_torch,
        loading.check_libraries,
        loading.check_torch_version,
        gpu_code.check_kernels,
        gpu_code.check_arch_lists,
        compilers.check_ptxas,
        compilers.check_cuda_wheels,
        compilers.check_flashinfer_compiler,
        compilers.check_jit_memory,
        records.check_flashinfer_versions,
        records.check_overlaps,
        records.check_engine_files,
    ):
        try:
            yield from check(install)
        except (OSError, ValueError, csv.Error) as error:
            # One file that is unreadable or damaged must not hide the other findings.
            name = check.__name__.removeprefix("check_").replace("_", "-")
            yield not_checked(name, f"A file could not be read: {error}")
    for target in install.targets:
        yield from check_shadowing(target, install.environment)
