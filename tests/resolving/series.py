"""A series of made-up patches to real vLLM code, and a script that stands for their author.

Each patch changes one statement of one function, chosen by a seed in files that upstream edits
often. At a stop, the author takes upstream's side and makes the edit again.
"""

import ast
import random
import re
from typing import NamedTuple

from sm12x_patcher.diffs.make import make_diff
from sm12x_patcher.workflows.importing import import_diffs
from sm12x_patcher.workflows.rebase import rebase
from sm12x_patcher.workflows.resolve import continue_resolving, resolve
from tests.support.folders import write

BUSY_FILES = (
    "vllm/platforms/cuda.py",
    "vllm/utils/deep_gemm.py",
    "vllm/utils/flashinfer.py",
    "vllm/v1/attention/backends/flash_attn.py",
    "vllm/v1/attention/backends/flashinfer.py",
    "vllm/model_executor/layers/quantization/fp8.py",
    "vllm/model_executor/layers/quantization/modelopt.py",
    "vllm/model_executor/layers/quantization/mxfp4.py",
    "vllm/model_executor/layers/fused_moe/fused_moe.py",
    "vllm/v1/core/sched/scheduler.py",
    "vllm/v1/worker/gpu_worker.py",
    "vllm/v1/worker/gpu_model_runner.py",
    "vllm/config/vllm.py",
)
_MARKED = re.compile(r"(?ms)^<{7} [^\n]*\n(.*?)^\|{7}[^\n]*\n.*?^>{7} [^\n]*\n")


class Patch(NamedTuple):
    id: str
    path: str
    function: str
    # "condition", "value" or "insertion".
    kind: str
    # How far down the function its statement is, from 0 to 1.
    depth: float

    @property
    def mark(self):
        """The text that the patch adds, and nothing else has."""
        return f'globals().get("{self.id}")'

    def edit(self, text):
        """Return the text with this patch. If its function is gone, another one takes it."""
        functions = _functions(text, self.kind)
        statements = functions.get(self.function) or next(iter(functions.values()))
        node = statements[int(self.depth * len(statements))]
        lines = text.encode().splitlines(keepends=True)
        if self.kind == "insertion":
            lines.insert(node.end_lineno, f"{' ' * node.col_offset}print({self.mark})\n".encode())
        else:
            part = node.test if self.kind == "condition" else node.value
            line, at = lines[part.lineno - 1], part.col_offset
            lines[part.lineno - 1] = line[:at] + f"{self.mark} or ".encode() + line[at:]
        return b"".join(lines).decode()


def _functions(text, kind):
    """Return the statements that such a patch can change, by their function's name."""
    wanted = ast.If if kind == "condition" else ast.Assign
    found = {}
    for node in ast.parse(text).body:
        owner, members = (node.name, node.body) if isinstance(node, ast.ClassDef) else ("", [node])
        for member in members:
            if isinstance(member, ast.FunctionDef):
                statements = [part for part in ast.walk(member) if isinstance(part, wanted)]
                if len(statements) > 1:
                    found[f"{owner}.{member.name}"] = sorted(statements, key=lambda s: s.lineno)
    return found


def make_series(release, count, seed=0, files=BUSY_FILES):
    chance, series = random.Random(seed), []
    for number in range(count):
        path = files[number % len(files)]
        kind = ("condition", "value", "insertion")[number % 3]
        function = chance.choice(sorted(_functions((release / path).read_text(), kind)))
        series.append(Patch(f"own-{number:02}", path, function, kind, chance.random()))
    return series


def import_series(series, release, folder):
    """Make a set of the series in `folder`, and return that set."""
    texts, diffs = {}, {}
    for patch in series:
        before = texts.get(patch.path) or (release / patch.path).read_text()
        texts[patch.path] = patch.edit(before)
        change = (before.encode(), texts[patch.path].encode())
        diffs[f"{patch.id}.patch"] = make_diff({patch.path: change})
    inbox = write(folder / "inbox", diffs)
    import_diffs(inbox, base=release, patch_set=folder / "set", engine="vllm")
    return folder / "set"


def redo(patch, root, paths):
    """Take upstream's side in these files, and make the edit again in the best of them."""
    texts = {path: _MARKED.sub(r"\1", (root / path).read_text()) for path in paths}
    if not any(patch.mark in text for text in texts.values()):
        homes = [path for path in texts if patch.function in _functions(texts[path], patch.kind)]
        homes += [path for path in (patch.path, BUSY_FILES[0]) if texts.get(path)]
        texts[homes[0]] = patch.edit(texts[homes[0]])
    write(root, texts)


def bump(series, patch_set, release):
    """Move the set to a release, and return the fixes that had to be resolved by hand."""
    by_id, stops = {patch.id: patch for patch in series}, []
    work = patch_set.with_name("work")
    while not (report := rebase("vllm", release, patch_set=patch_set)).ok:
        fix = next(row.id for row in report.fixes if row.to_resolve and not row.waits_for)
        assert fix not in stops, f"{fix} is to resolve again"
        started = resolve(fix, release, work, patch_set=patch_set, files=BUSY_FILES[:1])
        redo(by_id[fix], work, started.files)
        continue_resolving(work)
        stops.append(fix)
    return stops
