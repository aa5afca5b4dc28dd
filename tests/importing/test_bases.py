"""Finding the base, and putting diffs on one that they were not made from."""

import pytest

from tests.importing.distributions import publish
from tests.support.folders import write
from tests.support.git import git
from tests.support.project import TILE, diff

SMALL = TILE.replace("128", "96")
PATH = "toy/tile.py"


def test_auto_takes_the_release_that_fits_and_the_index_line_decides_a_tie(toy, server, tmp_path):
    texts = {"1.0": TILE + "A = 1\n" * 2, "1.1": TILE + "A = 1\n" * 3, "2.0": "gone = 1\n"}
    for version, text in texts.items():
        publish(server, version, {PATH: text})
    plain = diff(PATH, texts["1.0"], texts["1.0"].replace("64", "32"))
    blob = git(tmp_path, "hash-object", "--stdin", stdin=texts["1.0"].encode())
    indexed = plain.replace("--- ", f"index {blob[:7]}..1234567 100644\n--- ")
    write(tmp_path, {"plain.patch": plain, "indexed.patch": indexed})
    write(tmp_path / "overlay", {PATH: texts["1.0"].replace("64", "32")})
    for source, version in [("plain.patch", "1.1"), ("indexed.patch", "1.0"), ("overlay", "1.0")]:
        toy.set = tmp_path / f"set-{source}"
        result = toy.run("import", tmp_path / source, "--engine", "toy")
        assert f"The base is toy {version}" in result.err
    named = toy.run("import", tmp_path / "plain.patch", "--base", "1.0", "--replace", "--opt-in")
    assert "Imported on toy 1.0" in named.out


def test_auto_with_no_release_that_fits_says_so(toy, server, tmp_path):
    publish(server, "1.0", {PATH: "other = 1\n"})
    write(tmp_path, {"a.patch": diff(PATH, TILE, SMALL)})
    result = toy.run("import", tmp_path / "a.patch", "--engine", "toy")
    assert result.code == 2 and "0 of 1 hunks fit" in result.err and "--base" in result.err
    assert not toy.set.exists()


KERNEL = "void fill() {\n  int a = 1;\n  int b = 2;\n  int stages = 4;\n  int c = 3;\n  run();\n}\n"
BODY = "def f(a):\n    x = 1\n    y = 2\n    z = 3\n    u = 4\n    return x, y, z, u\n"
EDITS = {".py": (BODY, "z = 3", "z = 5"), ".cu": (KERNEL, "stages = 4", "stages = 2")}


@pytest.mark.parametrize(
    ("suffix", "old", "new", "carried"),
    [
        (".py", "x = 1", "x = 1  # a remark", True),
        (".py", "y = 2", "y = a", True),
        (".py", "    y = 2\n", "    y = 2\n    print(y)\n", True),
        (".py", "def f(a):", "def f(a, b=0):", True),
        (".py", "z = 3", "z = 4", False),
        (".py", "def f(a):", "def f_rocm(a):", False),
        (".cu", "b = 2", "b = 7", True),
        (".cu", "stages = 4", "stages = 3", False),
        (".cu", "fill()", "fill_sm90()", False),
    ],
)
def test_changed_context_is_carried_and_changed_code_is_refused(suffix, old, new, carried, toy):
    text, before, after = EDITS[suffix]
    path = f"toy/unit{suffix}"
    write(toy.base, {path: text.replace(old, new)})
    result = toy.take({"a.patch": diff(path, text, text.replace(before, after))})
    assert result.code == (0 if carried else 2), result.err
    if carried:
        assert toy.run("apply", toy.base).code == 0
        assert (toy.base / path).read_text() == text.replace(old, new).replace(before, after)


def test_line_numbers_choose_between_twins_only_where_they_are_exact(toy):
    twin = "    x = 1\n    y = 2\n    z = 3\n"
    text = f"def f():\n{twin}\n\ndef g():\n{twin}"
    write(toy.base, {PATH: text})
    patch = "--- a/toy/tile.py\n+++ b/toy/tile.py\n@@ -{0},3 +{0},3 @@\n"
    patch += "     x = 1\n-    y = 2\n+    y = 5\n     z = 3\n"
    assert "matches 2 places" in toy.take({"a.patch": patch.format(6)}).err
    assert toy.take({"a.patch": patch.format(8)}).code == 0
    assert toy.run("apply", toy.base).code == 0
    assert (toy.base / PATH).read_text() == "y = 5".join(text.rsplit("y = 2", 1))


def test_every_misfit_is_reported_and_keep_going_imports_the_rest(toy):
    files = {
        "1.patch": diff(PATH, "a = 1\n", "a = 2\n")
        + diff("toy/gone.py", "b = 1\n", "b = 2\n")
        + diff("toy/limits.py", None, "MOST = 1\n"),
        "2.patch": diff(PATH, TILE, SMALL),
        "3.patch": "no diff\n",
        "4.patch": diff("toy/user.py", None, "from toy.limits import MOST\n"),
    }
    for options, code in (([], 2), (["--keep-going"], 1)):
        assert not toy.set.exists()
        result = toy.take(files, *options)
        said = " ".join(result.err.split())
        assert result.code == code
        assert "are not in toy/tile.py" in said and "toy/gone.py does not exist" in said
        assert "3.patch holds no unified diff" in said and "4.patch builds on 1" in said
    assert toy.states(toy.base) == {"2": "needed"}


def test_a_bare_name_is_found_if_unique_and_directory_settles_the_rest(toy):
    write(toy.base, dict.fromkeys(["toy/a/only.py", "toy/a/both.py", "toy/b/both.py"], TILE))
    files = {"only.patch": diff("only.py", TILE, SMALL) + diff("new.py", None, "X = 1\n")}
    assert toy.take(files, "--json").json["fixes"][0]["paths"] == ["toy/a/new.py", "toy/a/only.py"]
    files = {"both.patch": diff("both.py", TILE, SMALL)}
    assert "toy/a/both.py or toy/b/both.py" in toy.take(files).err
    result = toy.take(files, "--directory", "toy/b/", "--json")
    assert result.json["fixes"][0]["paths"] == ["toy/b/both.py"]


def test_split_makes_a_fix_of_each_file_after_those_that_it_needs(toy):
    user = "from toy.zlimits import MOST\n" + TILE.replace("128", "MOST")
    squashed = diff(PATH, TILE, user) + diff("toy/zlimits.py", None, "MOST = 96\n")
    squashed += diff("toy/apart.py", None, "MOST = 1\n")
    fixes = toy.take({"all.patch": squashed}, "--split", "--json").json["fixes"]
    assert {fix["id"]: fix["requires"] for fix in fixes} == {
        "all-zlimits": [], "all-apart": [], "all-tile": ["all-zlimits"],
    }  # fmt: skip


HELPERS = "class Config:\n    size = 1\n"
USER = "from toy import helpers\n\n\ndef use(config):\n    return helpers, config\n"


@pytest.mark.parametrize(
    ("brought", "used", "depends"),
    [
        ("def smem():\n    return 1\n", "helpers.smem()", True),
        ("    def smem(self):\n        return 1\n", "config.smem()", True),
        ("    smem: int = 1\n", "helpers.Config(smem=2)", True),
        ("def smem():\n    return 1\n", "'smem'  # smem", False),
        ("def smem():\n    return 1\n", "[smem for smem in config]", False),
        ("def outer():\n    smem = 1\n    return smem\n", "config.smem", False),
    ],
)
def test_requires_comes_only_from_a_name_that_is_really_used(brought, used, depends, toy):
    write(toy.base, {"toy/helpers.py": HELPERS, "toy/user.py": USER})
    files = {
        "1.patch": diff("toy/helpers.py", HELPERS, HELPERS + brought),
        "2.patch": diff("toy/user.py", USER, USER.replace("helpers, config", used)),
    }
    assert toy.take(files, "--json").json["fixes"][1]["requires"] == (["1"] if depends else [])


def test_requires_the_diff_whose_import_it_uses_far_below(toy):
    text = "A = 1\n" + "".join(f"B{n} = {n}\n" for n in range(12)) + "Z = 1\n"
    write(toy.base, {PATH: text})
    steps = [text, "import os\n" + text]
    steps.append(steps[-1].replace("B6 = 6", "B6 = 7"))
    steps.append(steps[-1].replace("Z = 1", "Z = os.sep"))
    files = {f"{n}.patch": diff(PATH, *steps[n - 1 : n + 1]) for n in (1, 2, 3)}
    assert [fix["requires"] for fix in toy.take(files, "--json").json["fixes"]] == [[], [], ["1"]]
