"""Where an imported fix keeps its diff and record for each base."""

from pathlib import Path

from sm12x_patcher.diffs.carry.patch import RecordedDiff
from sm12x_patcher.diffs.carry.record import digest, load_record
from sm12x_patcher.diffs.make import write_diff
from sm12x_patcher.diffs.read import read_diff
from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.patchsets.fix import Fix
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.text import decode, encode
from sm12x_patcher.trees.layout import parse_version
from sm12x_patcher.trees.target import Target


def stored_files(engine: str, fix_id: str, base: str, patch: RecordedDiff) -> dict[str, bytes]:
    stem = f"patches/{engine}/{fix_id}/{base}"
    return {f"{stem}.patch": encode(write_diff(patch.files)), f"{stem}.json": patch.record.dump()}


def load_patches(patch_set: PatchSet, target: Target, fix: Fix) -> list[RecordedDiff]:
    """The fix's patches that suit the target, the nearest base first.

    A diff for a newer base leaves out what had landed by then, so it does not suit an older one.
    """
    paths = patch_set.diff_paths(target.engine, fix)
    if not paths:
        folder = patch_set.diff_folder(target.engine, fix)
        raise Sm12xError(f"{folder} has no diff for {fix.id}. Restore it, or import it again.")
    suited = [path for path in paths if not _is_newer(path.stem, target.version)]
    return [_load(path) for path in suited or paths[-1:]]


def _is_newer(base: str, version: str | None) -> bool:
    one, other = parse_version(base), parse_version(version or "")
    return bool(one and other and one.release > other.release)


def _load(path: Path) -> RecordedDiff:
    beside = path.with_suffix(".json")
    try:
        data, record = path.read_bytes(), load_record(beside.read_bytes(), str(beside))
    except OSError as error:
        raise Sm12xError(
            f"Cannot read {error.filename}: {error.strerror}. Restore it, or import the diff again."
        ) from error
    if digest(data) != record.diff:
        raise Sm12xError(
            f"{path} has been edited since it was imported. "
            "Import it again, with --id and --replace."
        )
    return RecordedDiff(read_diff(decode(data), str(path)), record)
