"""Which of a folder's records were written for the code that is there now."""

from sm12x_patcher.system.git import ask_git
from sm12x_patcher.trees.layout import parse_version
from sm12x_patcher.trees.receipts import (
    LIST_COMMITTED_FIXES,
    ReceiptEntry,
    folder_receipt_path,
    parse_receipt,
)
from sm12x_patcher.trees.target import Target


def recorded_fixes(target: Target) -> frozenset[str]:
    """Return the fixes that a receipt or a commit says we wrote into this very install.

    A folder's receipt can outlive an upgrade, and the new release may hold the same change as
    upstream's own. A wheel's receipt and a commit go when their files do.
    """
    ids = set()
    for path, data in target.receipts.items():
        in_place = path == folder_receipt_path(target.engine)
        for entry in parse_receipt(data, strict=False):
            if not in_place or _is_for_this_install(entry, target):
                ids.add(entry.id)
    if target.root and (target.root / ".git").exists():
        ids.update(ask_git(target.root, *LIST_COMMITTED_FIXES).split())
    return frozenset(ids)


def same_release(one: str | None, other: str | None) -> bool:
    """Compare two versions without the part that a commit or a patched wheel adds."""
    first, second = (parse_version((text or "").partition("+")[0]) for text in (one, other))
    return first == second


def _is_for_this_install(entry: ReceiptEntry, target: Target) -> bool:
    if entry.version is None or target.version is None or entry.version == target.version:
        return True
    if target.root and (target.root / ".git").exists():
        return same_release(entry.version, target.version) or _differs_from_tag(entry, target)
    return target.has_sources and same_release(entry.version, target.version)


def _differs_from_tag(entry: ReceiptEntry, target: Target) -> bool:
    """Tell whether the user has carried the edit along with git, by a rebase or a stash."""
    assert target.root is not None
    pattern = target.engine.tag.replace("{version}", "[0-9]*")
    tag = ask_git(target.root, "describe", "--tags", "--abbrev=0", "--match", pattern).strip()
    paths = [f":(literal,top){target.real_path(path)}" for path in entry.files]
    diff = ("diff", "--no-ext-diff", "--no-textconv", "--unified=0", tag or "HEAD", "--", *paths)
    changed = set(ask_git(target.root, f"--work-tree={target.root}", *diff).splitlines())
    ours = {line for line in entry.diff.splitlines() if line.startswith(("+", "-"))}
    return any(line in changed for line in ours if not line.startswith(("+++ ", "--- ")))
