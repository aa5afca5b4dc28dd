"""What a patched wheel says about where it came from."""

import hashlib
import json
from pathlib import Path

import msgspec

from sm12x_patcher.planning.model import Plan, State
from sm12x_patcher.trees.receipts import ReceiptEntry, parse_receipt
from sm12x_patcher.writing.receipt import record


class Input(msgspec.Struct):
    name: str
    # None for a folder.
    sha256: str | None


def describe_input(source: Path) -> Input:
    if source.is_dir():
        return Input(source.resolve().name, None)
    digest = hashlib.sha256()
    with source.open("rb") as file:
        # Large pieces, so that a thread that runs this seldom waits for the interpreter.
        while piece := file.read(16 << 20):
            digest.update(piece)
    return Input(source.name, digest.hexdigest())


def wheel_receipt(plan: Plan, given: Input, earlier: bytes | None, gpu: str | None = None) -> bytes:
    """Return the receipt. `earlier` is the input's own, whose diffs still describe the result."""
    undone = {one.fix.id for one in plan.fixes if one.state is not State.APPLIED}
    fixes = [entry for entry in parse_receipt(earlier, strict=False) if entry.id not in undone]
    carried = {entry.id for entry in fixes}
    for fix_plan in plan.fixes:
        if fix_plan.changes_files:
            fixes.append(record(fix_plan, plan.target.version))
        elif fix_plan.fix.id not in carried:
            fixes.append(ReceiptEntry(id=fix_plan.fix.id, state=fix_plan.state, diff=""))
    receipt = {
        "format": 1,
        "engine": plan.target.engine.name,
        "input": given,
        "built_for": gpu,
        "fixes": fixes,
    }
    return json.dumps(msgspec.to_builtins(receipt), indent=2).encode() + b"\n"
