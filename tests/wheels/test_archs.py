import shutil
import subprocess

import pytest

from sm12x_patcher.wheels.device_code import Code, support
from tests.support.toy_wheels import KERNEL, make_wheel, needs_nvcc

BUILDS = {
    "exact.so": ("arch=compute_120a,code=sm_120a", ["sm_120a"], [], "native", "none"),
    "family.so.1": ("arch=compute_120f,code=sm_120f", ["sm_120f"], [], "native", "native"),
    "older.so": (
        "arch=compute_80,code=[sm_80,compute_80]",
        ["sm_80"],
        ["compute_80"],
        "jit",
        "jit",
    ),
    "server.so": (
        "arch=compute_100a,code=[sm_100a,compute_100a]",
        ["sm_100a"],
        ["compute_100a"],
        "none",
        "none",
    ),
    "spark.cubin": ("arch=compute_121a,code=sm_121a", ["sm_121a"], [], "none", "native"),
}
EXPECTED = [
    {"path": f"vllm/{name}", "cubin": cubin, "ptx": ptx, "sm120": sm120, "sm121": sm121}
    for name, (_, cubin, ptx, sm120, sm121) in BUILDS.items()
]


@pytest.mark.parametrize(
    ("codes", "sm120", "sm121"),
    [
        ([Code(False, 120)], "native", "native"),
        ([Code(False, 121)], "none", "native"),
        ([Code(False, 121, "f")], "none", "native"),
        ([Code(False, 100), Code(False, 100, "f"), Code(False, 90)], "none", "none"),
        ([Code(False, 120, "a"), Code(True, 90)], "native", "jit"),
        ([Code(True, 120, "a")], "jit", "none"),
        ([Code(True, 120, "f")], "jit", "jit"),
        ([Code(True, 100, "f"), Code(True, 90, "a")], "none", "none"),
    ],
)
def test_rules(codes, sm120, sm121):
    assert (support(codes, 120), support(codes, 121)) == (sm120, sm121)


@pytest.mark.skipif(not shutil.which("ptxas"), reason="ptxas is not on PATH")
@pytest.mark.parametrize("gpu", [120, 121])
def test_ptx_rules_agree_with_nvidias_assembler(gpu, tmp_path):
    codes = [Code(True, sm, suffix) for sm in (100, 103, 120, 121) for suffix in ("", "a", "f")]
    for code in [Code(True, 80), Code(True, 90, "a"), *codes]:
        text = f".version 8.8\n.target sm_{code.sm}{code.suffix}\n.address_size 64\n"
        (tmp_path / "k.ptx").write_text(text + ".visible .entry k() { ret; }\n")
        command = ["ptxas", f"-arch=sm_{gpu}a", "k.ptx"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True)
        assert code.runs_on(gpu) == (result.returncode == 0), code


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = tmp_path_factory.mktemp("archs") / "site-packages"
    (site / "vllm").mkdir(parents=True)
    (site / "vllm/__init__.py").touch()
    (site / "k.cu").write_text(KERNEL)
    (site / "host.c").write_text("int one;\n")
    subprocess.run(["cc", "-shared", "host.c", "-o", "vllm/host.so"], cwd=site, check=True)
    for name, (code, *_) in BUILDS.items():
        kind = (
            "-cubin" if name.endswith("cubin") else "-shared -nodlink -cudart none -Xcompiler -fPIC"
        )
        command = ["nvcc", *kind.split(), "-gencode", code, "k.cu", "-o", f"vllm/{name}"]
        subprocess.run(command, cwd=site, check=True)
    return site


@needs_nvcc
@pytest.mark.parametrize("kind", ["wheel", "site-packages", "package"])
def test_libraries_built_by_nvcc(sm12x, site, tmp_path, kind):
    files = {f"vllm/{file.name}": file.read_bytes() for file in (site / "vllm").iterdir()}
    targets = {"wheel": make_wheel(tmp_path, files=files), "site-packages": site}
    report = sm12x("archs", targets.get(kind, site / "vllm"), "--json").json
    for library in report["libraries"]:
        version = library.pop("ptx_version")
        assert (version is not None) == ("jit" in (library["sm120"], library["sm121"]))
        assert version is None or float(version) >= 8.7
    assert report["libraries"] == EXPECTED
    assert report["host_only"] == ["vllm/host.so"]


@needs_nvcc
def test_table_for_one_library(sm12x, site):
    out = sm12x("archs", site / "vllm/exact.so").out
    assert "native  none    exact.so" in out
    assert "not necessarily all" in out
    assert max(map(len, out.splitlines())) <= 80


@needs_nvcc
def test_damaged_libraries_are_named_and_hide_no_other(sm12x, site, tmp_path):
    whole = (site / "vllm/exact.so").read_bytes()
    files = {"a.so": b"", "b.so": b"INPUT(libb.so.1)", "c.so": whole[:-3000], "d.so": whole}
    result = sm12x("archs", make_wheel(tmp_path, files=files), "--json")
    assert (result.code, result.json["unreadable"]) == (1, ["a.so", "b.so", "c.so"])
    assert [library["path"] for library in result.json["libraries"]] == ["d.so"]


def test_pure_wheel(sm12x, tmp_path):
    assert "Found no GPU code" in sm12x("archs", make_wheel(tmp_path)).out


@pytest.mark.parametrize(("name", "why"), [("a.tar.gz", "no compiled code"), ("a.whl", "damaged")])
def test_bad_target(sm12x, tmp_path, name, why):
    (tmp_path / name).write_bytes(b"nothing")
    result = sm12x("archs", tmp_path / name)
    assert result.code == 2
    assert why in result.err


@pytest.mark.exhaustive
def test_real_vllm_wheel(sm12x):
    report = sm12x("archs", "vllm==0.25.0", "--platform", "aarch64", "--json").json
    found = {one["path"].split("/")[-1].split(".")[0]: one["sm121"] for one in report["libraries"]}
    assert found == {
        **dict.fromkeys(["_C_stable_libtorch", "_moe_C_stable_libtorch"], "native"),
        "_vllm_fa2_C": "jit",
        **dict.fromkeys(["_vllm_fa3_C", "_flashmla_C", "_flashmla_extension_C"], "none"),
        "_qutlass_C": "none",
    }
