"""What `status --explain` says of a recipe."""

import pytest

from sm12x_patcher.planning.explanation import explain_fix

SITE = '[[site]]\npaths = "toy/k.py"\nscope = "run"\nfind = "fast($rows)"\n'
CODE = "from toy.gpu import sm\nfrom vendor import fast, is_spark\ndef run(x):\n    if %s:\n        fast(x.n)\n"  # noqa: E501
TEXT = r"""
[[text_site]]
within = "csrc/*"
find = 'CHECK\((?P<gate>[^;]*)\);'
given = { arch = "sm" }
broken = 'arch == 120'
code = "arch / 10 == 12"
"""


@pytest.mark.parametrize(
    ("body", "files", "phrases"),
    [
        (
            SITE,
            {"toy/k.py": CODE % "sm() == 120 and x.on"},
            [
                "reads needed",
                "matched toy/k.py:5 fast(x.n) $rows is x.n",
                "gate toy/k.py:4 sm() == 120 and x.on",
                "SM 80 89 90 100 103 110 False SM 120 A SM 121 False -> A after the edit",
                "unknown A = x.on",
                "+ if sm() in (120, 121) and x.on:",
                "the edit meets the goal",
            ],
        ),
        (
            SITE,
            {"toy/k.py": CODE % "sm() >= 120 and not is_spark()"},
            ["reads drifted", "SM 120 121 not A", "A = vendor.is_spark() (may depend on the GPU)"],
        ),
        (SITE, {"toy/k.py": CODE % "sm() >= 120"}, ["SM 120 121 True", "without our marker"]),
        (
            SITE,
            {"toy/k.py": CODE % "x" + "    fast(2)\n"},
            ["matches in 2 places", "see toy/k.py:5 fast(x.n)", "see toy/k.py:6 fast(2)"],
        ),
        ('feature.text = "fast"\n' + SITE, {}, ["reads absent", "Its feature, `fast`, is not in"]),
        (
            TEXT,
            {"csrc/a.cu": "\nCHECK(arch == 120);\n"},
            ["gate csrc/a.cu:2 arch == 120", "SM 120 True SM 121 False -> True after the edit"],
        ),
        (TEXT, {"csrc/a.cu": "CHECK(ok());\n"}, ["neither the broken", "csrc/a.cu:1 CHECK(ok());"]),
    ],
)
def test_explanation(one_fix, body, files, phrases):
    loaded = one_fix(body)
    text = " ".join(explain_fix(loaded.target(files), loaded.fix).split())
    assert [phrase for phrase in phrases if phrase not in text] == [], text
