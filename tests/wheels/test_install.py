"""Real installers take the patched real wheels, and leave nothing behind."""

import csv
import random
import subprocess
import sys
import venv
import zipfile
from contextlib import contextmanager

import pytest

from tests.support.archives import record_hash
from tests.support.folders import contents
from tests.support.reports import states_in
from tests.support.toy_wheels import make_wheel

INSTALLERS = {
    "pip": ("pip --python {} install --no-compile", "pip --python {} uninstall -y"),
    "uv": ("uv pip install --no-cache --python {}", "uv pip uninstall --no-cache --python {}"),
}


@contextmanager
def installed(installer, wheel, name, folder):
    venv.create(folder, symlinks=True)
    before = set(folder.rglob("*"))
    install, uninstall = (
        [sys.executable, "-m", *(word.format(folder / "bin/python") for word in line.split())]
        for line in INSTALLERS[installer]
    )
    subprocess.run([*install, "--no-index", "--no-deps", wheel], check=True)
    yield folder
    subprocess.run([*uninstall, name], check=True)
    # uv locks an environment with this file, whatever it installs.
    assert set(folder.rglob("*")) - {folder / ".lock"} == before


@pytest.mark.parametrize("installer", INSTALLERS)
def test_a_wheel_with_a_data_folder(installer, wheel, tmp_path):
    source = make_wheel(tmp_path, "1.0+cu130", extra={"toy-1.0+cu130.data/scripts/run": b"#!sh\n"})
    patched = wheel(source, "--json").json["wheel"]
    with installed(installer, patched, "toy", tmp_path / "env") as env:
        assert (env / "bin/run").exists()


@pytest.mark.parametrize("installer", INSTALLERS)
def test_a_wheel_with_zip64_offsets(installer, wheel, tmp_path, monkeypatch):
    """With a lowered limit, a small wheel is written as one over 2 GiB is."""
    files = {f"toy/filler{n}.bin": random.Random(n).randbytes(3000) for n in range(9)}
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 20_000)
        source = make_wheel(tmp_path, extra=files | {"toy/blob.bin": None})
        patched = wheel(source, "--json").json["wheel"]
    assert any(member.extra for member in zipfile.ZipFile(patched).infolist())
    with installed(installer, patched, "toy", tmp_path / "env") as env:
        assert any(env.glob("lib/*/site-packages/toy/new.py"))


@pytest.mark.parametrize("installer", INSTALLERS)
def test_record_is_true_after_apply_and_as_before_after_revert(installer, sm12x, toy_set, tmp_path):
    with installed(installer, make_wheel(tmp_path), "toy", tmp_path / "env") as env:
        [site] = env.glob("lib/*/site-packages")
        before = contents(site)
        own = ("--python", env / "bin/python", "--set", toy_set, "--skip", "kernel")
        assert sm12x("apply", *own).code == sm12x("revert", *own).code == 0
        assert contents(site) == before
        assert sm12x("apply", *own).code == 0
        rows = list(csv.reader((site / "toy-1.0.dist-info/RECORD").read_text().splitlines()))
        assert {row[0] for row in rows} == set(contents(site))
        assert all(row[1] in ("", record_hash((site / row[0]).read_bytes())) for row in rows)


@pytest.mark.parametrize(
    ("release", "installer"),
    [
        ("sglang==0.5.9", "uv"),
        *(
            pytest.param(release, installer, marks=pytest.mark.exhaustive)
            for release in ("sglang==0.5.20", "sglang==1.0.1", "vllm==0.25.0", "vllm==0.35.0")
            for installer in INSTALLERS
        ),
    ],
)
def test_real_wheels(release, installer, sm12x, tmp_path):
    report = sm12x("wheel", release, "-o", tmp_path, "--json").json
    changed = {fix["id"] for fix in report["targets"][0]["fixes"] if fix["changed"]}
    assert changed
    with installed(installer, report["wheel"], release.split("==")[0], tmp_path / "env") as env:
        status = sm12x("status", env, "--check", "--json")
        (found,) = status.json["targets"]
        assert (status.code, found["version"]) == (0, report["version"])
        assert {name for name, state in states_in(found).items() if state == "applied"} == changed
