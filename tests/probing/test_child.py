"""The code that runs in the engine's interpreter."""

import ast
import sys
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import dedent

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sm12x_patcher.patchsets.layers import BUNDLED
from sm12x_patcher.probing.child.sm12x_probe import NotRun, assigned, define_all
from sm12x_patcher.probing.child.sm12x_probe.lazy import EngineFinder
from sm12x_patcher.probing.copies import changed_copy
from sm12x_patcher.probing.runner import CHILD
from tests.support.folders import snapshot, write


def imported_packages(paths):
    names = set()
    for path in paths:
        # vLLM and SGLang run on Python 3.10.
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 10))):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names.add(node.module)
    return {name.partition(".")[0] for name in names}


def test_the_child_imports_only_the_standard_library():
    assert {"ast", "json"} <= imported_packages(CHILD.rglob("*.py")) <= sys.stdlib_module_names


def test_no_probe_imports_the_tool():
    packages = imported_packages(BUNDLED.glob("recipes/*/*.probe.py"))
    assert "sm12x_probe" in packages
    assert "sm12x_patcher" not in packages


@contextmanager
def lazily(main, **others):
    """Yield `lazy_toy.main`, in a package whose `__init__.py` cannot run whole."""
    modules = {"__init__": "import not_installed", "main": main, **others}
    with TemporaryDirectory() as folder:
        write(Path(folder), {f"lazy_toy/{name}.py": dedent(text) for name, text in modules.items()})
        finder = EngineFinder("lazy_toy", folder)
        sys.meta_path.insert(0, finder)
        try:
            yield import_module("lazy_toy.main")
        finally:
            sys.meta_path.remove(finder)
            for name in [name for name in sys.modules if name.startswith("lazy_toy")]:
                del sys.modules[name]


@pytest.mark.parametrize(
    "text",
    [
        "import not_installed\nraise SystemExit\nvalue = 2",
        "if True:\n    import not_installed\n    value = 2\nelse:\n    value = 3",
        "value = 1\ntry:\n    import not_installed\nexcept ImportError:\n    value = 2",
        "def abs(x): return 2\nvalue = abs(7)",
        "if False:\n    abs = None\nvalue = abs(-2)",
        "t = {}\nt['a'] = 1\nt.update(b=1)\nvalue = len(t)",
        "def f(x: not_installed.Tensor): return 2\nvalue = f(0)",
        "from .other import *\nvalue = two",
        "from . import other\nvalue = other.two",
        "def f():\n    from lazy_toy.other import two\n    return two\nvalue = f()",
        "def __getattr__(name): return 2",
        "class F:\n    open = 2\nclass G:\n    seen = F.open\nF.open = 0\nvalue = G.seen",
        "from typing import ClassVar, get_type_hints\nclass C:\n    a: ClassVar[int]\n"
        "value = len(get_type_hints(C)) + 1",
    ],
)
def test_a_name_has_the_value_that_an_import_would_give_it(text):
    with lazily(text, other="import not_installed\ntwo = 2") as module:
        assert module.value == 2


def test_a_function_is_not_hidden_by_the_submodule_of_its_name():
    with lazily("def main(): return 2", __init__="from .main import main"):
        assert sys.modules["lazy_toy"].main() == 2


def test_a_failed_definition_fails_each_time_with_its_cause():
    with lazily("value = {}['key']") as module:
        for _ in range(2):
            with pytest.raises(RuntimeError, match="KeyError: 'key'"):
                getattr(module, "value", None)


def test_define_all_runs_the_registrations():
    with lazily("import not_installed\nseen = []\nlist.append(seen, 1)") as module:
        define_all(module)
        assert module.seen == [1]


def test_assigned_runs_one_statement_and_refuses_to_guess():
    with lazily("LIMIT = 8\ndef f(n):\n    a = n < LIMIT\n    b = 1\n    b = 2") as module:
        assert [assigned(module, "a", n=n) for n in (7, 8)] == [True, False]
        with pytest.raises(NotRun, match="2 times"):
            assigned(module, "b")


FORMS = [
    "{new} = {one} + {other}",
    "{new} = {one}\nif {other} % 2:\n    {new} += 3",
    "if {one} > {other}:\n    {new} = 5\nelif {one} % 3:\n    {new} = 7\nelse:\n    {new} = {one}",
    "def f{new}():\n    return {one} * 2\n{new} = f{new}() - {other}",
    "class C{new}:\n    field = {one} + 1\n{new} = C{new}.field",
    "t{new} = [{one}]\nt{new}.append({other})\n{new} = sum(x + {one} for x in t{new})",
    "try:\n    {new} = {one} // ({other} % 2)\nexcept ZeroDivisionError:\n    {new} = 11",
]


@given(st.randoms(use_true_random=False))
def test_names_have_their_values_in_any_order_of_use(random):
    names, lines = ["v0"], ["v0 = 1"]
    for number in range(1, 9):
        uses = {"one": random.choice(names), "other": random.choice(names)}
        lines.append(random.choice(FORMS).format(new=f"v{number}", **uses))
        names.append(f"v{number}")
    whole = {}
    exec("\n".join(lines), whole)
    random.shuffle(names)
    with lazily("\n".join(lines)) as module:
        assert [getattr(module, name) for name in names] == [whole[name] for name in names]


def test_a_copy_has_changed_new_and_deleted_files_and_spares_the_original(tmp_path):
    files = {"p/a.py": b"a", "p/.hidden": b"h", "p/s/b.py": b"b", "p/s/c.py": b"c"}
    original = write(tmp_path / "original", files)
    changes = {"p/s/b.py": b"B", "p/s/c.py": None, "p/new/d.py": b"d", "csrc/k.cu": b"k"}
    copy = changed_copy(original, "p", changes, tmp_path / "copy")
    assert snapshot(copy) == {
        "p/a.py": b"a",
        "p/.hidden": b"h",
        "p/s/b.py": b"B",
        "p/new/d.py": b"d",
    }
    assert snapshot(original) == files
