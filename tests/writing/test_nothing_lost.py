"""Receipts after an upgrade, the user's own lines and files, modes, and what is left out."""

import os

import pytest

from sm12x_patcher.diffs.make import make_diff
from tests.support.folders import edit, snapshot, sources, write
from tests.support.git import commit, git
from tests.support.reports import said, states
from tests.support.toy import FILES, GEMM, installed, release

HALVED = GEMM.replace(b"TILE = 128", b"TILE = 64")


@pytest.fixture
def import_diff(run, tmp_path):
    def add(name, changes, base=FILES, **more):
        (diff := tmp_path / f"{name}.patch").write_text(make_diff(changes, **more))
        run("import", diff, "--id", name, "--base", write(tmp_path / f"base-{name}", base))

    return add


@pytest.mark.parametrize("kind", ["install", "sources", "checkout"])
def test_after_an_upgrade_upstreams_own_fix_stays(run, import_diff, tmp_path, kind):
    import_diff("halve", {"toy/gemm.py": (GEMM, HALVED)})
    root, newer = tmp_path / "site-packages", release("1.1", {"toy/gemm.py": HALVED})
    if kind == "checkout":
        commit(root, FILES, tag="v1.0")
    write(root, installed() if kind == "install" else FILES)
    run("apply", root, "--fix", "halve")
    if kind == "install":
        (root / "toy-1.0.dist-info").rename(root / "toy-1.1.dist-info")
        write(root, {"toy-1.1.dist-info/METADATA": "Name: toy\nVersion: 1.1\n"})
    elif kind == "checkout":
        commit(root, newer, tag="v1.1")
    else:
        write(root, newer)
    assert states(run("status", root, "--fix", "halve", "--json")) == {"halve": "landed"}
    run("revert", root)
    assert (root / "toy/gemm.py").read_bytes() == HALVED


def test_an_edit_that_git_carried_to_a_new_release_is_still_ours(run, import_diff, tmp_path):
    import_diff("halve", {"toy/gemm.py": (GEMM, HALVED)})
    root = commit(tmp_path / "fork", FILES, tag="v1.0")
    run("apply", root, "--fix", "halve")
    git(root, "stash")
    commit(root, release("1.1"), tag="v1.1")
    git(root, "stash", "pop")
    assert states(run("status", root, "--fix", "halve", "--json")) == {"halve": "applied"}


@pytest.mark.parametrize(
    ("mine", "code"),
    [("        c = 3\n", 1), ("    else:\n        c = 3\n", 1), ("    c = 3\n", 0)],
)
def test_revert_never_moves_a_line_of_the_users(run, import_diff, tmp_path, mine, code):
    head, added, tail = (
        "def f(x):\n    if x:\n        a = 1\n",
        "    if x > 9:\n        b = 2\n",
        "    return x\n",
    )
    base = FILES | {"toy/f.py": (head + tail).encode()}
    import_diff("big", {"toy/f.py": (base["toy/f.py"], (head + added + tail).encode())}, base)
    tree = write(tmp_path / "tree", base)
    run("apply", tree, "--fix", "big")
    write(tree, {"toy/f.py": head + added + mine + tail})
    result = run("revert", tree, "--keep-edits", code=code)
    assert (tree / "toy/f.py").read_text() == head + (added if code else "") + mine + tail
    assert ("is yours" in said(result)) == bool(code)


def test_modes_survive_apply_commit_export_and_revert(run, import_diff, tmp_path):
    scripts = {"toy/old.sh": b"old\n", "toy/gone.sh": b"gone\n"}
    changes = {
        "toy/new.sh": (None, b"new\n"),
        "toy/old.sh": (b"old\n", b"newer\n"),
        "toy/gone.sh": (b"gone\n", None),
    }
    modes = {"toy/new.sh": (False, True), "toy/old.sh": (False, True)}
    import_diff("scripts", changes, FILES | scripts, modes=modes)
    root = write(tmp_path / "fork", FILES | scripts)
    (root / "toy/gone.sh").chmod(0o755)
    commit(root, {})

    def programs():
        return sorted(path.name for path in root.glob("toy/*.sh") if os.access(path, os.X_OK))

    run("export", root, "--fix", "scripts", "-o", tmp_path / "series")
    assert "new file mode 100755" in (tmp_path / "series/0001-scripts.patch").read_text()
    run("apply", root, "--fix", "scripts", "--commit")
    assert (programs(), git(root, "status", "--porcelain")) == (["new.sh", "old.sh"], "")
    run("revert", root)
    assert (programs(), sources(root)) == (["gone.sh"], FILES | scripts)


@pytest.mark.parametrize("flags", [(), ("--commit",)])
def test_a_fix_that_changes_only_a_mode_is_applied_and_reverted(run, checkout, tmp_path, flags):
    diff = tmp_path / "runnable.patch"
    diff.write_text("diff --git a/toy/gpu.py b/toy/gpu.py\nold mode 100644\nnew mode 100755\n")
    run("import", diff, "--base", checkout)
    run("apply", checkout, "--fix", "runnable", *flags)
    assert os.access(checkout / "toy/gpu.py", os.X_OK)
    assert bool(git(checkout, "status", "--porcelain", "toy")) != bool(flags)
    assert states(run("status", checkout, "--json"))["runnable"] == "applied"
    run("revert", checkout)
    assert not os.access(checkout / "toy/gpu.py", os.X_OK)
    assert states(run("status", checkout, "--json"))["runnable"] == "needed"


@pytest.mark.parametrize("path", ["recipes/mine.toml", "patches/toy/mine.patch"])
def test_a_file_in_the_wrong_folder_of_a_set_is_named(run, tree, patch_set, path):
    write(patch_set, {path: ""})
    assert f"{path} is not read" in said(run("status", tree))


@pytest.mark.parametrize("edited", [False, True])
def test_export_replaces_only_what_it_wrote(run, tree, tmp_path, edited):
    folder = tmp_path / "series"
    if edited:
        run("export", tree, "-o", folder)
        edit(folder / "0001-gemm.patch", b"It fails.", b"My notes.")
    else:
        write(folder, {"0001-gemm.patch": "My notes.\n"})
    before = snapshot(folder)
    assert "0001-gemm.patch" in said(run("export", tree, "-o", folder, code=2))
    assert snapshot(folder) == before


@pytest.mark.parametrize(
    ("other_file", "cause"),
    [
        ("csrc/k.cu", "mine is not in"),
        ("requirements.txt", "requirements.txt cannot be"),
        ("tests/t.py", ""),
    ],
)
def test_a_users_fix_that_is_left_out_is_a_problem(run, import_diff, tmp_path, other_file, cause):
    changes = {"toy/gemm.py": (GEMM, HALVED), other_file: (b"a = 1\n", b"a = 2\n")}
    import_diff("mine", changes, FILES | {other_file: b"a = 1\n"})
    site = write(tmp_path / "site-packages", installed())
    for command in (["apply"], ["status", "--check"]):
        assert cause in said(run(*command, site, code=1 if cause else 0))
    run("status", site)
    run("status", site, "--check", "--skip", "mine")


def test_half_of_a_diff_for_two_packages_is_a_problem(run, patch_set, import_diff, tree):
    import_diff("mine", {"toy/gemm.py": (GEMM, HALVED)})
    edit(patch_set / "recipes/toy/mine.toml", b"title =", b'spans = ["other"]\ntitle =')
    assert "it also changes other" in said(run("apply", tree, code=1))


@pytest.mark.parametrize(("version", "is_left_out"), [("0.21.0", True), ("0.35.0", False)])
def test_a_bundled_compiled_fix_is_a_notice_until_strict(sm12x, tmp_path, version, is_left_out):
    files = {"vllm/__init__.py": "", f"vllm-{version}.dist-info/METADATA": f"Version: {version}\n"}
    others = [fix["id"] for fix in sm12x("list", "vllm", "--json").json["fixes"]]
    others.remove("cutlass-sm120-only-trap")
    command = ["apply", write(tmp_path, files), *(f"--skip={name}" for name in others)]
    plain = sm12x(*command)
    assert (plain.code, "--build" in said(plain)) == (0, is_left_out)
    assert sm12x(*command, "--strict").code == (1 if is_left_out else 0)
