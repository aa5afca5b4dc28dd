"""One imagined machine: a GPU, a tree and a scenario."""

import ast
import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sm12x_patcher.analysis.patterns import glob
from sm12x_patcher.analysis.source import Module, Project
from sm12x_patcher.analysis.values import Value
from sm12x_patcher.patchsets.engine import Gates

GPUS = (80, 89, 90, 100, 103, 110, 120, 121)
SM12X = (120, 121)

_COMMON_PROBES = {
    "torch.cuda.get_device_capability": "lambda device=0: capability_of(sm)",
    "torch.cuda.get_device_properties": "lambda device=0: capability_of(sm)",
    "torch.cuda.is_available": "lambda: True",
    "torch.version.cuda": "'13.0'",
    "torch.version.hip": "None",
    "triton.language.target_info.cuda_capability_geq": "lambda a, b=0: sm >= a * 10 + b",
    "typing.TYPE_CHECKING": "False",
}

# Takes the node's real value, computed on demand, and gives the value to use in its place.
Substitute = Callable[[Any, Callable[[], Value]], Value]
Substitutes = Mapping[ast.AST, Substitute]


@dataclass(eq=False)
class GpuScenario:
    project: Project
    gates: Gates
    sm: int
    # Code of an unknown value -> what to assume for it.
    given: Mapping[str, str] = field(default_factory=dict)
    # Lets an edit be tried out before any text is changed.
    substitutes: Substitutes = field(default_factory=dict)
    # The values that did not ask about the GPU. Machines that differ in `sm` alone may share it.
    common: dict[ast.expr, Value] = field(default_factory=dict)
    # Goes up whenever the GPU is asked about, which shows what depends on it.
    gpu_reads: int = 0
    steps: int = 0
    depth: int = 0
    frames: dict[Module, Any] = field(default_factory=dict)
    # Calls and declared values, each with whether it asked about the GPU.
    remembered: dict[Hashable, tuple[Value, bool]] = field(default_factory=dict)

    def remember(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key not in self.remembered:
            before = self.gpu_reads
            self.remembered[key] = compute(), self.gpu_reads > before
        value, on_gpu = self.remembered[key]
        self.gpu_reads += on_gpu
        return value

    def gpu_fact(self, name: str) -> int | None:
        fact = {"sm": self.sm, "major": self.sm // 10, "minor": self.sm % 10}.get(name)
        self.gpu_reads += fact is not None
        return fact

    @cached_property
    def probes(self) -> dict[str, str]:
        return _COMMON_PROBES | self.gates.probes

    def leads_to_probe(self, name: str) -> bool:
        return name in self._owners

    @cached_property
    def _owners(self) -> set[str]:
        return {probe[: at.start()] for probe in self.probes for at in re.finditer(r"[.(]", probe)}


def entry_for(name: str, table: Mapping[str, str]) -> str | None:
    """The entry of a table whose keys may hold `*`."""
    return table.get(name) or next(
        (v for k, v in table.items() if "*" in k and glob(k, name)), None
    )
