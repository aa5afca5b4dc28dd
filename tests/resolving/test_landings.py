"""Remembered landings, the short answer of `rebase`, and `drop`."""

import shlex
import shutil

import pytest

from sm12x_patcher.patchsets.patchset import PatchSet
from tests.resolving.tiles import BASE, CLASHING, EDITED_AFTER_LANDING, MINE, release_files
from tests.support import toy
from tests.support.archives import zip_bytes
from tests.support.folders import snapshot, write
from tests.support.git import commit
from tests.support.reports import said

LANDINGS = "patches/toy/mine/landed.toml"
PARTLY_BACK = EDITED_AFTER_LANDING.replace("count = 2", "count = 4")

pytestmark = pytest.mark.usefixtures("server")


@pytest.fixture
def publish(server):
    def publish(**tiles):
        for name, tile in tiles.items():
            version = f"{name[1:]}.0"
            metadata = {f"toy-{version}.dist-info/METADATA": f"Name: toy\nVersion: {version}\n"}
            files = release_files(version, tile) | metadata
            server.files[f"toy-{version}-py3-none-any.whl"] = zip_bytes(files)

    return publish


def test_a_landing_is_remembered_until_the_old_code_is_back(run, publish, release, fix_on):
    later, back = release("4.0", EDITED_AFTER_LANDING), release("6.0", BASE)
    assert fix_on(later)["state"] == "drifted"
    publish(v3=MINE)
    assert LANDINGS in run("rebase", "toy", "--onto", "3.0", "--json").json["files"]
    found = fix_on(later)
    assert (found["state"], found["reason"][:11]) == ("landed", "Remembered:")
    assert "since 3.0, remembered" in run("rebase", "toy", "--onto", later).out
    assert fix_on(release("2.0", EDITED_AFTER_LANDING))["state"] == "drifted"
    assert fix_on(release("5.0", PARTLY_BACK))["state"] == "drifted"
    assert fix_on(back)["state"] == "needed"
    run("rebase", "toy", "--onto", back)
    assert fix_on(release("7.0", EDITED_AFTER_LANDING))["state"] == "drifted"
    assert fix_on(later)["state"] == "landed"


def test_nothing_is_learned_from_a_folder_that_lost_its_receipt(run, publish, release, patch_set):
    publish(v2=BASE, v3=MINE)
    run("apply", patched := release("2.0", BASE))
    shutil.rmtree(patched / ".sm12x")
    assert "may have been patched" in said(run("rebase", "toy", "--onto", patched))
    run("rebase", "toy", "--onto", commit(patched, {}, "Patched"))
    assert not (patch_set / LANDINGS).exists()
    assert run("drop", "--landed", "--json").json["dropped"] == []
    run("rebase", "toy", "--onto", release("3.0", MINE))
    assert 'release = "3.0"' in (patch_set / LANDINGS).read_text()


def test_track_remembers_along_its_row_and_records(run, publish, release, patch_set, fix_on):
    edited = EDITED_AFTER_LANDING
    publish(v1=BASE, v2=CLASHING, v3=MINE, v4=edited, v5=PARTLY_BACK, v6=BASE, v7=edited)
    expected = ["needed", "drifted", "landed", "landed", "drifted", "needed", "drifted"]
    before = snapshot(patch_set)
    assert list(run("track", "toy", "--json").json["fixes"][0]["states"].values()) == expected
    assert "landed in 3.0; remembered from 4.0 on" in run("track", "toy").out
    assert snapshot(patch_set) == before
    assert run("track", "toy", "--record", "--json").json["recorded"] == [LANDINGS]
    assert [fix_on(f"toy=={number}.0")["state"] for number in range(1, 8)] == expected
    assert run("track", "toy", "--record", "--json").json["recorded"] == []


def test_track_learns_nothing_from_a_forks_tags(run, release, patch_set):
    run("apply", fork := commit(release("1.0", BASE), {}, tag="v1.0"), "--commit")
    commit(fork, {}, tag="v2.0")
    assert run("track", "toy", "--git", fork, "--record", "--json").json["recorded"] == []


@pytest.mark.parametrize("through_work_folder", [False, True])
def test_the_user_declares_a_landing(run, release, fix_on, tmp_path, through_work_folder):
    onto, work = release("2.0", CLASHING), tmp_path / "work"
    if through_work_folder:
        run("resolve", "mine", "--onto", onto, "-o", work)
        run("resolve", "--landed", work)
    else:
        run("resolve", "mine", "--onto", onto, "--landed")
    assert not work.exists()
    assert "declared landed in 2.0" in fix_on(onto)["reason"]
    # The old code of one hunk never left, so only that of another can come back.
    assert fix_on(release("3.0", CLASHING))["state"] == "landed"
    assert fix_on(release("4.0", CLASHING.replace("128", "64")))["state"] == "drifted"
    assert fix_on(release("5.0", BASE))["state"] == "needed"


def test_a_recipe_cannot_be_declared_landed(run, tmp_path):
    sets, onto = (
        [write(tmp_path / "s", toy.RECIPES)],
        write(tmp_path / "t", toy.FILES | toy.DRIFTED),
    )
    assert "is a recipe" in said(
        run("resolve", "gemm", "--onto", onto, "--landed", sets=sets, code=2)
    )


def test_a_damaged_record_is_named(run, patch_set, release):
    write(patch_set, {LANDINGS: 'format = 1\n[[landing]]\nrelease = "x"\nby = "user"\ndiff = ""\n'})
    assert "landed.toml is damaged" in said(run("status", release("2.0", CLASHING), code=2))


def test_the_answer_is_short_and_its_command_runs(sm12x, run, release, tmp_path):
    onto = release("2.0", CLASHING)
    *above, line, count = run("rebase", "toy", "--onto", onto, code=1).out.splitlines()
    assert count == "0 carried, 0 landed, 1 to resolve. Nothing was changed."
    assert [text.split()[0] for text in above if "tile.py" in text] == [
        "toy/tile.py:2:",
        "toy/tile.py:12:",
    ]
    assert "size = 128" in run("rebase", "toy", "--onto", onto, "--verbose", code=1).out
    assert line.startswith("to resolve    mine  sm12x resolve mine --onto")
    assert sm12x(*shlex.split(line)[4:], cwd=tmp_path).code == 0
    table = run("rebase", "toy", "--onto", onto, "--format", "markdown", code=1).out
    assert "\n| mine | to resolve | sm12x resolve mine" in table
    assert "\n- toy/tile.py:12: " in table


def test_drop_mends_what_names_the_fix(run, tmp_path):
    chain = {
        "recipes/toy/last.toml": toy.recipe(
            "last",
            ("attention", "attend", "flash", ""),
            keys='default = false\nrequires = ["flash"]  # Kept.\nconflicts = ["top-k"]\n',
        ),
        "recipes/toy/flash.probe.py": "",
        "patches/toy/flash/1.0.patch": "",
    }
    sets = [write(tmp_path / "s", toy.RECIPES | chain)]
    before = snapshot(sets[0])
    assert "would drop flash" in run("drop", "flash", "--dry-run", sets=sets).out
    assert "Did you mean" in said(run("drop", "top-k", "flush", sets=sets, code=2))
    assert snapshot(sets[0]) == before
    assert run("drop", "flash", "top-k", "--json", sets=sets).json["mended"] == ["last"]
    assert [path for path in snapshot(sets[0]) if "flash" in path or "top-k" in path] == []
    assert 'requires = ["gemm"]  # Kept.\n' in (sets[0] / "recipes/toy/last.toml").read_text()
    assert PatchSet(sets).find("last")[1].conflicts == ()


def test_drop_keeps_the_users_notes(run, tmp_path):
    folder = write(tmp_path / "s", toy.RECIPES | {"patches/toy/flash/NOTES.md": "Mine."})
    assert "NOTES.md stays" in said(run("drop", "flash", sets=[folder]))
    assert [path for path in snapshot(folder) if "flash" in path] == ["patches/toy/flash/NOTES.md"]


def test_drop_landed_takes_what_the_pin_has_from_the_last_set(run, publish, patch_set, tmp_path):
    publish(v1=BASE, v2=MINE)
    layered, before = [patch_set, write(tmp_path / "last", {"sm12x.toml": ""})], snapshot(patch_set)
    run("rebase", "toy", "--onto", "2.0", sets=layered)
    assert (layered[1] / LANDINGS).exists()
    assert "earlier sets stay" in said(run("drop", "--landed", sets=layered))
    assert "--skip mine" in said(run("drop", "mine", sets=layered, code=2))
    assert snapshot(patch_set) == before
    run("track", "toy", "--record")
    assert run("drop", "--landed", "--json").json["dropped"] == []
    run("rebase", "toy", "--onto", "2.0")
    assert run("drop", "--landed", "--json").json["dropped"] == ["mine"]
    assert list(snapshot(patch_set)) == ["recipes/toy/engine.toml"]
