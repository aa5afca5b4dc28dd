"""What a `.dist-info` folder says about its distribution, and the layout that follows from it."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name

from sm12x_patcher.patchsets.engine import Engine
from sm12x_patcher.text import decode
from sm12x_patcher.trees.tree import Tree

_IMPORTABLE = re.compile(r"(?!__pycache__/|bin/)([A-Za-z_]\w*)/|([A-Za-z_]\w*\.py)$")
_NOT_THE_PRODUCT = re.compile(r"(tests?|docs?|examples?|benchmarks?|tools|scripts|build)$")
_SOURCE_DIRS = ("src", "python", "lib", "")


@dataclass(frozen=True)
class InstallRecord:
    # A wheel, or a site-packages folder.
    tree: Tree
    folder: str

    @property
    def name(self) -> str:
        return canonicalize_name(self.folder.partition("-")[0])

    @cached_property
    def hashes(self) -> dict[str, str]:
        """Each installed file's hash as RECORD spells it, or "" where it has none."""
        rows = csv.reader(line for line in self._text("RECORD").splitlines() if len(line) < 4096)
        return {row[0]: "".join(row[1:2]) for row in rows if row}

    @property
    def editable_project(self) -> Path | None:
        """The checkout that an editable install links to."""
        try:
            origin = json.loads(self._text("direct_url.json"))
            if origin["dir_info"]["editable"]:
                return Path(unquote(urlsplit(origin["url"]).path))
        except (ValueError, LookupError, TypeError):
            pass
        return None

    def values(self, file: str, field: str) -> list[str]:
        """Return each value of a field of METADATA or WHEEL."""
        return re.findall(rf"(?m)^{field}: *(.*\S)", self._text(file).partition("\n\n")[0])

    def _text(self, file: str) -> str:
        return decode(self.tree.read(f"{self.folder}/{file}") or b"")


def records_in(tree: Tree, names: Iterable[str]) -> list[InstallRecord]:
    """Return the records among the entries at the top of a tree."""
    return [InstallRecord(tree, name) for name in sorted(names) if name.endswith(".dist-info")]


def installed_layout(record: InstallRecord) -> Engine | None:
    """Return an engine for the folders and modules that a distribution installs, if it has any."""
    tops = Counter(
        found[1] or found[2] for path in record.hashes if (found := _IMPORTABLE.match(path))
    )
    if not tops or record.editable_project:
        return None
    package, *others = _likeliest_first(tops, record.name)
    return Engine(
        format=1,
        name=record.name,
        package=package,
        other_packages=tuple(sorted(others)),
        namespace=record.tree.read(f"{package}/__init__.py") is None,
        pin="0",
    )


def source_layout(name: str, tree: Tree) -> Engine | None:
    """Return an engine for the packages in a tree that has no RECORD, such as a checkout."""
    paths = [path for path in tree.paths() if path.endswith(".py")]
    has_many = len({path.partition("/")[0] for path in tree.paths() if ".dist-info/" in path}) > 1
    for source_dir in _SOURCE_DIRS:
        prefix = f"{source_dir}/" if source_dir else ""
        inner = {path.removeprefix(prefix) for path in paths if path.startswith(prefix)}
        sizes = Counter(
            found[1] or found[2] for path in inner if (found := _IMPORTABLE.match(path))
        )
        packages = {
            top: size
            for top, size in sizes.items()
            if _is_named_after(top, name)
            or (f"{top}/__init__.py" in inner and not has_many and not _NOT_THE_PRODUCT.match(top))
        }
        if packages and "__init__.py" not in inner:
            package, *others = _likeliest_first(packages, name)
            return Engine(
                format=1,
                name=name,
                package=package,
                other_packages=tuple(sorted(others)),
                namespace=f"{package}/__init__.py" not in inner,
                source_dir=source_dir,
                pin="0",
            )
    return None


def _likeliest_first(sizes: Mapping[str, int], name: str) -> list[str]:
    """Order a distribution's top-level names: the one named after it first, then by size."""
    return sorted(sizes, key=lambda top: (not _is_named_after(top, name), -sizes[top], top))


def _is_named_after(top: str, name: str) -> bool:
    return f"-{canonicalize_name(top.removesuffix('.py'))}-" in f"-{name}-" and top != "python"
