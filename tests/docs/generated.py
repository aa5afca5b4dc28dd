"""The page of fixes, which `python -m tests.docs.generated` renews."""

from itertools import groupby
from pathlib import Path

from sm12x_patcher import list_fixes

ROOT = Path(__file__).parents[2]
_INTRODUCTION = """\
# The fixes

Generated from `recipes/`. We have run none of these on an SM12x GPU: each one's evidence says whose
report backs it. Upstream threads were read in excerpts. `sm12x show FIX` adds the diff.

[Probing](probing.md#runs-on-hardware) lists what was run on other GPUs.

The TensorRT-LLM recipes were written from reading single files, and tested on our own fixtures,
never on a whole tree or at the pin. Their diffs hold the gate's line alone; `rebase` on a real
checkout makes full ones.
"""


def fixes_page():
    parts = [_INTRODUCTION]
    for engine, fixes in groupby(list_fixes().fixes, lambda fix: fix.engine):
        parts += [f"## {engine}\n", *map(_section, fixes)]
    return "\n".join(parts)


def _section(fix):
    kind = ["Default" if fix.default else "Opt-in", "for " + " and ".join(map(str.upper, fix.gpus))]
    if fix.compiled:
        kind.append("compiled")
    if fix.landed_in:
        kind.append(f"landed in {fix.landed_in}")
    rows = {
        "Symptom": fix.symptom,
        "Cause": fix.cause,
        "Evidence": fix.evidence,
        "Warning": fix.warning,
        "Requires": ", ".join(fix.requires),
        "Conflicts with": ", ".join(fix.conflicts),
        "Upstream": ", ".join(f"[{'/'.join(url.split('/')[4:])}]({url})" for url in fix.upstream),
    }
    items = "".join(f"- **{name}:** {text}\n" for name, text in rows.items() if text)
    return f"### {fix.id}\n\n{fix.title}. {', '.join(kind)}.\n\n{items}"


if __name__ == "__main__":
    (ROOT / "docs/reference/fixes.md").write_text(fixes_page())
