"""Makes the receipt that goes with a write. `trees/receipts.py` has the format."""

import json
from collections.abc import Sequence

import msgspec

from sm12x_patcher.diffs.make import make_diff
from sm12x_patcher.planning.model import Change, FixPlan
from sm12x_patcher.text import fingerprint
from sm12x_patcher.trees.receipts import Hashes, Receipt, ReceiptEntry, folder_receipt_path
from sm12x_patcher.trees.target import Target


def record(step: FixPlan, version: str | None) -> ReceiptEntry:
    """Return the entry that tells how to undo one fix's changes."""
    return ReceiptEntry(
        id=step.fix.id,
        diff=make_diff(step.changes),
        version=version,
        files={path: Hashes(*map(fingerprint, change)) for path, change in step.changes.items()},
        was_executable=dict(step.was_executable) or msgspec.UNSET,
    )


def rewritten(target: Target, entries: Sequence[ReceiptEntry]) -> dict[str, Change]:
    """Return the change that makes these the entries of the folder's receipt."""
    path = folder_receipt_path(target.engine)
    text = json.dumps(msgspec.to_builtins(Receipt(1, list(entries))), indent=1) + "\n"
    return {path: Change(target.receipts.get(path), text.encode() if entries else None)}
