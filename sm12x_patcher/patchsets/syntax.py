"""The Python that recipes hold: code in which `$name` stands for a piece of the source."""

import ast
import re
from functools import cache
from textwrap import dedent

HOLE = "__hole_"
# String literals come first, so that a `$` inside one stays text.
_HOLES = re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|\$(\w+)""")


def with_holes(code: str) -> str:
    """Return the code as valid Python, in which each `$name` is an ordinary name."""
    return _HOLES.sub(lambda found: found[1] or HOLE + found[2], dedent(code).strip())


def holes(code: str) -> set[str]:
    """Return the names that the code writes with a `$`."""
    return {name for _, name in _HOLES.findall(code) if name}


@cache
def parse_block(code: str) -> ast.Module:
    return ast.parse(with_holes(code))


@cache
def parse_expression(code: str) -> ast.expr:
    return ast.parse(f"({with_holes(code)}\n)", mode="eval").body


def is_ellipsis(node: object) -> bool:
    """Tell whether a node is `...`, as an expression or as a statement."""
    if isinstance(node, ast.Expr):
        node = node.value
    return isinstance(node, ast.Constant) and node.value is Ellipsis


def parse_pattern(code: str) -> ast.expr | ast.stmt:
    body = parse_block(code).body
    if len(body) != 1:
        raise SyntaxError("a pattern is one expression or one statement")
    return body[0].value if isinstance(body[0], ast.Expr) else body[0]
