import errno
import itertools
import os
import posix
import resource
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.workflows.wheel import wheel as make
from tests.support.folders import snapshot
from tests.support.toy_wheels import make_wheel

WRITES = {"write", "flush", "truncate", "sendfile", "fsync", "replace", "mkdir"}


@pytest.fixture
def job(toy_set, tmp_path):
    """A function that makes the wheel in `dist`, and what `dist` holds after a good run."""
    source = make_wheel(tmp_path)
    make(source, tmp_path / "good", patch_set=toy_set)
    return lambda: make(source, tmp_path / "dist", patch_set=toy_set), snapshot(tmp_path / "good")


def run_until(write_number, mishap, work):
    """Runs `work` in a child that meets `mishap` at its nth write. Returns the exit code."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    count = itertools.count(1)

    def watch(frame, event, function):
        if event == "c_call" and function.__name__ in WRITES:
            on_disk = getattr(function.__self__, "name", None) or function.__self__ is posix
            if on_disk and next(count) == write_number:
                mishap()

    code = 99
    try:
        sys.setprofile(watch)
        work()
        code = 0 if next(count) <= write_number else 1
    except Sm12xError as error:
        code = 2 if "No space left" in str(error) else 98
    finally:
        os._exit(code)


def kill():
    os.kill(os.getpid(), 9)


def fill_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("mishap", [kill, fill_disk])
def test_a_mishap_at_every_write(job, tmp_path, mishap):
    work, good = job
    dist = tmp_path / "dist"
    for number in itertools.count(1):
        shutil.rmtree(dist, ignore_errors=True)
        if not (code := run_until(number, mishap, work)):
            break
        if mishap is kill:
            assert (code, list(dist.glob("*.whl"))) == (-9, [])
        else:
            # shutil copies by other means where sendfile fails at once.
            assert (code, snapshot(dist)) in [(2, {}), (1, good)]
        work()
        assert snapshot(dist) == good
    assert number > 20


def test_runs_at_once(job, tmp_path):
    work, good = job
    with ThreadPoolExecutor(4) as pool:
        for report in [pool.submit(work) for _ in range(8)]:
            assert Path(report.result().wheel).name in good
    assert snapshot(tmp_path / "dist") == good


def test_a_real_limit_on_file_size(toy_set, tmp_path):
    source, dist = make_wheel(tmp_path), tmp_path / "dist"
    command = [
        sys.executable,
        "-Bm",
        "sm12x_patcher",
        "wheel",
        source,
        "--set",
        toy_set,
        "-o",
        dist,
    ]
    size = source.stat().st_size + 100
    result = subprocess.run(
        command,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
    )
    assert (result.returncode, snapshot(dist)) == (2, {})
    assert "Cannot write the wheel" in result.stderr
    assert "Traceback" not in result.stderr
