"""Tells from names and conditions which backend or GPU a piece of code is for."""

import re

_BACKENDS = "rocm|hip|amd|aiter|xpu|cpu|tpu|npu|hpu|musa|mps|mlx|neuron|ascend|metal|gfx"
_GENERATIONS = "volta|turing|ampere|ada|hopper"
_NAME_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
# `ROCm` and `sm_90` would each fall into two parts.
_MARKED = re.compile(r"rocm|(?<![a-z])sm_?\d+|(?-i:Sm)\d+", re.IGNORECASE)
_OTHER_BACKEND_TEST = re.compile(
    rf"(?<![a-z])(?:is|use|on)_?(?:{_BACKENDS}|{_GENERATIONS})(?![a-z])|__hip|rocm"
    rf"""|(?:==|strequal)\s*["'](?:{_BACKENDS})["']""",
    re.IGNORECASE,
)
_ONE_GPU_TEST = re.compile(r"is_?sm_?(\d+)|is_\w*capability\w*[\s(]+(\d+)", re.IGNORECASE)
_SM12X = re.compile(r"sm_?12|gb10|spark(?![a-z])", re.IGNORECASE)
_OR_NEWER = re.compile(r"later|plus|least|above|newer|higher|_ge\b", re.IGNORECASE)
_CAPABILITY_PARTS = {"sm", "gpu", "cc", "arch", "capability", "cap", "major"}
_GPU_PARTS = _CAPABILITY_PARTS | {"archs", "minor", "spark", "gb", "blackwell", "platform", "cuda"}


def name_parts(text: str) -> set[str]:
    """Return the lower-case words of the names in a text: `Fp8MoE_x` has fp, 8, mo, e and x."""
    return {part.lower() for part in _NAME_PART.findall(text)}


def is_for_other_hardware(name: str, own_name: str) -> bool:
    """Tell whether a path or name is marked for a backend or GPU that `own_name` is not."""
    return bool(_marks(name) - _marks(own_name))


def is_for_sm12x(name: str, own_name: str) -> bool:
    """Tell whether a name is marked for SM120 or SM121, and `own_name` is not."""
    return bool(_SM12X.search(name)) and not _SM12X.search(own_name)


def tests_for_other_hardware(test: str) -> bool:
    """Tell whether a test with no `and`, `or` or `not` in it is false on SM120 and SM121."""
    if _OR_NEWER.search(test) or "cuda_or" in test.lower():
        return False
    if match := _ONE_GPU_TEST.search(test):
        return not (match[1] or match[2]).startswith("12")
    return bool(_OTHER_BACKEND_TEST.search(test))


def is_capability(expression: str) -> bool:
    """Tell whether an expression is named like a GPU's compute capability."""
    parts = name_parts(expression)
    counts_something = {"num", "count", "id", "minor", "memory", "size", "blocks", "torch"} & parts
    return bool(parts & _CAPABILITY_PARTS) and ("capability" in parts or not counts_something)


def mentions_gpu(code: str) -> bool:
    """Tell whether code names a kind of GPU, other than in a test for another backend."""
    own = "\n".join(line for line in code.splitlines() if not tests_for_other_hardware(line))
    return bool(name_parts(own) & _GPU_PARTS or re.search(r"(?<!\d)12[01]0?(?!\d)", own))


def _marks(name: str) -> set[str]:
    marks = {mark.lower().replace("_", "") for mark in _MARKED.findall(name)}
    marks |= name_parts(name) & {*_BACKENDS.split("|"), *_GENERATIONS.split("|")}
    return {mark for mark in marks if not mark.startswith("sm12")}
