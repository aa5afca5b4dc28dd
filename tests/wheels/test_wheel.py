import hashlib
import json
import os
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from tests.support.archives import read_sound
from tests.support.folders import write
from tests.support.reports import states_in
from tests.support.toy_wheels import make_wheel

DRIFTED = {"toy/gate.py": b"def wide(sm):\n    return lookup(sm)\n"}


def receipt_of(path):
    return json.loads(read_sound(Path(path))["INFO/sm12x.json"])


def test_patches_a_local_wheel(wheel, sm12x, toy_set, tmp_path):
    source = make_wheel(tmp_path)
    original = source.read_bytes()
    result = wheel(source)
    (patched,) = (tmp_path / "dist").iterdir()
    # The user's own compiled fix is left out, which is a problem.
    assert result.code == 1
    assert f"pip install --no-deps {patched}" in result.out
    assert "kernel" in result.err
    files = read_sound(patched)
    assert b"in (120, 121)" in files["toy/gate.py"]
    assert ("toy/old.py" in files, "toy/new.py" in files) == (False, True)
    receipt = receipt_of(patched)
    assert receipt["input"] == {"name": source.name, "sha256": hashlib.sha256(original).hexdigest()}
    expected = {"widen": "applied", "rename": "applied", "kernel": "needs-source"}
    assert states_in(receipt) == expected
    assert (
        states_in(sm12x("status", patched, "--set", toy_set, "--json").json["targets"][0])
        == expected
    )
    assert source.read_bytes() == original
    again = wheel(source, "--json", out="again").json
    assert Path(again["wheel"]).read_bytes() == patched.read_bytes()
    assert again["left_out"] == ["kernel"]


def test_patching_in_two_steps(wheel, tmp_path):
    source = make_wheel(tmp_path)
    half = wheel(source, "--fix", "widen", "--json").json
    whole = wheel(half["wheel"], "--json").json
    assert half["version"] != whole["version"] == wheel(source, "--json", out="x").json["version"]
    fixes = receipt_of(whole["wheel"])["fixes"]
    assert [fix["id"] for fix in fixes if fix["diff"]] == ["widen", "rename"]


def test_a_patched_wheel_stays_as_it_is(wheel, tmp_path):
    patched = Path(wheel(make_wheel(tmp_path), "--json").json["wheel"])
    inode, data = patched.stat().st_ino, patched.read_bytes()
    assert wheel(patched, "--json").json["wheel"] == str(patched)
    assert patched.stat().st_ino == inode
    assert Path(wheel(patched, "--json", out="copy").json["wheel"]).read_bytes() == data


def test_a_drifted_fix_stops_it_unless_told_to_keep_going(wheel, tmp_path):
    source = make_wheel(tmp_path, extra=DRIFTED)
    stopped = wheel(source)
    assert (stopped.code, "--keep-going" in stopped.err) == (1, True)
    assert not (tmp_path / "dist").exists()
    result = wheel(source, "--keep-going", "--json")
    assert result.code == 1
    found = states_in(receipt_of(result.json["wheel"]))
    assert (found["widen"], found["rename"]) == ("drifted", "applied")
    assert wheel(source, "--skip", "widen", "--skip", "kernel").code == 0


def test_dry_run_writes_nothing(wheel, tmp_path):
    source = make_wheel(tmp_path)
    planned = wheel(source, "--dry-run", "--json").json
    assert not (tmp_path / "dist").exists()
    assert planned["version"] == wheel(source, "--json").json["version"]


@pytest.mark.parametrize(
    ("args", "why"),
    [
        (["--fix", "kernel"], "--build"),
        (["--with", "kernel", "--keep-going"], "--build"),
        (["--fix", "wident"], "Did you mean 'widen'"),
        (["--platform", "x86_64"], "does not fit"),
        (["--jobs", "2"], "--build"),
        (["--build"], "no sources"),
    ],
)
def test_refusals(wheel, tmp_path, args, why):
    result = wheel(make_wheel(tmp_path, tags="cp38-abi3-linux_aarch64"), *args)
    assert (result.code, why in result.err) == (2, True), result.err
    assert not (tmp_path / "dist").exists()


def test_bad_targets(wheel, sources, tmp_path):
    assert "--build" in wheel(sources).err
    assert "original name" in wheel(make_wheel(tmp_path).rename(tmp_path / "toy.whl")).err
    (tmp_path / "dist").touch()
    assert "-o" in wheel(make_wheel(tmp_path)).err


@pytest.fixture
def index(tmp_path):
    """Serves the given files as the toy's page of a package index, and returns its address."""
    root = tmp_path / "index"

    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), partial(Quiet, directory=root))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def offer(files, yanked=()):
        links = "".join(
            f'<a href="{f.name}" {"data-yanked" * (f in yanked)}>{f.name}</a>' for f in files
        )
        page = {f.name: f.read_bytes() for f in files} | {"index.html": links.encode()}
        write(root / "toy", page)
        return f"http://127.0.0.1:{server.server_port}"

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SM12X_CACHE", os.fspath(tmp_path / "cache"))
        yield offer
    server.shutdown()
    server.server_close()


def test_from_an_index(wheel, index, tmp_path):
    arm, intel = (f"cp312-cp312-manylinux_2_28_{arch}" for arch in ("aarch64", "x86_64"))
    offered = [("1.0+cu130", arm), ("1.0", intel), ("1.1", arm), ("2.0rc1", arm)]
    files = [make_wheel(tmp_path, version, tags) for version, tags in offered]
    spark = ["--index-url", index(files, yanked=[files[2]]), "--platform", "aarch64", "--python"]
    newest = wheel("toy", *spark, "3.12", "--json").json
    assert receipt_of(newest["wheel"])["input"]["name"] == files[0].name
    assert newest["version"].startswith("1.0+cu130.sm12x.")
    assert "yanked" in wheel("toy==1.1", *spark, "3.12").err
    assert "The newest are 1.0." in wheel("toy==3", *spark, "3.12").err
    assert files[1].name in wheel("toy==1.0", *spark, "3.13").err


def test_an_index_with_only_a_stub(wheel, index, toy_set, tmp_path):
    engine = toy_set / "recipes/toy/engine.toml"
    engine.write_text("on_index = false\n" + engine.read_text())
    (stub := tmp_path / "toy-1.0.tar.gz").touch()
    result = wheel("toy==1.0", "--index-url", index([stub]))
    assert (result.code, "stub" in result.err, "--index-url" in result.err) == (2, True, True)
    with_wheel = index([stub, make_wheel(tmp_path)])
    assert wheel("toy==1.0", "--index-url", with_wheel, "--skip", "kernel").code == 0
