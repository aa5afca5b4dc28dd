"""What `status` and `apply` make of the matcher's results."""

import os

from tests.support.project import diff

FUNCTIONS = "".join(f"def f{n}(x):\n    y = {n} + 64\n    return y * x\n\n\n" for n in range(3))
SCRIPT = """\
diff --git a/toy/run.sh b/toy/run.sh
new file mode 100755
--- /dev/null
+++ b/toy/run.sh
@@ -0,0 +1 @@
+exit 0
"""


def test_every_drifted_hunk_is_shown(toy):
    toy.base = toy.release("1.1", {"toy/m.py": FUNCTIONS})
    toy.take({"a.patch": diff("toy/m.py", FUNCTIONS, FUNCTIONS.replace("64", "32"))})
    later = toy.release("2.0", {"toy/m.py": FUNCTIONS.replace("64", "x.size", 2)})
    out = toy.run("status", later).out
    assert "One more hunk has drifted" in " ".join(out.split())
    assert "y = 0 + x.size" in out and "y = 1 + x.size" in out and "y = 2" not in out


def test_close_variant_shows_only_the_difference(toy):
    ours = FUNCTIONS.replace("0 + 64", "0 + min(x, 64, 1)")
    toy.base = toy.release("1.1", {"toy/m.py": FUNCTIONS})
    toy.take({"a.patch": diff("toy/m.py", FUNCTIONS, ours)})
    later = toy.release("2.0", {"toy/m.py": ours.replace("64, 1", "64, 2")})
    assert toy.states(later) == {"a": "drifted"}
    out = toy.run("status", later).out
    assert "Probably landed" in out and "base:" not in out
    assert "-y = 0 + min(x, 64, 1)" in out and "+y = 0 + min(x, 64, 2)" in out


def test_new_script_is_executable_on_a_later_release(toy):
    toy.take({"a.patch": SCRIPT})
    later = toy.release("2.0", {})
    assert toy.run("apply", later).code == 0
    assert os.access(later / "toy/run.sh", os.X_OK)
