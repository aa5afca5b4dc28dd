"""`sm12x` and its four peers, each asked to carry one diff to one release."""

import difflib
import os
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.planning.model import State
from sm12x_patcher.planning.planner import plan
from sm12x_patcher.trees.opening import open_target
from sm12x_patcher.trees.target import Target
from sm12x_patcher.workflows.importing import import_diffs
from tests.releases import unpacked

Files = dict[str, bytes]
_PATCH = ["patch", "-p1", "--force", "--no-backup-if-mismatch", "--reject-file=-"]


@dataclass
class Diff:
    engine: str
    base: str
    name: str
    text: bytes
    before: Files
    after: Files
    # The patch set that holds it alone.
    patch_set: Path = Path()


@dataclass
class Answer:
    # New contents, if the tool carried the diff.
    files: Files = field(default_factory=dict)
    landed: bool = False
    # Where sm12x saw it, and why it refused.
    paths: tuple[str, ...] = ()
    reason: str = ""


class Referee(NamedTuple):
    """What an oracle makes of one diff on one release, before any tool has answered."""

    table: str
    # What is wrong with a carry or a landing, or nothing.
    fault: Callable[[Answer], str]


@cache
def on_disk(engine: str, version: str) -> Target:
    return open_target(unpacked(engine, version), PatchSet(), engine=engine)


def take_in(diff: Diff, scratch: Path) -> None:
    diff.patch_set = scratch / f"{diff.engine}-{diff.base}-{diff.name}"
    (scratch / "change.patch").write_bytes(diff.text)
    base = unpacked(diff.engine, diff.base)
    import_diffs(scratch / "change.patch", base=base, patch_set=diff.patch_set, engine=diff.engine)


def sm12x(diff: Diff, target: Target) -> Answer:
    (entry,) = plan(target, PatchSet(diff.patch_set), edit=True).fixes
    files = {path: change.after or b"" for path, change in entry.changes.items()}
    paths = tuple(site.path for site in entry.sites)
    reason = re.sub(r"^\S+: |: .*|\.$", "", entry.reason)
    return Answer(files, entry.state is State.LANDED, paths, reason)


def git_apply(diff: Diff, target: Target) -> Answer:
    return _either_way(["git", "apply"], diff, target)


def patch(diff: Diff, target: Target) -> Answer:
    return _either_way(_PATCH, diff, target)


def merge_file(diff: Diff, target: Target) -> Answer:
    """A clean merge that changes nothing counts as a landing."""
    return _three_ways(["git", "merge-file"], diff, target)


def wiggle(diff: Diff, target: Target) -> Answer:
    """Merge word by word. As with git, a clean merge that changes nothing counts as a landing."""
    return _three_ways(["wiggle", "--merge", "--replace", "--quiet"], diff, target)


def unified(path: str, before: bytes, after: bytes) -> bytes:
    sides = (data.splitlines(keepends=True) for data in (before, after))
    names = (f"{side}/{path}".encode() for side in "ab")
    lines = difflib.diff_bytes(difflib.unified_diff, *sides, *names)
    marker = b"\n\\ No newline at end of file\n"
    return b"".join(line if line.endswith(b"\n") else line + marker for line in lines)


def _three_ways(command: list[str], diff: Diff, target: Target) -> Answer:
    merged = {}
    for path, before in diff.before.items():
        if (theirs := target.tree.read(path)) is None:
            return Answer()
        sides = {"theirs": theirs, "base": before, "ours": diff.after[path]}
        if not (result := _run([*command, *sides], sides)):
            return Answer()
        if result["theirs"] != theirs:
            merged[path] = result["theirs"]
    return Answer(merged, landed=not merged)


def _either_way(command: list[str], diff: Diff, target: Target) -> Answer:
    """The peers get the better order: a diff that applies in reverse is not applied again."""
    files = {path: data for path in diff.before if (data := target.tree.read(path)) is not None}
    if _run([*command, "-R"], files, diff.text):
        return Answer(landed=True)
    return Answer(_run(command, files, diff.text))


def _run(command: list[str], files: Files, text: bytes = b"") -> Files:
    with TemporaryDirectory() as folder:
        for path, data in files.items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_bytes(data)
        alone = os.environ | {"GIT_CEILING_DIRECTORIES": os.path.dirname(folder)}
        try:
            done = subprocess.run(
                command, input=text, cwd=folder, env=alone, capture_output=True, timeout=_SECONDS
            )
        except subprocess.TimeoutExpired:
            return {}
        return {} if done.returncode else {path: Path(folder, path).read_bytes() for path in files}


# On a few large files wiggle takes minutes, and that counts as a refusal.
_SECONDS = 10
OURS = "`sm12x`"
TOOLS = {
    OURS: sm12x,
    "`git apply`": git_apply,
    "`patch`": patch,
    "`git merge-file`": merge_file,
    "`wiggle`": wiggle,
}
