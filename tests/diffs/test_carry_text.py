"""Carrying changes to C++, CUDA, CMake and requirements by their lines and words."""

# ruff: noqa: E501
import random
import subprocess

import pytest

from sm12x_patcher.diffs.align import Alignment, differences
from tests.diffs.carrying import carried, carry, edited

BODY = """\
  int warps = pick(rows);
  int stages = 4;
  if (arch == 90) {
    warps = 8;
  } else if (arch == 100) {
    warps = 16;
  }
  launch(rows, warps, stages);
"""


def function(name, body=BODY):
    return f"template <typename T>\nvoid {name}(int rows, int arch) {{\n{body}}}\n\n"


def kernel(text):
    return {"k.cu": f"#include <a.h>\n\nnamespace toy {{\n\n{text}}}  // namespace\n"}


STAGES = {"stages = 4": "stages = arch == 121 ? 2 : 4"}
ARM = {"  }\n  launch": "  } else if (arch == 120) {\n    warps = 4;\n  }\n  launch"}
CHECK = {"  launch(": "  fit(arch);\n  launch("}


@pytest.mark.parametrize(
    "upstream",
    [
        {"pick(rows)": "pick(rows, 2)"},
        {"  int stages": "  trace();\n  int stages"},
        {"launch(rows": "start(rows"},
        {"warps = 16": "warps = 32"},
    ],
)
@pytest.mark.parametrize("patch", [STAGES, ARM, CHECK])
def test_changed_neighbour_does_not_matter(patch, upstream):
    ours, theirs = edited(BODY, patch), edited(BODY, upstream)
    sides = kernel(function("run")), kernel(function("run", ours))
    both = kernel(function("run", edited(ours, upstream)))
    assert carry(*sides, kernel(function("run", theirs))) == both
    assert carry(*sides, both) == "landed"


FOLLOWED = [
    lambda body: function("start", body),
    lambda body: function("run_impl", body) + function("run", "  run_impl<T>(rows, arch);\n"),
    lambda body: function("run_sm90") + function("run", body),
    lambda body: function("run_rocm") + function("run_cuda", body),
    lambda body: function("run").replace("int rows", "long rows") + function("run", body),
]


@pytest.mark.parametrize("layout", FOLLOWED)
def test_edit_goes_to_the_one_successor(layout):
    ours = edited(BODY, STAGES)
    sides = kernel(function("run")), kernel(function("run", ours))
    assert carry(*sides, kernel(layout(BODY))) == kernel(layout(ours))


@pytest.mark.parametrize(
    "theirs",
    [
        function("run_sm90"),
        function("fast") + function("slow"),
        function("run", "  rewritten(rows);\n") + function("run_sm100"),
        function("run", "  rewritten(rows);\n") + function("other"),
        function("run") + function("run_sm120"),
        function("run", f"#ifdef USE_ROCM\n{BODY}#else\n  rewritten(rows);\n#endif\n"),
        function("run", f"#if __CUDA_ARCH__ < 1000\n{BODY}#endif\n"),
        function("run", f"  if (arch >= 120) return small(rows);\n{BODY}"),
        function("run", f"  if (rows > 8) {{\n{BODY}  }} else {{\n{BODY}  }}\n"),
        f"namespace sm90 {{\n{function('run')}}}\n",
        function(
            "run",
            f"  switch (arch) {{\n  case 100:\n{BODY}  break;\n  case 120:\n  small();\n  }}\n",
        ),
        function("plain") + function("run", "  if (arch < 120) {\n    plain(rows);\n  }\n"),
        function("run", f"/*\n{BODY}*/\n"),
    ],
)
def test_twin_is_never_edited_and_never_shows_a_landing(theirs):
    ours = edited(BODY, STAGES)
    sides = kernel(function("run")), kernel(function("run", ours))
    assert carry(*sides, kernel(theirs)) == "drifted"
    assert carry(*sides, kernel(ours.join(theirs.split(BODY, 1)))) == "drifted"


@pytest.mark.parametrize(
    "upstream",
    [{"arch == 90": "arch == 90 || arch == 120"}, {"arch == 100": "arch >= 100"}],
)
def test_arm_that_could_not_be_reached_is_refused(upstream):
    sides = kernel(function("run")), kernel(function("run", edited(BODY, ARM)))
    assert carry(*sides, kernel(function("run", edited(BODY, upstream)))) == "drifted"


def test_overwritten_value_is_not_landed():
    ours = edited(BODY, STAGES)
    theirs = edited(ours, {"  launch(": "  stages = tuned();\n  launch("})
    sides = (kernel(function("run", body)) for body in (BODY, ours, theirs))
    assert carry(*sides) == "drifted"


def test_line_under_an_else_without_braces_is_not_landed():
    ours = edited(BODY, CHECK)
    theirs = edited(ours, {"  fit(": "  if (arch >= 100) tune(); else\n  fit("})
    assert carry(*(kernel(function("run", body)) for body in (BODY, ours, theirs))) == "drifted"


CMAKE = """\
set(ARCHS "8.0;9.0;12.0")
if(VERSION GREATER 12.8)
  intersect(FP4_ARCHS "12.0f" "${ARCHS}")
  set(SRCS
    "a.cu"
    "b.cu")
endif()
"""
PINS = "one==1.0\ntwo==2.0\nthree==3.0\nfour==4.0\n"


@pytest.mark.parametrize(
    ("path", "base", "patch", "upstream", "result"),
    [
        ("CMakeLists.txt", CMAKE, {';12.0"': ';12.0;12.1"'}, {"8.0": "7.5"}, {"8.0": "7.5", ';12.0"': ';12.0;12.1"'}),
        ("CMakeLists.txt", CMAKE, {"12.0f": "12.0f;12.1a"}, {"12.0f": "12.0f;13.0"}, {"12.0f": "12.0f;13.0;12.1a"}),
        ("CMakeLists.txt", CMAKE, {"12.0f": "12.0a"}, {"12.8": "12.9"}, {"12.0f": "12.0a", "12.8": "12.9"}),
        ("CMakeLists.txt", CMAKE, {'"a.cu"\n': '"a.cu"\n    "ours.cu"\n'}, {'"a.cu"\n': '"a.cu"\n    "theirs.cu"\n'}, {'"a.cu"\n': '"a.cu"\n    "theirs.cu"\n    "ours.cu"\n'}),
        ("CMakeLists.txt", CMAKE, {"12.0f": "12.0a"}, {"12.8)": "12.8)\nelse()"}, "drifted"),
        ("CMakeLists.txt", CMAKE, {"12.0f": "12.0a"}, {"12.0f": "12.0a", "VERSION GREATER 12.8": "FALSE"}, "drifted"),
        ("CMakeLists.txt", CMAKE, {';12.0"': ';12.1"'}, {';12.0"': ';12.1"', "endif()": 'endif()\nset(ARCHS "9.0")'}, "drifted"),
        ("CMakeLists.txt", CMAKE, {';12.0"': ';12.1"'}, {';12.0"': ';12.1"', "${ARCHS}": "${OTHERS}"}, "drifted"),
        ("CMakeLists.txt", CMAKE, {';12.0"': ';12.1"'}, {';12.0")': ';12.1")\n]]', "set(A": "#[[\nset(A"}, "drifted"),
        ("CMakeLists.txt", CMAKE, {';12.0"': ';12.1"'}, {';12.0")': ';12.1")\nendfunction()', "set(A": "function(f)\nset(A"}, "drifted"),
        ("pins.txt", PINS, {"2.0": "2.1"}, {"2.0": "2.1", "4.0\n": "4.0\ntwo<2.1\n"}, "drifted"),
        ("pins.txt", PINS, {"2.0": "2.1"}, {"1.0": "1.5", "3.0": "3.5"}, {"1.0": "1.5", "2.0": "2.1", "3.0": "3.5"}),
        ("pins.txt", PINS, {"2.0": "2.1"}, {"1.0": "1.5", "2.0": "2.1", "3.0": "3.5"}, "landed"),
        ("pins.txt", PINS, {"two==2.0\n": ""}, {"two==2.0\n": "", "1.0": "1.5"}, "landed"),
        ("pins.txt", PINS, {"two==2.0\n": ""}, {"2.0": "2.5"}, "drifted"),
        ("pins.txt", PINS, {"2.0": "2.1"}, {"2.0": "3.0"}, "drifted"),
        ("pins.txt", PINS, {"one": "new==1\none"}, {"4.0\n": "4.0\nnew>=2\n"}, "drifted"),
    ],
)  # fmt: skip
def test_build_files_merge_by_line_and_word(path, base, patch, upstream, result):
    wanted = result if isinstance(result, str) else {path: edited(base, result)}
    sides = (base, edited(base, patch), edited(base, upstream))
    assert carry(*({path: text} for text in sides)) == wanted


def test_bytes_outside_the_edit_are_kept():
    def saved(text):
        return {"pins.txt": "\ufeff" + text.replace("\n", "\r\n").rstrip()}

    ours, theirs = edited(PINS, {"2.0": "2.1"}), edited(PINS, {"1.0": "1.5"})
    result = carry({"pins.txt": PINS}, {"pins.txt": ours}, saved(theirs))
    assert result == saved(edited(theirs, {"2.0": "2.1"}))


def test_record_of_the_first_release_is_merged_by_its_context():
    ours, upstream = edited(BODY, STAGES), {"warps = 8": "warps = 2"}
    sides = kernel(function("run")), kernel(function("run", ours))
    theirs, both = (kernel(function("run", edited(body, upstream))) for body in (BODY, ours))
    assert carry(*sides, theirs, first_format=True) == both
    assert carry(*sides, both, first_format=True) == "landed"
    unrelated = kernel(function("other", "  int stages = 4;\n  go(stages);\n"))
    assert carry(*sides, unrelated, first_format=True) == "drifted"


def mutated(lines, chance, mark):
    lines = list(lines)
    for number in range(chance.randint(1, 3)):
        at = chance.randrange(len(lines))
        new = [f"{mark}{number}_call({mark}{number})\n"]
        lines[at : at + chance.randint(0, 1)] = new if chance.random() < 0.7 else []
    return lines


@pytest.mark.parametrize("path", ["k.txt", "toy/k.py"])
def test_what_git_merges_cleanly_is_carried_to_the_same_bytes(path, tmp_path):
    chance, clean = random.Random(1), 0
    base = [f"step{number}(value{number})\n" for number in range(14)]
    for _ in range(60):
        sides = {
            "theirs": mutated(base, chance, "t"),
            "base": base,
            "ours": mutated(base, chance, "o"),
        }
        texts = {name: "from toy import *\n" + "".join(lines) for name, lines in sides.items()}
        for name, text in texts.items():
            (tmp_path / name).write_text(text)
        git = subprocess.run(["git", "merge-file", "-p", *sides], cwd=tmp_path, capture_output=True)
        if git.returncode == 0 and git.stdout.decode() != texts["theirs"]:
            clean += 1
            found = carried(*({path: texts[name]} for name in ("base", "ours", "theirs")))
            assert (found.conflicts, found.changes) == ([], {path: git.stdout})
    assert clean > 20


def test_alignment_rebuilds_the_new_side_and_its_regions_hold_their_range():
    chance = random.Random(2)
    for _ in range(300):
        old, new = ([chance.choice("abcdef}") for _ in range(chance.randint(0, 12))] for _ in "12")
        rebuilt = list(old)
        for block in reversed(differences(old, new)):
            rebuilt[block.old] = new[block.new]
        assert rebuilt == new
        start = chance.randint(0, len(old))
        end = chance.randint(start, len(old))
        region = Alignment(old, new).region(start, end)
        assert 0 <= region.old_start <= start <= end <= region.old_end <= len(old)
        assert 0 <= region.new_start <= region.new_end <= len(new)
