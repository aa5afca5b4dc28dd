"""Every kind of target gives the same tree, and a wrong one gives a clear error."""

import json
import os
import subprocess
import sys

import pytest
from msgspec.structs import replace

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.system.git import Repository
from sm12x_patcher.trees.opening import open_pin, open_target, open_targets
from sm12x_patcher.trees.revisions import open_revision
from tests import releases
from tests.support import toy_releases as toy
from tests.support.archives import tar_bytes
from tests.support.folders import write
from tests.support.git import commit, git, head

SITE = "env/lib/python3.12/site-packages"
GATE = toy.GATES["needed"].encode()


@pytest.fixture
def opened(toy_set, tmp_path, server, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    return lambda spec=None, **more: open_target(spec, PatchSet(toy_set), **more)


@pytest.fixture
def places(tmp_path, server):
    write(tmp_path / SITE, toy.installed() | {"other/__init__.py": ""})
    write(tmp_path / "sdist", toy.sources() | {"PKG-INFO": "Version: 1.0\n"})
    nested = toy.sources(prefix="python/") | {"python/toy/version.py": '__version__ = "1.0"\n'}
    write(tmp_path / "nested", nested)
    server.publish("1.0")
    write(tmp_path, server.files)


@pytest.mark.parametrize(
    ("spec", "root", "gate", "has_sources"),
    [
        ("env", SITE, "toy/gate.py", False),
        (SITE, SITE, "toy/gate.py", False),
        (f"{SITE}/toy/", SITE, "toy/gate.py", False),
        ("sdist", "sdist", "toy/gate.py", True),
        ("sdist/toy", "sdist", "toy/gate.py", True),
        ("nested", "nested", "python/toy/gate.py", True),
        ("nested/python", "nested", "python/toy/gate.py", True),
        ("nested/python/toy", "nested", "python/toy/gate.py", True),
        ("toy-1.0-py3-none-any.whl", None, "toy/gate.py", False),
        ("toy-1.0.tar.gz", None, "toy/gate.py", True),
        ("toy==1.0", None, "toy/gate.py", True),
        ("Toy == 1.0.0", None, "toy/gate.py", True),
        ("toy", None, "toy/gate.py", True),
    ],
)
def test_every_kind_has_the_same_paths(opened, places, tmp_path, spec, root, gate, has_sources):
    target = opened(spec)
    assert target.tree.read("toy/gate.py") == GATE
    assert target.tree.search(["fast_kernel"], "toy", (".py",)) == ["toy/gate.py"]
    assert (target.version, target.has_sources) == ("1.0", has_sources)
    assert ("csrc/kernel.cu" in target.tree.paths()) == has_sources
    assert target.root == (root and tmp_path / root)
    assert target.real_path("toy/gate.py") == gate


def test_an_installed_package_does_not_see_its_neighbours(opened, places):
    tree = opened("env").tree
    assert tree.paths() == ["toy/__init__.py", "toy/gate.py"]
    assert tree.read("other/__init__.py") is None
    assert tree.search([""], "other", (".py",)) == []


def test_the_default_is_this_folder_then_the_environment(opened, places, tmp_path, monkeypatch):
    with pytest.raises(Sm12xError, match="no toy in this folder or in the environment"):
        opened()
    monkeypatch.syspath_prepend(tmp_path / "sdist")
    assert opened().root == tmp_path / "sdist"
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "env"))
    assert opened().root == tmp_path / SITE
    monkeypatch.chdir("nested")
    assert opened().root == tmp_path / "nested"


def test_a_path_wins_over_a_name(opened, places, tmp_path, server):
    write(tmp_path / "toy", toy.sources("landed"))
    assert opened("toy").root == tmp_path / "toy"
    assert not server.requests


@pytest.mark.parametrize("version", ["0.9.dev12+g1a2b3c4.cu130", "1.0rc4", "1.0.post1", "dev"])
def test_any_version_is_kept(opened, tmp_path, version):
    text = f"\ufeff__version__: str = version = '{version}'\r\n"
    write(tmp_path / "tree", toy.sources() | {"toy/version.py": text})
    assert opened("tree").version == version


def test_a_clone_takes_its_version_from_its_own_tags(opened, tmp_path):
    commit(clone := tmp_path / "clone", toy.sources())
    assert opened(clone).version is None
    commit(clone, {}, tag="v1.2")
    assert opened(clone).version == "1.2"
    assert head(commit(clone, {})).startswith(opened(clone).version.removeprefix("1.2+1.g"))
    assert opened(write(clone / "inner", toy.sources())).version is None


def test_a_clone_and_its_revisions_know_which_fixes_were_committed(opened, tmp_path):
    before = head(commit(clone := tmp_path / "clone", toy.sources()))
    git(clone, "commit", "--allow-empty", "--message", "Fix\n\nSm12x-Fix: mine")
    target = opened(clone)
    assert target.recorded == {"mine"}
    assert open_revision(Repository(clone), "main", target.engine).recorded == {"mine"}
    assert open_revision(Repository(clone), before, target.engine).recorded == set()


@pytest.mark.parametrize("legacy", [False, True])
def test_an_editable_install_leads_to_its_checkout(opened, tmp_path, legacy):
    project = write(tmp_path / "my checkout", toy.sources(prefix="python/")) / "python"
    origin = json.dumps({"url": project.as_uri(), "dir_info": {"editable": True}})
    link = {"toy-1.0.dist-info/direct_url.json": origin}
    write(tmp_path / SITE, {"toy.egg-link": f"{project}\n."} if legacy else link)
    assert opened("env").root == project.parent
    project.rename(tmp_path / "moved")
    with pytest.raises(Sm12xError, match="no longer holds it"):
        opened("env")


def test_several_engines_in_one_environment(opened, places, tmp_path, toy_set):
    write(toy_set, toy.recipes("other"))
    assert [t.engine.name for t in open_targets("env", PatchSet(toy_set))] == ["other", "toy"]
    with pytest.raises(Sm12xError, match="several engines: other, toy"):
        opened("env")
    assert opened("env", engine="toy").version == "1.0"
    with pytest.raises(Sm12xError, match="Drop --engine"):
        opened("toy==1.0", engine="other")


def test_lib64_is_one_install_and_a_second_python_is_two(opened, places, tmp_path):
    (tmp_path / "env/lib64").symlink_to("lib")
    assert opened("env").root == tmp_path / SITE
    write(tmp_path / SITE.replace("3.12", "3.13"), toy.installed())
    with pytest.raises(Sm12xError, match="Name one of these folders"):
        opened("env")


def test_odd_entries_in_a_folder(opened, tmp_path):
    litter = {"toy/__pycache__/gate.py": GATE, "venv/pyvenv.cfg": "", "venv/gate.py": GATE}
    root = write(tmp_path / "tree", toy.sources() | litter)
    (root / "toy/loop").symlink_to(root)
    (root / "toy/.#gate.py").symlink_to("an editor's lock")
    (root / "toy/linked.py").symlink_to("gate.py")
    os.mkfifo(root / "toy/pipe.py")
    tree = opened(root).tree
    assert tree.search(["fast_kernel"], "", (".py",)) == ["toy/gate.py", "toy/linked.py"]
    assert tree.read("../set/recipes/toy/engine.toml") is None
    # Passing over it could turn a needed fix into an absent one.
    (root / "toy/gone.py").symlink_to("nowhere")
    with pytest.raises(Sm12xError, match="link to a file that is gone"):
        tree.search(["fast_kernel"], "toy", (".py",))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("", "There is no file or folder ''"),
        ("./nowhere", "There is no file or folder"),
        ("nowhere.whl", "There is no file or folder"),
        ("toy>=1.0", "NAME==VERSION"),
        ("https://me:s3cret@host.invalid/x.whl", "folder 'https://host.invalid/x.whl'"),
        ("tooy", "Did you mean 'toy'"),
        ("toy==new", "'new' is not a version"),
        ("toy==2.0", "no toy 2.0. The newest are 1.0"),
        ("set", "holds no toy package"),
        ("sdist/PKG-INFO", "not a folder, a wheel or an sdist"),
        ("stub.tar.gz", "download stub"),
    ],
)
def test_a_wrong_target_is_explained(opened, places, tmp_path, spec, message):
    write(tmp_path, {"stub.tar.gz": tar_bytes({"toy-1.0/PKG-INFO": "Name: toy\n"})})
    with pytest.raises(Sm12xError, match=message):
        opened(spec)


def test_folders_and_archives_need_no_git_and_no_network(places, tmp_path, toy_set):
    commit(tmp_path / "clone", toy.sources())
    script = """
import sys
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.trees.opening import open_target
for spec in "clone", "env", "toy-1.0.tar.gz", "toy-1.0-py3-none-any.whl":
    assert open_target(spec, PatchSet("set")).tree.paths()
assert not {"git", "requests", "rich", "filelock"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env={"PATH": ""}, check=True)


@pytest.mark.parametrize(
    ("engine", "version", "has_sources"), [("vllm", "0.25.0", True), ("sglang", "1.0.1", False)]
)
def test_a_real_release_reads_alike_packed_and_unpacked(engine, version, has_sources):
    specs = (f"{engine}=={version}", releases.unpacked(engine, version))
    packed, unpacked = (open_target(spec, PatchSet()) for spec in specs)
    for target in (packed, unpacked):
        assert (target.version, target.has_sources) == (version, has_sources)
    paths = packed.tree.paths(engine)
    assert len(paths) > 2000
    assert paths == unpacked.tree.paths(engine)
    assert all(packed.tree.read(path) == unpacked.tree.read(path) for path in paths[::20])


def test_a_pin_in_git_is_fetched_once(toy_set, cache, tmp_path):
    pin = head(commit(repo := tmp_path / "repo", toy.sources(prefix="python/")))
    commit(repo, toy.sources("landed", prefix="python/"))
    git(repo, "config", "uploadpack.allowFilter", "true")
    engine = replace(PatchSet(toy_set).engine("toy"), pin=pin, repository=repo.as_uri())
    assert open_pin(engine).tree.read("toy/gate.py") == GATE
    repo.rename(tmp_path / "gone")
    assert open_pin(engine).tree.read("toy/gate.py") == GATE
    with pytest.raises(Sm12xError, match="git failed"):
        open_pin(engine).tree.read("csrc/kernel.cu")
