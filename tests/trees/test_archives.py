"""Archives that are damaged, too large, or try to leave their target."""

import gzip
import os
import tarfile
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.trees import limits
from sm12x_patcher.trees.archives import open_archive, unpack
from sm12x_patcher.trees.folder import FolderTree
from tests.support import toy_releases as toy
from tests.support.archives import tar_bytes, zip_bytes
from tests.support.folders import contents, write

KINDS = {"a.whl": zip_bytes, "a.tar.gz": tar_bytes}


def saved(folder, name, data):
    return write(folder, {name: data}) / name


def link(target, kind=tarfile.SYMTYPE):
    return {"type": kind, "linkname": target}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["../out", "toy/../../out", "{tmp}/out", "..\\out", "C:/out"])
def test_a_member_cannot_leave(run, tmp_path, kind, name):
    files = toy.installed() | {name.format(tmp=tmp_path): "escaped"}
    result = run("checkout", saved(tmp_path, kind, KINDS[kind](files)), tmp_path / "fork")
    assert result.code == 2
    assert "leads outside" in result.err
    assert sorted(os.listdir(tmp_path)) == [kind, "set"]


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE])
@pytest.mark.parametrize("target", ["../../set", "{tmp}/set"])
def test_a_link_cannot_leave(tmp_path, kind, target):
    data = toy.sdist(extra={"door": link(target.format(tmp=tmp_path), kind), "door/out": "x"})
    with pytest.raises(Sm12xError, match="leads outside"):
        unpack(saved(tmp_path, "a.tar.gz", data), tmp_path / "out")
    assert os.listdir(tmp_path) == ["a.tar.gz"]


def test_only_plain_files_are_unpacked(tmp_path):
    extra = {
        "soft.py": link("toy/gate.py"),
        "hard.py": link("toy-1.0/toy/gate.py", tarfile.LNKTYPE),
        "up": link(".."),
        "up/through": "stays inside",
        "pipe": {"type": tarfile.FIFOTYPE},
        "run.sh": {"mode": 0o4755},
        ".git/config": "[core]",
        "toy/.GIT/hooks/post-checkout": "",
    }
    unpack(saved(tmp_path, "a.tar.gz", toy.sdist(extra=extra)), out := tmp_path / "out")
    files = contents(out)
    assert set(files) == {*toy.sources(), "PKG-INFO", "soft.py", "hard.py", "up/through", "run.sh"}
    assert files["soft.py"] == files["hard.py"] == files["toy/gate.py"]
    assert not any(path.is_symlink() for path in out.rglob("*"))
    assert (out / "run.sh").stat().st_mode & 0o4100 == 0o100


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("limit", "enough", "message"),
    [
        ("MAX_MEMBERS", 3, "2 files"),
        ("MAX_DEPTH", 4, "3 nested folders"),
        ("MAX_TOTAL_BYTES", 160, "GiB unpacked"),
        ("MAX_FILE_BYTES", 100, "GiB for one file"),
        ("MAX_PYTHON_BYTES", 50, "MiB for a Python file"),
    ],
)
def test_each_limit_is_exact(tmp_path, monkeypatch, kind, limit, enough, message):
    files = {"a/b/c/d": "x" * 10, "b.py": "x" * 50, "c.so": "x" * 100}
    path = saved(tmp_path, kind, KINDS[kind](files))
    monkeypatch.setattr(limits, limit, enough)
    assert open_archive(path).paths() == sorted(files)
    monkeypatch.setattr(limits, limit, enough - 1)
    with pytest.raises(Sm12xError, match=f"over the limit of .*{message}"):
        open_archive(path)


@pytest.mark.parametrize(
    ("kind", "message"), [(tarfile.REGTYPE, "limit of 16 GiB"), (tarfile.XHDTYPE, "too long")]
)
def test_a_huge_member_is_refused_by_its_header_alone(tmp_path, kind, message):
    header = tarfile.TarInfo("huge")
    header.type, header.size = kind, 1 << 40
    with pytest.raises(Sm12xError, match=message):
        open_archive(saved(tmp_path, "a.tar.gz", gzip.compress(header.tobuf(tarfile.GNU_FORMAT))))


def test_a_folder_has_the_limits_too(tmp_path, monkeypatch):
    tree = FolderTree(write(tmp_path, {"a.py": "", "b.py": ""}))
    os.truncate(tmp_path / "a.py", limits.MAX_PYTHON_BYTES + 1)
    with pytest.raises(Sm12xError, match="64 MiB for a Python file"):
        tree.search(["x"], "", (".py",))
    monkeypatch.setattr(limits, "MAX_MEMBERS", 1)
    with pytest.raises(Sm12xError, match="limit of 1 files"):
        tree.paths()


@pytest.mark.parametrize("kind", KINDS)
@given(place=st.integers(0, 10_000), flip=st.integers(0, 255))
def test_damage_gives_true_contents_or_a_clear_error(tmp_path_factory, kind, place, flip):
    files = toy.installed()
    data = bytearray(KINDS[kind](files))
    place %= len(data)
    data[place] ^= flip
    path = saved(tmp_path_factory.getbasetemp(), kind, data if flip else data[:place])
    with suppress(Sm12xError):
        tree = open_archive(path)
        assert all(tree.read(name) in (text.encode(), None) for name, text in files.items())
