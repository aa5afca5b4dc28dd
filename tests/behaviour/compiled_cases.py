"""vLLM's fixes to compiled code, run by CMake and by a host C++ compiler."""

import re
import shutil
import subprocess
import sys
from functools import cache, partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pytest

from tests.behaviour.cases import Case
from tests.behaviour.lifting import NVIDIA, SM120, SM121
from tests.behaviour.vllm_cases import vllm


@cache
def output_of(tool, source, *flags):
    """What a CMake script or a C++ program prints."""
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    with TemporaryDirectory() as folder:
        Path(folder, "source").write_text(source)
        command = ["cmake", "-P", "source"]
        if tool == "c++":
            subprocess.run(["c++", "-xc++", *flags, "source", "-o", "run"], cwd=folder, check=True)
            command = ["./run"]
        done = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
    return done.stdout + done.stderr


def marlin_check(source, gpu):
    check = re.search(r'TORCH_CHECK\(([^;"]*),[^;"]*"Marlin W4A8-FP8 only', source)
    program = f"""
        extern "C" int printf(const char*, ...);
        int main() {{
            for (int sm = 0; sm < 130; sm++) {{
                int major_capability = sm / 10, minor_capability = sm % 10;
                printf("%d", {check[1]}
                );
            }}
        }}"""
    return output_of("c++", program)[gpu.sm] == "1"


def marlin_fp8(tree, paths, gpu):
    world, seen = vllm(tree, gpu, get__quant_fp8_method=lambda: None), {}
    for path in paths:
        kind = "moe" if "moe" in path else "dense"
        if path.endswith(".cu"):
            seen[kind, "check"] = marlin_check(tree.read(path).decode(), gpu)
        elif path.startswith("csrc/"):
            with patch.object(sys, "argv", [path, "{}.{}a".format(*gpu.capability)]):
                seen[kind, "kernels"] = world.file(path).SUPPORT_FP8
        else:
            try:
                seen["dtype"] = world.file(path).get_marlin_input_dtype().name
            except ValueError:
                seen["dtype"] = "refused"
    return seen


@cache
def _wrapper_files(tree):
    paths = tree.search(["enable_sm120_"], "csrc", (".cu", ".cuh", ".h", ".hpp"))
    return "".join(tree.read(path).decode() for path in paths)


def sm120_wrappers(tree, paths, gpu):
    """Whether the uses of the `enable_sm120_*` wrappers run their kernels, or trap."""
    text = _wrapper_files(tree)
    definition = r"template <typename Kernel>\nstruct (enable_sm120_\w+) .*?\n};"
    wrappers = list(re.finditer(definition, text, re.DOTALL))
    program = """
        #include <utility>
        extern "C" int puts(const char*);
        #define CUTLASS_DEVICE
        #define printf(...)
        #define asm(...)
        const char* name;
        struct Gemm { void operator()() { puts(name); } };
    """
    program += "\n".join(wrapper[0] for wrapper in wrappers)
    calls = "".join(f'name = "{wrapper[1]}"; {wrapper[1]}<Gemm>()();' for wrapper in wrappers)
    ran = output_of("c++", f"{program} int main() {{ {calls} }}", f"-D__CUDA_ARCH__={gpu.sm}0")
    uses = re.findall(r"(enable_sm120_\w+)<", text)
    return {"runs": {use in ran.split() for use in uses}}


def cuda_archs(tree, paths, gpu):
    flags = {
        "detected": f"-gencode arch=compute_20,code=sm_{gpu.sm}",
        "plain": f"-gencode arch=compute_{gpu.sm},code=sm_{gpu.sm}",
        "suffix": f"-gencode arch=compute_{gpu.sm}a,code=sm_{gpu.sm}a",
        "ptx": f"-gencode arch=compute_{gpu.sm},code=compute_{gpu.sm}",
        "several": f"-gencode arch=compute_{gpu.sm},code=sm_{gpu.sm};arch=compute_80,code=sm_80",
    }
    calls = "".join(
        f'\nextract_unique_cuda_archs_ascending(found "{flag}")\nmessage("${{found}}")'
        for flag in flags.values()
    )
    printed = output_of("cmake", tree.read(paths[0]).decode() + calls)
    return dict(zip(flags, printed.split(), strict=True))


def arch_lists(tree, name, cuda):
    """The lists that the build offers for `name`. Where there are two, CUDA 13's is first."""
    files = ("CMakeLists.txt", "cmake/external_projects/qutlass.cmake")
    text = "".join((tree.read(path) or b"").decode() for path in files)
    lists = re.findall(rf'\(\s*{name}\s+"([^"$]*)"', text)
    if name == "CUDA_SUPPORTED_ARCHS":
        return next(one for one in lists if ("11.0" if cuda == 13 else "10.1") in one)
    for_sm12x = [one for one in lists if "12.0" in one] or lists
    return for_sm12x[0 if cuda == 13 else -1]


def built_for(names, tree, paths, gpu):
    """What each of the named kernel lists is built for, by CUDA version and target suffix."""
    script, scenarios = tree.read("cmake/utils.cmake").decode(), list(product((12, 13), SUFFIXES))
    for cuda, suffix in scenarios:
        supported = arch_lists(tree, "CUDA_SUPPORTED_ARCHS", cuda)
        script += f"""
            extract_unique_cuda_archs_ascending(
                targets "-gencode arch=compute_{gpu.sm}{suffix},code=sm_{gpu.sm}{suffix}")
            cuda_archs_loose_intersection(targets "{supported}" "${{targets}}")
        """
        for name in names:
            offered = arch_lists(tree, f"{name}_ARCHS", cuda)
            script += f'cuda_archs_loose_intersection({name} "{offered}" "${{targets}}")\n'
        script += 'message("{}")\n'.format(",".join(f"${{{name}}}" for name in names))
    printed = output_of("cmake", "cmake_minimum_required(VERSION 3.18)\n" + script)
    return dict(zip(scenarios, printed.split(), strict=True))


SUFFIXES = ("", "a", "f")
MARLIN_RUNS = {(kind, part): True for kind in ("dense", "moe") for part in ("check", "kernels")}
CASES = [
    Case(
        "marlin-fp8-sm121",
        marlin_fp8,
        {(SM121,): MARLIN_RUNS | {"dtype": "float8_e4m3fn"}},
        ("0.16.0", "0.22.1"),
        landed="0.23.0",
        gpus=NVIDIA,
    ),
    Case(
        "cutlass-sm120-only-trap",
        sm120_wrappers,
        {(SM121,): {"runs": {True}}},
        ("0.16.0", "0.21.0"),
        landed="0.22.1",
        gpus=NVIDIA,
    ),
    Case(
        "cmake-gb10-autodetect",
        cuda_archs,
        {(gpu,): {"detected": "{}.{}".format(*gpu.capability)} for gpu in NVIDIA},
        ("0.16.0", "0.26.0"),
        landed="0.27.0",
        gpus=NVIDIA,
    ),
    Case(
        "cmake-arch-suffix",
        partial(built_for, ["SCALED_MM", "FP4", "QUTLASS", "MARLIN_FP8"]),
        {
            (SM120,): {(cuda, s): ",".join([f"12.0{s}"] * 4) for cuda in (12, 13) for s in "af"},
            (SM121,): {(cuda, s): ",".join([f"12.1{s}"] * 4) for cuda in (12, 13) for s in "af"}
            | {(12, ""): "12.1a,12.1a,12.1a,12.1", (13, ""): "12.0f,12.0f,12.1a,12.1"},
        },
        ("0.16.0", "0.18.1"),
        gpus=NVIDIA,
    ),
    Case(
        "cmake-marlin-sm12x-archs",
        partial(built_for, ["MARLIN", "MARLIN_BF16", "MARLIN_MOE"]),
        {
            (SM120,): {
                (cuda, s): ",".join([f"12.0{s}"] * 3) for cuda in (12, 13) for s in SUFFIXES
            },
            # CUDA 13's list of targets has no 12.1, and SM121 runs code for 12.0.
            (SM121,): {(12, s): ",".join([f"12.1{s}"] * 3) for s in SUFFIXES}
            | {(13, s): "12.0,12.0,12.0" for s in SUFFIXES},
        },
        ("0.34.0", "0.35.0"),
        gpus=NVIDIA,
    ),
]
