"""An environment's distributions and their files, for the checks to share."""

import csv
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from sm12x_patcher.trees.environment import Environment
from sm12x_patcher.trees.target import Target

# Beside the engines, these hold compiled code that an engine loads as it starts.
_KERNEL_PACKAGES = re.compile(
    r"(sgl|sglang)-(kernel|deep-gemm)|deep-gemm|flash-attn|flashinfer-jit-cache.*|torch(vision|audio)"
)
_LIBRARY = re.compile(r"\.so(\.\d+)*$")
# A jit-cache has hundreds of libraries, all built alike.
_MOST_LIBRARIES = 40


@dataclass(frozen=True)
class Package:
    """One installed distribution."""

    name: str
    version: str
    # The site folder, and the `.dist-info` in it.
    site: Path
    info: Path

    @cached_property
    def record(self) -> dict[str, str]:
        """Each file's hash by its path from the site folder; "" where RECORD gives none."""
        text = metadata.Distribution.at(self.info).read_text("RECORD") or ""
        return {row[0]: row[1] for row in csv.reader(text.splitlines()) if len(row) > 1}

    def requirement(self, name: str) -> Requirement | None:
        """Return what it asks of another distribution, leaving aside its extras."""
        for text in metadata.Distribution.at(self.info).requires or ():
            try:
                need = Requirement(text)
            except InvalidRequirement:
                continue
            applies = not need.marker or need.marker.evaluate({"extra": ""})
            if applies and canonicalize_name(need.name) == name:
                return need
        return None

    @cached_property
    def libraries(self) -> list[Path]:
        """Its compiled libraries, also those that were copied into its folders later."""
        tops = {path.partition("/")[0] for path in self.record} - {"..", self.info.name}
        files = {self.site / top for top in tops}
        files.update(path for top in tops for path in (self.site / top).rglob("*.so*"))
        found = sorted(path for path in files if _LIBRARY.search(path.name) and path.is_file())
        return found[:_MOST_LIBRARIES]


@dataclass(frozen=True)
class Install:
    environment: Environment
    # The engines in it.
    targets: Sequence[Target]
    # The GPUs to check for, as 120 and 121.
    gpus: Sequence[int] = (120, 121)

    @cached_property
    def packages(self) -> dict[str, Package]:
        """By name. Of two copies, the one that Python finds."""
        packages: dict[str, Package] = {}
        for site in self.environment.site_folders:
            for info in sorted(site.glob("*.dist-info")):
                name, _, version = info.name.removesuffix(".dist-info").partition("-")
                name = canonicalize_name(name)
                packages.setdefault(name, Package(name, version, site, info))
        return packages

    @property
    def engines(self) -> list[Package]:
        names = (canonicalize_name(target.engine.name) for target in self.targets)
        return [self.packages[name] for name in names if name in self.packages]

    @property
    def with_kernels(self) -> list[Package]:
        others = [one for one in self.packages.values() if _KERNEL_PACKAGES.fullmatch(one.name)]
        return self.engines + [one for one in others if one not in self.engines]

    def find(self, path: str) -> Path | None:
        """Return a file or folder in the first site folder that has it."""
        places = (site / path for site in self.environment.site_folders)
        return next((place for place in places if place.exists()), None)

    @property
    def program_path(self) -> str:
        """PATH as it is once the environment is activated."""
        return os.pathsep.join([str(self.environment.prefix / "bin"), *os.get_exec_path()])


def gpus_of_this_machine() -> tuple[int, ...]:
    """Return the SM12x GPUs that the driver's own files name, or both kinds if they name none."""
    cards = Path("/proc/driver/nvidia/gpus").glob("*/information")
    models = " ".join(card.read_text(errors="replace") for card in cards)
    if "GB10" in models:
        return (121,)
    if re.search(r"RTX 50\d\d(?! Ada)|RTX PRO", models):
        return (120,)
    return (120, 121)
