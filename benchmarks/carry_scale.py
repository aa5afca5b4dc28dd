"""How the cost of imported diffs grows with the hunks in one file, and with the fixes in a set.

`python -m benchmarks.carry_scale` runs it alone.
"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.carry_tools import unified
from benchmarks.timing import SM12X, Cost, measure

_PYTHON = """\
def f{0}(x):
    y = x + {0}
    if sm() == 120:
        fast(y, {0})
    z = y * 2
    return z - {0}


"""
_CUDA = """\
int f{0}(int x) {{
  int y = x + {0};
  if (sm() == 120) fast(y, {0});
  int z = y * 2;
  return z - {0};
}}

"""


def functions(path: str, count: int) -> str:
    if path.endswith(".py"):
        return "from toy.hw import fast, sm\n" + "".join(map(_PYTHON.format, range(count)))
    return "".join(map(_CUDA.format, range(count)))


def costs(files: dict[str, str]) -> list[Cost]:
    """Import one diff for each file, and read them on a release that changed each function."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        for version, factor in (("1.0", "* 2"), ("2.0", "* 3")):
            texts = {path: text.replace("* 2", factor) for path, text in files.items()}
            texts |= {"toy/__init__.py": "", "PKG-INFO": f"Name: toy\nVersion: {version}\n"}
            (folder / version / "toy").mkdir(parents=True)
            for path, text in texts.items():
                (folder / version / path).write_text(text)
        (folder / "diffs").mkdir()
        for number, (path, text) in enumerate(files.items()):
            diff = unified(path, text.encode(), text.replace("== 120", ">= 120").encode())
            (folder / "diffs" / f"fix{number}.patch").write_bytes(diff)
        commands: list[list[str | Path]] = [
            ["import", folder / "diffs", "--base", folder / "1.0", "--engine", "toy"],
            ["status", folder / "2.0"],
            ["apply", folder / "2.0"],
        ]
        return [cpu_cost(*command, "--set", folder / "set") for command in commands]


def cpu_cost(*arguments: str | Path) -> Cost:
    """Return the CPU time and the peak memory of one `sm12x` command."""
    before = os.times()
    megabytes = measure(*SM12X, *arguments).megabytes
    after = os.times()
    user = after.children_user - before.children_user
    return Cost(user + after.children_system - before.children_system, megabytes)


def run() -> None:
    print("| Imported diffs | `import` | `status` | `apply` | Peak MB |\n|---|---|---|---|---|")
    cases = {
        f"{count} hunks in one {kind} file": {path: functions(path, count)}
        for kind, path in (("Python", "toy/m.py"), ("CUDA", "toy/m.cu"))
        for count in (50, 500)
    }
    for count in (30, 300):
        paths = (f"toy/m{number}.py" for number in range(count))
        cases[f"{count} fixes of 3 hunks"] = {path: functions(path, 3) for path in paths}
    for name, files in cases.items():
        found = costs(files)
        seconds = " | ".join(f"{cost.seconds:.1f} s" for cost in found)
        print(f"| {name} | {seconds} | {max(cost.megabytes for cost in found):.0f} |", flush=True)


if __name__ == "__main__":
    run()
