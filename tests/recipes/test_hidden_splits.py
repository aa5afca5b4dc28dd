"""A gate that admits both GPUs has not landed while other code stops one of them."""

from textwrap import dedent

import pytest

SITE = '[[site]]\npaths = "toy/k.py"\nscope = "run"\nfind = "kernels.fast"\n'
HEAD = "from toy import kernels\nfrom toy.gpu import sm\n"
MODULE = """\
{above}
class Layer({base}):
    GPUS = (120, 121)
    {member}
    def run(self):
        {first}
        if {gate}:
            out = kernels.fast({argument})
        {last}
"""
PARTS = {"above": "", "base": "", "member": "", "first": "", "argument": "", "last": ""}
PARTS |= {"gate": "sm() >= 120"}
# In each case, `BAD` is the GPU that is stopped. SM75 is none of ours, and is the control.
STOP = "assert sm() != BAD"
CASES = {
    "a long chain of calls": {
        "above": f"def a(): b()\ndef b(): c()\ndef c(): d()\ndef d(): e()\ndef e(): {STOP}",
        "first": "a()",
    },
    "a chain of files": {
        "above": "from toy.a import a",
        "first": "a()",
        "toy/a.py": "from toy.b import b\ndef a():\n    b()",
        "toy/b.py": "from toy.c import c\ndef b():\n    c()",
        "toy/c.py": f"def c(): {STOP}",
    },
    "a constructor": {"above": f"class C:\n    def __init__(self): {STOP}", "first": "C()"},
    "its own constructor": {"member": f"def __init__(self): {STOP}"},
    "a context manager": {
        "above": f"class C:\n    def __enter__(self): {STOP}",
        "first": "with C(): pass",
    },
    "a property": {"member": f"@property\n    def tile(self): {STOP}", "first": "size = self.tile"},
    "a method of a field": {
        "above": f"class C:\n    def check(self): {STOP}",
        "first": "self.helper.check()",
    },
    "a list of checks": {
        "above": f"def one(): {STOP}\nCHECKS = [one]",
        "first": "for check in CHECKS: check()",
    },
    **{
        f"a base class, by {owner}": {
            "above": "from toy.a import Base",
            "base": "Base",
            "first": f"{owner}.validate()",
            "toy/a.py": f"class Base:\n    def validate(self): {STOP}",
        }
        for owner in ("self", "super()")
    },
    "an argument": {"above": f"def tile(): {STOP}", "argument": "tile()"},
    "a look-up by name": {"first": "kernel = getattr(kernels, 'for_' + str(sm() == BAD))"},
    "a division": {"first": "size = 1 // int(sm() != BAD)"},
    "a loop": {"first": "while sm() == BAD: pass"},
    "a result that is dropped": {"last": "if sm() == BAD: out = None"},
    "the only caller": {"member": "def start(self):\n        if sm() != BAD: self.run()"},
    "an override in another file": {
        "toy/a.py": """
            from toy.k import Layer
            class Real(Layer):
                def run(self):
                    if sm() != BAD: super().run()
        """
    },
}
TABLE = {"above": "GPUS = {120, 121}", "gate": "sm() in GPUS"}
TABLES_CHANGED_ELSEWHERE = [
    (TABLE, "from toy import k\nk.GPUS.discard(121)"),
    (TABLE, "from toy import k\nk.GPUS = {120}"),
    (TABLE | {"above": "GPUS = {120, 121}\nfrom toy.a import *"}, "GPUS = {120}"),
    ({"gate": "sm() in self.GPUS"}, "from toy.k import Layer\nclass Real(Layer):\n    GPUS = ()"),
]


def state(one_fix, case, bad=121):
    files = {name: text for name, text in case.items() if name.endswith(".py")}
    files["toy/k.py"] = MODULE.format(**PARTS | case)
    texts = {
        name: f"{HEAD}{dedent(text)}\n".replace("BAD", str(bad)) for name, text in files.items()
    }
    return one_fix(SITE).plan(texts).state


@pytest.mark.parametrize("name", CASES)
def test_code_that_stops_sm121(one_fix, name):
    assert state(one_fix, CASES[name], bad=121) == "drifted"
    assert state(one_fix, CASES[name], bad=75) == "landed"


@pytest.mark.parametrize(("case", "other"), TABLES_CHANGED_ELSEWHERE)
def test_a_table_that_another_file_changes(one_fix, case, other):
    assert state(one_fix, case | {"toy/a.py": ""}) == "landed"
    assert state(one_fix, case | {"toy/a.py": other}) == "drifted"


@pytest.mark.parametrize(("kernel", "wanted"), [("plain", "landed"), ("fast", "drifted")])
def test_a_copy_of_what_sm12x_must_not_reach(one_fix, kernel, wanted):
    code = f"""
        def run():
            if 90 <= sm() < 120:
                return kernels.fast()
            return other()
        def other():
            return kernels.{kernel}()
    """
    fix = one_fix(SITE + 'exclude = "reached"\nedit = [{ op = "narrow" }]\n')
    assert fix.plan({"toy/k.py": HEAD + dedent(code)}).state == wanted


@pytest.mark.parametrize(("gpu", "wanted"), [(90, "needed"), (121, "drifted")])
def test_an_arm_for_sm121_is_not_shut_out(one_fix, gpu, wanted):
    code = f"""
        def run():
            if sm() == 120:
                kernels.fast()
            elif sm() == {gpu}:
                kernels.own()
    """
    assert one_fix(SITE).plan({"toy/k.py": HEAD + dedent(code)}).state == wanted


@pytest.mark.parametrize(("last", "wanted"), [(130, "landed"), (110, "drifted")])
def test_a_check_in_the_landmarks_own_branch_that_stops_both_gpus(one_fix, last, wanted):
    code = f"""
        def check():
            assert sm() <= {last}
        def run(small):
            if small:
                check()
                kernels.fast(3 if sm() >= 120 else 4)
    """
    site = SITE.replace('"kernels.fast"', '"kernels.fast($n)"') + 'exclude = "$n > 3"\n'
    assert one_fix(site).plan({"toy/k.py": HEAD + dedent(code)}).state == wanted


@pytest.mark.parametrize(("gpu", "wanted"), [(75, "landed"), (121, "drifted")])
def test_a_value_that_sm121_never_gets_to_use(one_fix, gpu, wanted):
    code = f"""
        def run():
            stages = 3 if sm() >= 120 else 4
            if sm() != {gpu}:
                kernels.fast(stages)
    """
    site = SITE.replace('"kernels.fast"', '"stages = $n"') + 'exclude = "$n > 3"\n'
    assert one_fix(site).plan({"toy/k.py": HEAD + dedent(code)}).state == wanted
