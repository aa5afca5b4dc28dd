"""Makes fixes out of a user's own diffs."""

import re
from pathlib import Path

import tomlkit
from msgspec import Struct

from sm12x_patcher.diffs.carry.store import load_patches, stored_files
from sm12x_patcher.diffs.series import Submission, read_series
from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.patchsets.choice import Choice, conflict
from sm12x_patcher.patchsets.fix import Fix
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.planning.import_series import ImportSeries, SeriesEntry
from sm12x_patcher.planning.model import new_bytes
from sm12x_patcher.planning.planner import plan
from sm12x_patcher.text import encode
from sm12x_patcher.trees.target import Target
from sm12x_patcher.workflows.import_base import open_base
from sm12x_patcher.writing.transaction import locked

_ID = re.compile(r"(?!engine$)[a-z0-9]+(-[a-z0-9]+)*")
_LONGEST_ID = 80


class ImportedFix(Struct, kw_only=True):
    id: str
    title: str
    source: str
    requires: list[str]
    paths: list[str]


class ImportReport(Struct, kw_only=True):
    engine: str
    base: str
    fixes: list[ImportedFix]
    # The files that this run wrote, below the set's folder.
    files: list[str]
    notices: list[str]


def import_diffs(
    source: str | Path,
    *,
    base: str | Path,
    patch_set: str | Path,
    fix_id: str | None = None,
    replace: bool = False,
    engine: str | None = None,
    index_url: str | None = None,
) -> ImportReport:
    """Adds a diff, a mail series or a folder of them to a set: all of them, or none."""
    if fix_id is not None and not (_ID.fullmatch(fix_id) and len(fix_id) <= _LONGEST_ID):
        raise Sm12xError(f"'{fix_id}' cannot be an id. Use a-z, 0-9 and hyphens, as in my-fix.")
    root, series = Path(patch_set), read_series(Path(source))
    paths = [file.path for submission in series for file in submission.files]
    target, engine_text = open_base(base, root, paths, engine, index_url)
    seen = _fixes(root, target)
    ids = _ids(series, fix_id)
    replaced = {fix.id: fix for fix in seen if fix.id in ids}
    for fix in replaced.values():
        if not (replace and fix.imported):
            advice = ", or pass --replace" if fix.imported else ""
            raise Sm12xError(f"{root} has a fix '{fix.id}' already. Choose another --id{advice}.")
    last = max((fix.imported for fix in seen), default=0)
    first = min((fix.imported for fix in replaced.values()), default=last + 1)
    stack = _stack(target, root, [fix for fix in seen if 0 < fix.imported < first])

    name = re.sub(r"[^\w.+-]", "_", target.version or "base")
    report = ImportReport(engine=target.engine.name, base=name, fixes=[], files=[], notices=[])
    folder = f"recipes/{target.engine.name}"
    wanted: dict[str, bytes | None] = {}
    for new_id, submission in zip(ids, series, strict=True):
        layer = stack.add(new_id, submission.files, str(submission.path))
        last += new_id not in replaced
        position = replaced[new_id].imported if new_id in replaced else last
        title = submission.subject or f"Apply {submission.path.name}"
        wanted[f"{folder}/{new_id}.toml"] = _recipe(layer, submission, title, position)
        for stale in (root / "patches" / target.engine.name / new_id).glob("*.*"):
            if stale.suffix in (".patch", ".json"):
                wanted[stale.relative_to(root).as_posix()] = None
        wanted |= stored_files(target.engine.name, new_id, name, layer.patch)
        report.fixes.append(
            ImportedFix(
                id=new_id,
                title=title,
                source=str(submission.path),
                requires=list(layer.requires),
                paths=sorted(map(target.real_path, layer.patch.paths)),
            )
        )
    if engine_text:
        wanted[f"{folder}/engine.toml"] = engine_text.encode()

    with locked(root, create=True) as destination:
        if _fixes(root, target) != seen:
            raise Sm12xError(f"{root} changed meanwhile, so nothing was imported. Run this again.")
        destination.write({path: (destination.read(path), data) for path, data in wanted.items()})
    report.files = sorted(path for path, data in wanted.items() if data is not None)
    report.notices = destination.notices + stack.notices
    return report


def _fixes(root: Path, target: Target) -> list[Fix]:
    return PatchSet(root).fixes(target.engine) if (root / "recipes").is_dir() else []


def _stack(target: Target, root: Path, earlier: list[Fix]) -> ImportSeries:
    stack = ImportSeries(target)
    if earlier:
        patch_set = PatchSet(root)
        # Fixes that conflict cannot be chosen together, so the first of them stands for both.
        ids: list[str] = []
        for fix in earlier:
            if not any(conflict(fix, other) for other in earlier if other.id in ids):
                ids.append(fix.id)
        for entry in plan(target, patch_set, Choice(only=ids)).fixes:
            if entry.changes and entry.fix.imported:
                patch = load_patches(patch_set, target, entry.fix)[0]
                stack.push(
                    SeriesEntry(entry.fix.id, patch, entry.fix.requires), new_bytes(entry.changes)
                )
    return stack


def _ids(series: list[Submission], fix_id: str | None) -> list[str]:
    if fix_id:
        return [fix_id] if len(series) == 1 else [f"{fix_id}-{n + 1}" for n in range(len(series))]
    ids: list[str] = []
    for submission in series:
        name = submission.subject if submission.among_others else submission.path.stem
        words = re.findall(r"[a-z0-9]+", re.sub(r"^\d{1,4}[-_](?=\D)", "", name).lower())
        stem = "-".join(words)[:40].rstrip("-")
        stem = stem if _ID.fullmatch(stem) else "patch"
        names = (f"{stem}-{n}" if n > 1 else stem for n in range(1, len(series) + 2))
        ids.append(next(name for name in names if name not in ids))
    return ids


def _recipe(layer: SeriesEntry, submission: Submission, title: str, position: int) -> bytes:
    table = {
        "format": 1,
        "id": layer.id,
        "title": title,
        "imported": position,
        "author": submission.author,
        "cause": submission.message,
        "requires": list(layer.requires),
    }
    text = tomlkit.dumps({key: value for key, value in table.items() if value})
    return encode(text).decode(errors="replace").encode()
