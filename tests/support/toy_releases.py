"""Releases of the toy engine in which one gate is needed, landed, drifted or absent."""

from tests.support.archives import tar_bytes
from tests.support.toy import ENGINE

WIDEN = """
format = 1
id = "widen"
title = "Let SM121 use the fast kernel"
upstream = ["https://github.com/toy/toy/pull/7", "https://github.com/toy/toy/issues/6"]
feature.text = "fast_kernel"

[[site]]
paths = "{name}/gate.py"
scope = "launch"
find = "fast_kernel()"
"""
TRAP = """
format = 1
id = "trap"
title = "Do not trap on SM121"
compiled = true

[[text_site]]
paths = "csrc/kernel.cu"
within = "csrc/*"
find = 'enable_sm120_\\w+'
broken = "enable_sm120_only"
fixed = "enable_sm120_family"
code = "enable_sm120_family"
"""
_GATE = "from toy.gpu import sm\n\n\ndef launch():\n    if {}:\n        fast_kernel()\n"
GATES = {
    "needed": _GATE.format("sm() == 120"),
    "landed": _GATE.format("sm() in (120, 121)"),
    "drifted": "def launch(:\n    fast_kernel()\n",
    "absent": "def launch():\n    pass\n",
}


def recipes(name="toy"):
    texts = {"widen": WIDEN, "trap": TRAP}
    fixes = {f"recipes/{name}/{stem}.toml": text.format(name=name) for stem, text in texts.items()}
    return fixes | {f"recipes/{name}/engine.toml": ENGINE.replace("toy", name)}


def package(state="needed", name="toy", prefix=""):
    return {
        f"{prefix}{name}/__init__.py": "raise SystemExit('engine code was run')\n",
        f"{prefix}{name}/gate.py": GATES[state].replace("toy", name),
    }


def sources(state="needed", prefix=""):
    return package(state, prefix=prefix) | {
        f"{prefix}pyproject.toml": "",
        "csrc/kernel.cu": "enable_sm120_only<Gemm> kernel;\n",
    }


def installed(version="1.0", state="needed", name="toy"):
    metadata = f"Name: {name}\nVersion: {version}\n"
    return package(state, name) | {f"{name}-{version}.dist-info/METADATA": metadata}


def sdist(version="1.0", state="needed", extra=None):
    files = sources(state) | {"PKG-INFO": f"Name: toy\nVersion: {version}\n"} | (extra or {})
    return tar_bytes({f"toy-{version}/{path}": content for path, content in files.items()})
