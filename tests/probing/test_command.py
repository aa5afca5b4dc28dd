"""`sm12x probe` on the toy engine, in an interpreter that has no packages."""

import getpass
import socket
import venv

import pytest

from tests.support import toy
from tests.support.archives import zip_bytes
from tests.support.folders import edit, snapshot, write


def results(found):
    return found["result"], found["before"], found["after"]


def test_the_bug_is_reproduced_until_the_fix_is_applied(bench):
    outcome = bench.run("--json")
    [target] = outcome.json["targets"]
    assert outcome.code == 1
    assert (target["engine"], target["version"], target["device"]) == ("toy", "1.0", "simulated")
    assert {found["id"]: (*results(found), found["detail"]) for found in target["probes"]} == {
        "gemm": ("reproduced", None, None, "It chooses plain_gemm."),
        "softmax": ("not-run", None, None, "This fix has no probe."),
        "top-k": ("not-run", None, None, "This fix has no probe."),
    }
    bench.apply()
    outcome = bench.run()
    assert outcome.code == 0
    assert "passed      gemm     applied\n    It chooses packed_gemm." in outcome.out


@pytest.mark.parametrize(("applied", "as_it_is"), [(False, "reproduced"), (True, "passed")])
def test_compare_runs_both_sides_and_leaves_the_target_alone(bench, applied, as_it_is):
    if applied:
        bench.apply()
    before = snapshot(bench.tree), snapshot(bench.set)
    code, found = bench.gemm("--compare", env={"PYTHONDONTWRITEBYTECODE": None})
    assert (code, results(found)) == (0, (as_it_is, "reproduced", "passed"))
    assert (snapshot(bench.tree), snapshot(bench.set)) == before


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (toy.LANDED, (0, "landed", ("passed", "not-run", "passed"))),
        (toy.DRIFTED, (1, "drifted", ("reproduced", "reproduced", "not-run"))),
    ],
)
def test_compare_where_there_is_only_one_side(bench, changes, expected):
    write(bench.tree, changes)
    code, found = bench.gemm("--compare")
    assert (code, found["state"], results(found)) == expected


def test_a_result_that_contradicts_the_state_does_not_change_it(bench):
    bench.apply()
    edit(bench.tree / "toy/gpu.py", b"121", b"90")
    code, found = bench.gemm("--compare")
    assert (code, found["state"], found["after"]) == (1, "applied", "reproduced")


def test_a_fix_that_trades_the_bug_for_another_error_is_no_cure(bench):
    write(bench.tree, {"toy/kernels.py": "def plain_gemm(a, b):\n    return 'plain_gemm'\n"})
    code, found = bench.gemm("--compare")
    assert (code, found["before"], found["after"]) == (1, "reproduced", "not-run")


def test_compare_has_a_required_fix_on_both_sides(bench):
    bench.body("return load('toy.gemm').gemm(1, 2) + load('toy.attention').attend(1)", "flash")
    *_, found = bench.run("--fix", "flash", "--compare", "--json").json["targets"][0]["probes"]
    assert found["detail"] == "Before: packed_gemmplain_attention\nAfter: packed_gemmflash"


@pytest.mark.parametrize(
    ("line", "detail"),
    [
        ("raise ValueError('other')", "another reason: ValueError: other"),
        ("with reproduces('KeyError'): 1 / 0", "ZeroDivisionError"),
        ("import torch", "It needs torch"),
        ("load('toy.moved.away')", "has no toy.moved.away"),
        ("return False", "returned False"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "It crashed: Killed"),
        ("os._exit(3)", "exit code 3"),
        ("raise SystemExit(0)", "SystemExit"),
        ("time.sleep(60)", "time limit of 2 s"),
        ("open(load('toy').__file__, 'w')", "may not write into the target"),
        ("os.mkdir(load('toy').__path__[0] + '/cache')", "may not write into the target"),
        ("(", "SyntaxError"),
    ],
)
def test_any_other_failure_is_not_run_and_spares_the_next_probe(bench, line, detail):
    bench.body(line)
    bench.body("return 'Fine.'", "softmax")
    before = snapshot(bench.tree)
    limit = 2 if "sleep" in line else 60
    outcome = bench.run("--json", "--timeout", limit, "--skip", "top-k")
    failed, following = outcome.json["targets"][0]["probes"]
    assert (outcome.code, failed["result"], following["result"]) == (0, "not-run", "passed")
    assert detail in failed["detail"]
    assert snapshot(bench.tree) == before


def test_a_probe_cannot_reach_the_network(bench):
    with socket.create_server(("127.0.0.1", 0)) as server:
        bench.body(f"socket.socket().connect({server.getsockname()})")
        assert "may not use the network" in bench.gemm()[1]["detail"]
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_caches_go_to_a_scratch_folder_that_is_removed(bench, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    bench.body("return open(os.path.expanduser('~/cache'), 'w').name")
    _, found = bench.gemm(env={"HOME": home})
    assert found["result"] == "passed"
    assert not (tmp_path / found["detail"]).exists()
    assert snapshot(home) == {}


def test_an_interpreter_that_dies_at_once_is_a_result(bench, tmp_path):
    bench.python = write(tmp_path, {"python": "#!/bin/sh\necho broken >&2\nexit 7\n"}) / "python"
    bench.python.chmod(0o755)
    outcome = bench.run("--fix", "gemm")
    assert "The interpreter ended with code 7. broken" in outcome.out
    assert "No probe of toy ran" in outcome.err


@pytest.mark.parametrize(
    ("flags", "seen"),
    [
        ((), "On a simulated SM120: 120"),
        (("--gpu", "121"), "121"),
        (("--gpu", "sm120"), "120"),
    ],
)
def test_the_users_gpu_wins_over_the_probes(bench, flags, seen):
    bench.body("prefer_gpu(120); return str(gpu.sm)")
    assert bench.gemm(*flags)[1]["detail"] == seen


def test_a_gpu_that_does_not_need_the_fix_is_not_probed(bench):
    edit(bench.set / "recipes/toy/gemm.toml", b"format = 1", b'format = 1\ngpus = ["sm121"]')
    code, found = bench.gemm("--gpu", "120")
    assert (code, found["detail"]) == (0, "SM120 does not need this fix.")


FAKE_TORCH = """
from types import SimpleNamespace as Namespace
__version__ = "0"
version, Tensor = Namespace(cuda={cuda!r}), Namespace()
cuda = Namespace(
    is_available=lambda: True,
    get_device_capability=lambda: {capability},
    get_device_name=lambda: "Card",
)
"""


@pytest.mark.parametrize(
    ("capability", "cuda", "flags", "expected"),
    [
        ((12, 0), "13.0", (), ("Card", "sm120", "reproduced", "cuda")),
        ((12, 0), "13.0", ("--gpu", "121"), ("simulated", "sm121", "reproduced", "cpu")),
        ((12, 1), "13.0", ("--device", "simulated"), ("simulated", "sm121", "reproduced", "cpu")),
        ((12, 0), None, (), ("simulated", "sm121", "reproduced", "cpu")),
        ((9, 0), "13.0", (), ("simulated", "sm121", "reproduced", "cpu")),
        ((9, 0), "13.0", ("--device", "real"), ("Card", "sm90", "not-run", "cuda")),
    ],
)
def test_which_gpu_is_used(bench, tmp_path, capability, cuda, flags, expected):
    torch = FAKE_TORCH.format(capability=capability, cuda=cuda)
    env = {"PYTHONPATH": write(tmp_path / "fake", {"torch.py": torch})}
    any_gpu = "from sm12x_probe import gpu\nANY_GPU = True\ndef probe(): return gpu.device"
    bench.script(any_gpu, "softmax")
    [target] = bench.run("--json", *flags, env=env).json["targets"]
    gemm, softmax, _ = target["probes"]
    assert (target["device"], target["gpu"], gemm["result"], softmax["detail"]) == expected


def test_an_installed_engine_runs_in_its_own_interpreter(bench, sm12x, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    write(next(tmp_path.glob("env/lib/*/site-packages")), toy.installed())
    bench.body("import sys; return sys.prefix")
    for flags in ([tmp_path / "env"], ["--python", tmp_path / "env/bin/python"]):
        outcome = sm12x("probe", *flags, "--set", bench.set, "--json", cwd=bench.set)
        assert outcome.json["targets"][0]["probes"][0]["detail"] == str(tmp_path / "env")


def test_the_target_is_probed_and_not_another_copy_on_the_path(bench, tmp_path):
    other = write(tmp_path / "other", toy.FILES | toy.LANDED)
    assert bench.gemm(env={"PYTHONPATH": other})[1]["result"] == "reproduced"


def test_a_wheel_with_windows_line_ends(bench, tmp_path):
    files = toy.installed() | {"toy/gemm.py": b"\xef\xbb\xbf" + toy.GEMM.replace(b"\n", b"\r\n")}
    wheel = tmp_path / "toy-1.0-py3-none-any.whl"
    wheel.write_bytes(zip_bytes(files))
    _, found = bench.gemm("--compare", target=wheel)
    assert results(found) == ("reproduced", "reproduced", "passed")


def test_markdown_has_the_facts_and_nothing_private(bench, sm12x, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    monkeypatch.setattr(socket, "gethostname", lambda: "rig7.example.invalid")
    bench.body("return f'ada@rig7 | `adapter` in {load(\"toy\").__file__}'", "softmax")
    bench.body("raise ValueError('secret')", "top-k")
    text = bench.run("--compare", "--format", "markdown").out
    digest = sm12x("status", bench.tree, "--set", bench.set, "--json").json["targets"][0]["digest"]
    for fact in ("toy 1.0", "simulated SM121", "Driver: none", "python 3.", digest):
        assert fact in text
    assert "| gemm | needed | reproduced | passed |" in text
    assert r"<user>@<host> \| 'adapter' in <path>" in text
    assert [word for word in ("/", "rig7", "ada@", "secret") if word in text] == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--gpu", "90"), "Unknown GPU '90'"),
        (("--timeout", "0"), "--timeout must be"),
        (("--timeout", "nan"), "--timeout must be"),
        (("--fix", "gem"), "Did you mean 'gemm'"),
        (("--python", "no-such-python"), "no no-such-python to run"),
        (("--json", "--format", "markdown"), "contradict"),
        (("--device", "real"), "finds no NVIDIA GPU"),
    ],
)
def test_bad_usage(bench, flags, message):
    outcome = bench.run(*flags)
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err


def test_wrong_numbers_from_a_launch_do_not_pass(bench, torch_python):
    bench.python = torch_python
    launch = "import torch; gpu.real, gpu.kernels = True, [1024]; ones = torch.ones(4)"
    for fix, factor in {"gemm": "1.001", "softmax": "1.1", "top-k": "torch.nan"}.items():
        bench.body(f"{launch}; return kernel_result(ones * {factor}, lambda: ones)", fix)
    probes = bench.run("--json", "--device", "simulated").json["targets"][0]["probes"]
    assert [(found["result"], found["detail"].split()[-1]) for found in probes] == [
        ("passed", "1.0e-03."),
        ("not-run", "1.0e-01."),
        ("not-run", "nan."),
    ]
