"""The made-up engine that all tests share: its `engine.toml`, its modules and its recipes."""

ENGINE = """\
format = 1
name = "toy"
package = "toy"
pin = "1.0"  # moved by rebase
source_dir = "python"
version_files = ["toy/version.py", "toy/__init__.py"]

[gates.probes]
"toy.gpu.sm" = "lambda: sm"
"toy.family.is_sm12x" = "lambda: major == 12"

[[gates.sm12x]]
code = "is_sm12x()"
imports = ["from toy.family import is_sm12x"]

[build]
tools = ["nvcc"]
needs = ["pip"]
isolated = false
no_compile = { TOY_DEVICE = "empty" }
steps = [
    { run = ["{python}", "prepare.py"], if_exists = "prepare.py" },
    { run = ["{python}", "-m", "pip", "wheel", "-v", "--no-index", "--no-build-isolation", "-w", "{out}", "{project}"] },
]
env = { MAX_JOBS = "{jobs}" }
gpu.sm120 = { TOY_ARCH = "sm_120a" }
gpu.sm121 = { TOY_ARCH = "sm_121a" }
"""  # noqa: E501
GEMM = b'''"""Matrix products."""

from toy import kernels
from toy.gpu import sm

TILE = 128
STAGES = 4


def gemm(a, b):
    if sm() == 120:
        return kernels.packed_gemm(a, b)
    return kernels.plain_gemm(a, b)


def top_k(scores):
    if sm() >= 90:
        return kernels.cluster_top_k(scores)
    return kernels.plain_top_k(scores)


def softmax(scores):
    if sm() >= 100:
        return kernels.tensor_softmax(scores)
    return kernels.plain_softmax(scores)


def describe():
    return f"tiles of {TILE}"
'''
WEIGHTS = b"""from toy import kernels
from toy.gpu import sm


def load(weights):
    if sm() == 120:
        return kernels.pack(weights)
    return weights
"""
ATTENTION = b"""from toy import kernels
from toy.gpu import sm


def attend(query):
    if sm() == 120:
        return kernels.flash(query)
    return kernels.plain_attention(query)
"""
FILES = {
    "pyproject.toml": b"",
    "toy/__init__.py": b'__version__ = "1.0"\n',
    "toy/gpu.py": b"def sm():\n    return 121\n",
    "toy/family.py": b"def is_sm12x():\n    return True\n",
    "toy/kernels.py": b"def __getattr__(name):\n    return lambda *args: name\n",
    "toy/gemm.py": GEMM,
    "toy/weights.py": WEIGHTS,
    "toy/attention.py": ATTENTION,
    "toy/legacy.py": b"def name():\n    return 'legacy'\n",
}
# The default fixes, in the order in which they apply. The last two need the same import.
DEFAULTS = ["gemm", "softmax", "top-k"]


def recipe(name, *sites, keys=""):
    head = (
        f'format = 1\nid = "{name}"\ntitle = "Mend {name} on SM12x"\n'
        f'symptom = "It fails."\ncause = "The gate of {name} is wrong."\n'
        f'evidence = "source reading only"\nupstream = ["https://example.invalid/{name}"]\n{keys}'
    )
    tables = (
        f'\n# Where {scope} decides.\n[[site]]\npaths = "toy/{file}.py"\nscope = "{scope}"\n'
        f'find = "kernels.{kernel}"\n{more}'
        for file, scope, kernel, more in sites
    )
    return (head + "".join(tables)).encode()


_NARROW = 'exclude = "reached"\nedit = [{ op = "narrow" }]\n'
RECIPES = {
    "recipes/toy/engine.toml": ENGINE.encode(),
    "recipes/toy/gemm.toml": recipe(
        "gemm", ("gemm", "gemm", "packed_gemm", ""), ("weights", "load", "pack", "")
    ),
    "recipes/toy/softmax.toml": recipe("softmax", ("gemm", "softmax", "tensor_softmax", _NARROW)),
    "recipes/toy/top-k.toml": recipe("top-k", ("gemm", "top_k", "cluster_top_k", _NARROW)),
    "recipes/toy/flash.toml": recipe(
        "flash",
        ("attention", "attend", "flash", ""),
        keys='default = false\nrequires = ["gemm"]\nwarning = "Untried."\n',
    ),
}
# Other spellings of a release: the `gemm` fix has landed, or cannot be placed.
LANDED = {
    "toy/gemm.py": GEMM.replace(b"sm() == 120", b"sm() // 10 == 12"),
    "toy/weights.py": WEIGHTS.replace(b"sm() == 120", b"sm() // 10 == 12"),
}
DRIFTED = {"toy/weights.py": WEIGHTS.replace(b"kernels.pack(", b"kernels.repack(")}


def release(version, changes=None):
    return FILES | {"toy/__init__.py": f'__version__ = "{version}"\n'.encode()} | (changes or {})


def installed():
    package = {path: data for path, data in FILES.items() if path.startswith("toy/")}
    return package | {"toy-1.0.dist-info/METADATA": b"Name: toy\nVersion: 1.0\n"}
