"""Random small modules whose function `choose` may call `fast_path`, and what they really do."""

import random
from itertools import product
from textwrap import indent
from types import SimpleNamespace

from sm12x_patcher.analysis.scenario import GPUS

FLAGS = [dict(zip("ab", pair, strict=True)) for pair in product((False, True), repeat=2)]
CAPABILITY = "torch.cuda.get_device_capability()"
PRELUDE = f"""
def version():
    high, low = {CAPABILITY}
    return high * 10 + low

def among(*wanted, shift=0):
    return version() + shift in wanted
"""


class Writer:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.pick = self.chance.choice

    def gpu(self):
        return self.pick([120, 120, 120, 121, *GPUS])

    def gpus(self):
        return ", ".join(str(self.gpu()) for _ in range(self.pick([1, 2, 3]))) + ","

    def atom(self, names):
        number = self.pick(["version()", *(name for name in names if name == "sm")] * 2)
        op = self.pick(["==", "==", "==", "!=", ">=", "<", ">", "<="])
        sm = self.gpu()
        return self.pick(
            [
                f"{number} {op} {sm}",
                f"{number} {op} {sm}",
                f"{sm} {op} {number}",
                f"{number} // 10 {op} {sm // 10}",
                f"{self.gpu()} <= {number} {op} {sm}",
                f"{number} {self.pick(['in', 'not in'])} {self.pick(['(%s)', '[%s]', '{%s}'])}"
                % self.gpus(),
                f"{CAPABILITY} {op} {divmod(sm, 10)}",
                f"{CAPABILITY}[1] {op} {sm % 10}",
                f"torch.cuda.get_device_properties(0).major {op} {sm // 10}",
                f"among({self.gpus()})",
                f"str({number}).startswith('12')",
                f"any({number} == one for one in ({self.gpus()}))",
                self.pick([f"(lambda: {number} == {sm})()", f"f'{{{number}}}' == '{sm}'"]),
                *(name for name in names if name != "sm"),
            ]
        )

    def test(self, names, depth=2):
        if not depth or self.chance.random() < 0.5:
            return self.atom(names)
        a, b, c = (self.test(names, depth - 1) for _ in range(3))
        return self.pick(
            [f"({a} and {b})", f"({a} or {b})", f"(not {a})", f"({a} if {b} else {c})"]
        )

    def statement(self, names, depth):
        test, name = self.test(names), self.pick(["x", "y"])
        simple = [
            f"{name} = {test}",
            f"{name} = {test}",
            f"x, y = {test}, x",
            f"{name} |= {test}",
            f"print(({name} := {test}))",
            f"sm = 120 if {test} else sm",
            f"if {test}:\n    return",
            f"table.append({self.gpu()})",
            f"{name} = sm in table",
        ]
        if not depth or self.chance.random() < 0.6:
            return self.pick(simple)
        return self.around(self.statement(names, depth - 1), names, depth)

    def around(self, body, names, depth=1):
        test, other = self.test(names), indent(self.statement(names, depth - 1), "    ")
        body = indent(body, "    ")
        return self.pick(
            [
                *[f"if {test}:\n{body}"] * 6,
                f"if {test}:\n{other}\nelse:\n{body}",
                f"if {self.test(names)}:\n{other}\nelif {test}:\n{body}",
                f"for _ in range(2):\n{body}\n{other}",
                f"for _ in range(2):\n    if {test}:\n        break\n{body}",
                f"while {test}:\n{body}\n    break",
                f"try:\n    assert {test}\n{body}\nexcept AssertionError:\n{other}",
                f"try:\n    assert {test}\nexcept AssertionError:\n{body}",
                f"try:\n{other}\nfinally:\n{body}",
                f"try:\n{other}\n    assert {test}\nexcept AssertionError: pass\nelse:\n{body}",
                f"for _ in [1] if {test} else []:\n{body}",
                f"for _ in [1]:\n{other}\n    if {test}:\n        break\nelse:\n{body}",
                f"match sm:\n  case {self.gpu()}:\n{body}\n  case _:\n{other}",
            ]
        )

    def module(self):
        names = ["a", "b", "sm", "x", "y", "CONSTANT", "helper()"]
        lines = ["sm, x, y, table = version(), False, True, [120]"]
        lines += [self.statement(names, 1) for _ in range(self.pick([0, 1, 2]))]
        filtered = f"[fast_path() for _ in [1] if {self.test(names)}]"
        guarded = self.pick([*["fast_path()"] * 8, filtered, f"{self.test(names)} and fast_path()"])
        for _ in range(self.pick([1, 1, 2])):
            guarded = self.around(guarded, names)
        return "\n".join(
            [
                f"import torch\n{PRELUDE}",
                f"CONSTANT = {self.test([])}",
                f"def helper():\n    return {self.test(['CONSTANT'])}",
                "def choose(a, b):",
                indent("\n".join([*lines, guarded]), "    ") + "\n",
            ]
        )


def loaded(text, sm, **names):
    capability = divmod(sm, 10)
    cuda = SimpleNamespace(
        get_device_capability=lambda: capability,
        get_device_properties=lambda _: SimpleNamespace(major=capability[0]),
    )
    names |= {"torch": SimpleNamespace(cuda=cuda), "print": bool}
    exec(text.replace("import torch\n", "\n"), names)
    return names


def behaviour(text):
    """For each GPU, whether the fast path is taken with each setting of the flags."""

    def takes(sm, flags):
        calls = []
        loaded(text, sm, fast_path=lambda: calls.append(sm))["choose"](**flags)
        return bool(calls)

    return {sm: [takes(sm, flags) for flags in FLAGS] for sm in GPUS}
