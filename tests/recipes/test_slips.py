"""A recipe that can never match is refused on load. `verify` names a key that has no effect."""

import pytest

from sm12x_patcher import Sm12xError
from sm12x_patcher.planning.examples import failed_examples
from tests.support.toy import ENGINE

SITE = '[[site]]\nfind = "f($x)"\n'
TEXT = '[[text_site]]\nbroken = "a"\nfixed = "b"\ncode = "b"\n'


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('[[site]]\nfind = "if x:"', "add `...` after the colon"),
        ('[[site]]\nfind = "elif x: ..."', "write an `elif` as `if TEST: ...`"),
        ('[[site]]\nfind = "# fast path"', "comments are not searched"),
        ('[[site]]\nfind = "def run(...)"', "name a function or a class in `scope`"),
        ('[[site]]\nfind = "self.$name"', "$name can stand for an expression, but not"),
        ('[[site]]\nfind = "f($key=1)"', "$key can stand for an expression, but not"),
        (SITE + 'scope = "K::run()"', "such as 'function' or 'Class.method'"),
        (SITE + 'within = "toy/layers"', "For a folder, end it with '/*'"),
        (SITE + 'exclude = "has($x, Kind.BIG)"', "put Kind.BIG in quotes"),
        (SITE + 'doubt = "known($x, $x)"', "Write known($x)"),
        (SITE + 'doubt = "known()"', "Write known($x)"),
        (SITE + 'exclude = "reached()"', "write `reached` without brackets"),
        ('exists = "after 1.0"\n' + SITE, "write a range of versions"),
        (TEXT + 'within = "csrc"\nfind = "a"', "For a folder, end it with '/*'"),
        (TEXT + 'within = "csrc/*"\nfind = "\\bcheck"', "Use single quotes"),
        (TEXT + 'within = "csrc/*"\nfind = "// why"', "comments are not searched"),
        (TEXT + 'within = "toy/*"\nfind = "a"\npaths = "toy/k.py"', "Write a [[site]]"),
    ],
)
def test_what_can_never_work_is_refused(one_fix, body, message):
    with pytest.raises(Sm12xError) as refusal:
        one_fix(body)
    assert message in str(refusal.value)
    assert "__hole" not in str(refusal.value)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("gpu.sm121", "gpu.sm_121", "'sm_121' is not valid: write sm120 or sm121"),
        ('"{python}"', '"{pyhton}"', "Did you mean 'python'?"),
        ("gpu.sm120", 'override = [{ versions = "before 2", reason = "r" }]\ngpu.sm120', "range"),
    ],
)
def test_a_slip_in_the_build_table_is_refused(one_fix, old, new, message):
    with pytest.raises(Sm12xError) as refusal:
        one_fix(SITE, {"recipes/toy/engine.toml": ENGINE.replace(old, new)})
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("body", "key"),
    [
        (SITE + 'edit = [{ op = "widen", imports = ["import os"] }]', "site[0].edit[0].imports"),
        (SITE + 'edit = [{ op = "insert", code = "pass" }, { op = "widen" }]', "site[0].edit[1]"),
        (SITE + 'exclude = "reached"\nlike = 100', "site[0].like"),
        (SITE + 'shared = true\nedit = [{ op = "insert", code = "pass" }]', "site[0].shared"),
        (SITE + 'paths = "toy/*.py"', "site[0].paths"),
        (SITE + 'paths = "python/toy/k.py"', "site[0].paths"),
        (SITE + 'paths = "toy/k.py"\nwithin = "toy"', "site[0].within"),
        ('[[site]]\nfind = ["f()", "self.$name"]', "site[0].find"),
        ('exists = ">=1"\n' + SITE, "exists"),
    ],
)
def test_a_key_with_no_effect_loads_and_is_reported(one_fix, body, key):
    loaded = one_fix(body)
    [problem] = failed_examples(loaded.engine, loaded.fix)
    assert problem.startswith(f"f: key '{key}' has no effect: ")
