"""One module of the toy engine in several releases, and a patch with three hunks to it."""

import re

BASE = """\
def tile(rows):
    size = 64
    return min(size, rows)


def warps(rows):
    count = 4
    return count * rows


def stages(rows):
    depth = 3
    return depth + rows
"""
MINE = BASE.replace("= 64", "= 32").replace("= 4", "= 2").replace("= 3\n", "= 1\n")
# Upstream changes two of the three values too.
CLASHING = BASE.replace("= 64", "= 128").replace("= 3\n", "= 5\n")
RESOLVED = MINE.replace("= 32", "= 48")
# Upstream has taken the patch, and then goes on editing its lines.
EDITED_AFTER_LANDING = MINE.replace("= 32", "= 16")


def release_files(version, tile):
    return {
        "pyproject.toml": "",
        "toy/__init__.py": f'__version__ = "{version}"\n',
        "toy/tile.py": tile,
    }


def take_patched_side(path):
    text = path.read_text()
    path.write_text(re.sub(r"(?ms)^<{7} .*?^={7}\n(.*?)^>{7} [^\n]*\n", r"\1", text))
