"""Wheels of the toy engine, and sources that build one."""

import shutil
import zipfile

import pytest

from tests.support.archives import record_hash

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")

KERNEL = "__global__ void fill(int *cell) { *cell = 120; }\n"
FILES = {
    "toy/__init__.py": b"",
    "toy/gate.py": b"def wide(sm):\n    return sm == 120\n",
    "toy/old.py": b"NAME = 'old'\n",
    "toy/blob.bin": b"untouched " * 5000,
}
SETUP = b"""
import os, subprocess
from setuptools import setup

if os.environ.get("TOY_DEVICE") != "empty":
    nvcc = "nvcc -shared -nodlink -cudart none -Xcompiler -fPIC csrc/fill.cu -o toy/_C.so -arch"
    subprocess.run([*nvcc.split(), os.environ["TOY_ARCH"]], check=True)
setup(name="toy", version="1.0", packages=["toy"], package_data={"toy": ["*.so"]})
"""
SOURCES = {
    **FILES,
    "csrc/fill.cu": KERNEL.encode(),
    "setup.py": SETUP,
    "pyproject.toml": b'[build-system]\nrequires = ["setuptools"]\n',
    "PKG-INFO": b"Metadata-Version: 2.1\nName: toy\nVersion: 1.0\n",
}


def make_wheel(folder, version="1.0", tags="py3-none-any", files=FILES, extra=None):
    """In `extra`, None drops a member. Level 1 makes any recompression show in the sizes."""
    info = f"toy-{version}.dist-info"
    members = {
        **files,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: toy\nVersion: {version}\n\n"
        "Version: in the description\n".encode(),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/licenses/LICENSE": b"Do as you like. " * 500,
        **(extra or {}),
    }
    rows = [f'"{p}",{record_hash(d)},{len(d)}\n' for p, d in members.items() if d is not None]
    members.setdefault(f"{info}/RECORD", "".join([*rows, f"{info}/RECORD,,\n"]).encode())
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"toy-{version}-{tags}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in members.items():
            if data is not None:
                header = zipfile.ZipInfo(name, (2025, 1, 2, 3, 4, 6))
                is_program = name.endswith("gate.py") or "/scripts/" in name
                header.external_attr = (0o100755 if is_program else 0o100644) << 16
                wheel.writestr(header, data, zipfile.ZIP_DEFLATED, 1)
    return path
