"""Imported diffs on other releases, beside `git apply`, `patch`, `git merge-file` and wiggle.

`python -m benchmarks.carry SEED` draws other upstream changes.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import carry_bundled, carry_files, carry_upstream
from benchmarks.carry_tools import OURS, TOOLS, Answer, Referee, on_disk, take_in
from sm12x_patcher.errors import Sm12xError

CHANGES = 100
FILES = 160
# Change it after tuning the carrying code on these cases, so that the figures stay a fair test.
SEED = 114
_RIGHT = ("carried", "landed", "refused")
_WRONG = ("misplaced", "broken", "not cured", "needless", "false landing")


def run(seed: int = SEED) -> None:
    bundled = [(diff, carry_bundled) for diff in carry_bundled.oldest_diffs()]
    upstream = [(diff, carry_upstream) for diff in islice(carry_upstream.changes(seed), CHANGES)]
    upstream += [(diff, carry_files) for diff in islice(carry_files.changes(seed), FILES)]
    print(f"{len(bundled)} bundled fixes, and {len(upstream)} upstream changes from seed {seed}.")
    by_release = defaultdict(list)
    tables: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    refusals: dict[str, Counter[str]] = defaultdict(Counter)
    with TemporaryDirectory() as scratch:
        for diff, kind in bundled + upstream:
            try:
                take_in(diff, Path(scratch))
            except Sm12xError as error:
                # One function's change may need an import that was not drawn with it.
                print(f"left out: {diff.name} of {diff.base}: {error}")
                continue
            for version in kind.releases(diff):
                by_release[diff.engine, version].append((diff, kind))
        for release, cases in by_release.items():
            target = on_disk(*release)
            for diff, kind in cases:
                referee = kind.referee(diff, target)
                for name, tool in TOOLS.items():
                    answer = tool(diff, target)
                    outcome = _outcome(answer, referee)
                    tables[referee.table][name, outcome] += 1
                    if name == OURS and outcome == "refused":
                        refusals[referee.table][answer.reason] += 1
                    elif name == OURS and outcome in _WRONG and outcome != "needless":
                        print(f"{outcome}: {diff.name} of {diff.base}, on {' '.join(release)}")
    for title in sorted(tables):
        print("", *_table(title, tables[title]), "", sep="\n")
        for reason, count in refusals[title].most_common():
            print(f"- {count} refused: {reason}")


def _outcome(answer: Answer, referee: Referee) -> str:
    if not (answer.landed or answer.files):
        return "refused"
    return referee.fault(answer) or ("landed" if answer.landed else "carried")


def _table(title: str, counts: Counter[tuple[str, str]]) -> Iterator[str]:
    columns = _RIGHT + _WRONG
    yield f"{title}: {counts.total() // len(TOOLS)} cases\n"
    yield f"| Tool | {' | '.join(column.capitalize() for column in columns)} |"
    yield "|---" * (len(columns) + 1) + "|"
    for name in TOOLS:
        yield f"| {name} | {' | '.join(str(counts[name, column]) for column in columns)} |"


if __name__ == "__main__":
    run(*map(int, sys.argv[1:]))
