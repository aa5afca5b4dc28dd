"""The parts of the docs that the tool writes. `python -m tests.docs.generated` renews them."""

import re
from itertools import groupby
from pathlib import Path

from sm12x_patcher import list_fixes, track
from sm12x_patcher.cli.track_views import table

ROOT = Path(__file__).parents[2]
_INTRODUCTION = """\
# The fixes

Generated from `recipes/`. We have run none of these on an SM12x GPU: each one's evidence says whose
report backs it. Upstream threads were read in excerpts. `sm12x show FIX` adds the diff.

The Triton upcast that the tool makes for vLLM 0.20.2 and 0.25.0 was run on an H200 (torch 2.11,
Triton 3.6) with `tests/behaviour/on_gpu.py`: E8M0 and fp32 scales gave the same bits, and the
unpatched function raised the `KeyError`.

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
    kind = ["Default" if fix.default else "Opt-in", "for " + " and ".join(fix.gpus).upper()]
    kind += ["compiled"] * fix.compiled + [f"landed in {fix.landed_in}"] * bool(fix.landed_in)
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


def readme():
    def renew(found):
        text = re.sub(r"\x1b\[\d+m", "", table(track(found[2], since=found[3])))
        return f"{found[1]}{text}\n```"

    block = r"(?s)(\$ sm12x track (\w+) --since (\S+)\n).*?```"
    return re.sub(block, renew, (ROOT / "README.md").read_text())


if __name__ == "__main__":
    (ROOT / "docs/reference/fixes.md").write_text(fixes_page())
    (ROOT / "README.md").write_text(readme())
