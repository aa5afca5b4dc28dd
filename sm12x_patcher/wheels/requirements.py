"""Drops and replaces requirements by name: in a wheel's METADATA, and in a build's files."""

import fnmatch
import re
from collections.abc import Iterable, MutableSequence, Sequence
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidName, canonicalize_name

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.patchsets.manifest import MANIFEST
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.text import decode, encode, split_bom
from sm12x_patcher.trees.target import Target

_NAME = re.compile(r"\s*([A-Za-z0-9][\w.-]*)\s*(?:$|[\[(<>=!~@;])")
_HEADER = re.compile(r"(?im)^(Requires-Dist:[ \t]*)(.*?(?:\n[ \t].*?)*)(\r?\n|\Z)")
# A line of a requirements file, with the lines that continue it.
_LINE = re.compile(r"(?:.*\\\r?\n)*.*\n?")
_COMMENT = re.compile(r"(?:^|\s)#")


class RequirementEdits:
    """What the sets' `sm12x.toml` and the flags ask for. A later one wins for the same name."""

    def __init__(self, patch_set: PatchSet, drop: Sequence[str], replace: Sequence[str]) -> None:
        # None drops the requirement.
        self._wanted: dict[str, Requirement | None] = {}
        for layer in patch_set.layers:
            manifest = layer.manifest
            origin = str(layer.root / MANIFEST)
            self._wanted |= _parse(manifest.drop_requirements, manifest.set_requirements, origin)
        by_flag = _parse(drop, replace, "--drop-requirement or --set-requirement")
        self._wanted |= by_flag
        self._by_flag = set(by_flag)
        # The names that have been found so far.
        self.found: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._wanted)

    def check_found(self, subject: str) -> list[str]:
        """Refuse a flag that had no effect, and return a note for each such entry of a set."""
        missing = self._wanted.keys() - self.found
        if flagged := missing & self._by_flag:
            raise Sm12xError(
                f"{subject} has no requirement named {', '.join(sorted(flagged))}. "
                "Check the name, or leave out that flag."
            )
        return [
            f"{MANIFEST} names {name}, which {subject} does not require."
            for name in sorted(missing)
        ]

    def edit_metadata(self, metadata: bytes) -> bytes:
        def edit(header: re.Match[str]) -> str:
            new = self._edited(header[2])
            return "" if new is None else header[1] + new + header[3]

        # The description follows the first empty line.
        head, *body = re.split(r"(?<=\n)(?=\r?\n)", decode(metadata), maxsplit=1)
        return encode("".join([_HEADER.sub(edit, head), *body]))

    def edit_sources(self, target: Target) -> dict[str, bytes]:
        """Return the new bytes of the requirement files and `pyproject.toml`, by tree path."""
        files = {}
        for path in target.tree.paths():
            in_project = path.removeprefix(target.prefix)
            if in_project == "pyproject.toml":
                edit = self._edit_project
            elif fnmatch.fnmatch(in_project, "requirements*.txt"):
                edit = self._edit_list
            else:
                continue
            bom, text = split_bom(decode(target.tree.read(path) or b""))
            if (new := edit(text)) != text:
                files[path] = encode(bom + new)
        return files

    def _edit_list(self, text: str) -> str:
        def edit(line: re.Match[str]) -> str:
            old = _COMMENT.split(line[0])[0].strip()
            new = self._edited(old)
            return "" if new is None else line[0].replace(old, new, 1)

        return _LINE.sub(edit, text)

    def _edit_project(self, text: str) -> str:
        import tomlkit

        try:
            document: Any = tomlkit.parse(text)
        except ValueError as error:
            raise Sm12xError(f"The sources' pyproject.toml is not valid TOML: {error}") from error
        project = document.get("project", {})
        lists: list[MutableSequence[str]] = [
            document.get("build-system", {}).get("requires", []),
            project.get("dependencies", []),
            *project.get("optional-dependencies", {}).values(),
        ]
        for requirements in lists:
            for index, old in reversed(list(enumerate(requirements))):
                if (new := self._edited(old)) is None:
                    del requirements[index]
                elif new != old:
                    requirements[index] = new
        return tomlkit.dumps(document)

    def _edited(self, old: str) -> str | None:
        """Return what stands in place of one requirement. Its marker stays unless ours has one."""
        named = _NAME.match(old)
        name = canonicalize_name(named[1]) if named else ""
        if name not in self._wanted:
            return old
        self.found.add(name)
        if (new := self._wanted[name]) is None:
            return None
        # Options such as --hash belong to the old version, and go with it.
        marker = re.split(r"\\|\s--", old)[0].partition(";")[2].strip()
        return f"{new} ; {marker}" if marker and not new.marker else str(new)


def _parse(
    drop: Iterable[str], replace: Iterable[str], origin: str
) -> dict[str, Requirement | None]:
    wanted: dict[str, Requirement | None] = {}
    for name in drop:
        try:
            wanted[canonicalize_name(name, validate=True)] = None
        except InvalidName:
            raise Sm12xError(f"{origin}: '{name}' is not a bare name, such as torch.") from None
    for spec in replace:
        try:
            requirement = Requirement(spec)
        except InvalidRequirement:
            raise Sm12xError(f"{origin}: '{spec}' is not a requirement like torch>=2.9.") from None
        name = canonicalize_name(requirement.name)
        if name in wanted:
            raise Sm12xError(f"{origin}: {name} is named twice. Keep one of the two.")
        wanted[name] = requirement
    return wanted
