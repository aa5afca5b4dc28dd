"""Distributions of any layout, FlashInfer's kernel sources, and diffs that span two packages."""

import pytest

from tests.importing.distributions import installed, local_index
from tests.support.archives import read_sound, tar_bytes
from tests.support.folders import write
from tests.support.git import commit
from tests.support.project import TILE, diff

SMALL = TILE.replace("128", "96")
DEEP = "acme_dsl/packages/cute"
# The files of the distribution `acme-dsl`, of which the first is patched, and its path in a diff.
LAYOUTS = {
    "another name": (["inner/tile.py", "inner/__init__.py"], "inner/tile.py"),
    "src in the repository": (["inner/tile.py", "inner/__init__.py"], "src/inner/tile.py"),
    "namespace": (["acme/dsl/tile.py", "acme/dsl/__init__.py"], "acme/dsl/tile.py"),
    "second folder": (["extra/tile.py", "extra/__init__.py", "dsl/__init__.py"], "extra/tile.py"),
    "one module": (["tile.py"], "tile.py"),
    "below a .pth": ([f"{DEEP}/tile.py", f"{DEEP}/__init__.py", "dsl.pth"], "python/cute/tile.py"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_works_from_apply_to_wheel(layout, toy, tmp_path):
    (path, *others), in_diff = LAYOUTS[layout]
    index = ["--index-url", tmp_path / "index"]
    files = local_index(index[1], "acme-dsl", "1.0", {path: TILE, **dict.fromkeys(others, "")})
    site = write(tmp_path / "site", files | installed("acme-io", "1.0", {"acme/io/a.py": ""}))
    patch = write(tmp_path, {"a.patch": diff(in_diff, TILE, SMALL)}) / "a.patch"
    for base in (["--base", "acme-dsl==1.0"], ["--base", site, "--engine", "acme-dsl"]):
        toy.set = tmp_path / f"set{len(base)}"
        result = toy.run("import", patch, *base, *index)
        assert result.code == 0, result.err
    assert toy.run("apply", site).code == 0
    assert (site / path).read_text() == SMALL
    assert toy.run("wheel", "acme-dsl==1.0", "-o", tmp_path / "dist", *index).code == 0
    assert read_sound(next((tmp_path / "dist").glob("*.whl")))[path] == SMALL.encode()


def test_a_distribution_without_code_leads_to_the_part_that_has_the_file(toy, tmp_path):
    index, site = tmp_path / "index", tmp_path / "site"
    for name, files, requires in [
        ("acme-dsl", {"dsl.pth": ""}, ["acme-dsl-base==1.0"]),
        ("acme-dsl-base", {f"{DEEP}/__init__.py": ""}, ["acme-dsl-core==1.0"]),
        ("acme-dsl-core", {f"{DEEP}/tile.py": TILE}, []),
    ]:
        write(site, local_index(index, name, "1.0", files, requires=requires))
    patch = write(tmp_path, {"a.patch": diff("cute/tile.py", TILE, SMALL)}) / "a.patch"
    for number, base in enumerate(["acme-dsl==1.0", site]):
        toy.set = tmp_path / f"set{number}"
        options = ["--base", base, "--engine", "acme-dsl", "--index-url", index, "--json"]
        assert toy.run("import", patch, *options).json["engine"] == "acme-dsl-core"
        fixes = toy.run("import", "--run", f"echo 1 >> {DEEP}/tile.py", *options).json["fixes"]
        assert [fix["engine"] for fix in fixes] == ["acme-dsl-core"]


def test_a_file_that_only_the_wheel_has_is_found_in_its_release(toy, tmp_path):
    index = ["--index-url", tmp_path / "index"]
    local_index(index[1], "toy", "1.0", {"toy/__init__.py": "", "toy/vendored.py": TILE})
    sdist = {f"toy-1.0/{path}": "" for path in ("lib/toy/__init__.py", "PKG-INFO")}
    write(index[1], {"toy/toy-1.0.tar.gz": tar_bytes(sdist)})
    patch = write(tmp_path, {"a.patch": diff("toy/vendored.py", TILE, SMALL)}) / "a.patch"
    assert toy.run("import", patch, "--base", "toy==1.0", *index).code == 0
    assert toy.run("verify", "toy==1.0", *index).code == 0


KERNEL = "// tile\nconstexpr int kStages = 4;\n"


@pytest.mark.parametrize("in_diff", ["csrc/tile.cu", "flashinfer/data/csrc/tile.cu"])
def test_flashinfer_kernels_are_patched_in_every_layout(in_diff, toy, tmp_path):
    package = {"flashinfer/__init__.py": ""}
    wheel_path = "flashinfer/data/csrc/tile.cu"
    site = write(
        tmp_path / "site", installed("flashinfer-python", "0.7.8", package | {wheel_path: KERNEL})
    )
    checkout = commit(tmp_path / "git", package | {"csrc/tile.cu": KERNEL, "pyproject.toml": ""})
    patch = write(tmp_path, {"a.patch": diff(in_diff, KERNEL, KERNEL.replace("4", "2"))})
    assert toy.run("import", patch / "a.patch", "--base", checkout).code == 0
    assert toy.run("apply", site).code == toy.run("apply", checkout, "--commit").code == 0
    assert "= 2" in (site / wheel_path).read_text()
    assert "= 2" in (checkout / "csrc/tile.cu").read_text()
    assert not (checkout / "flashinfer/data").exists()


def test_a_diff_of_two_packages_is_two_fixes_or_none(toy, tmp_path):
    site = tmp_path / "site"
    for name in ("vllm", "other"):
        write(site, installed(name, "1.0", {f"{name}/__init__.py": "", f"{name}/tile.py": TILE}))
    first = diff("vllm/tile.py", TILE, SMALL)
    write(tmp_path, {"bad.patch": first + diff("other/tile.py", "a = 1\n", "a = 2\n")})
    assert toy.run("import", tmp_path / "bad.patch", "--base", site, "--keep-going").code == 2
    write(tmp_path, {"both.patch": first + diff("other/tile.py", TILE, SMALL)})
    fixes = toy.run("import", tmp_path / "both.patch", "--base", site, "--json").json["fixes"]
    assert [(fix["id"], fix["engine"], fix["spans"]) for fix in fixes] == [
        ("both", "vllm", ["other"]), ("both", "other", ["vllm"]),
    ]  # fmt: skip
    assert toy.run("apply", site, "--engine", "vllm").code == 1
    assert toy.run("apply", site).code == 0
    assert {(site / name / "tile.py").read_text() for name in ("vllm", "other")} == {SMALL}


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("release", "path"),
    [
        ("sgl-deep-gemm==0.2.5", "deep_gemm/utils/math.py"),
        ("nvidia-cutlass-dsl==4.3.5", "nvidia_cutlass_dsl/python_packages/cutlass/cute/math.py"),
        ("triton==3.9.0", "triton/runtime/driver.py"),
        ("transformers==5.27.1", "transformers/activations.py"),
        ("flashinfer-python==0.6.3", "flashinfer/utils.py"),
    ],
)
def test_real_distributions(release, path, sm12x, tmp_path):
    command = f"echo 'PATCHED = 1' >> $(find . -path '*/{path}')"
    own = ["--set", tmp_path / "set"]
    result = sm12x("import", "--run", command, "--base", release, *own)
    assert result.code == 0, result.err
    result = sm12x("wheel", release, "-o", tmp_path / "dist", "--python", "3.12", *own)
    assert result.code == 0, result.err
    assert read_sound(next((tmp_path / "dist").glob("*.whl")))[path].endswith(b"PATCHED = 1\n")
