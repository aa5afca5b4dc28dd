"""Releases of the toy engine, and a set that starts empty and takes a user's diffs."""

import shutil

from sm12x_patcher.diffs.make import make_diff
from tests.support.folders import write
from tests.support.reports import states

TILE = "def tile(n):\n    size = 64\n\n    if n > 8:\n        size = 128\n    return size\n"


def diff(path, before, after):
    return make_diff({path: tuple(text and text.encode() for text in (before, after))})


class Project:
    def __init__(self, root, sm12x):
        self.root, self.sm12x, self.set = root, sm12x, root / "set"
        self.base = self.release("1.0", {"toy/tile.py": TILE})

    def release(self, version, files, *, source=False):
        folder = self.root / version
        metadata = "PKG-INFO" if source else f"toy-{version}.dist-info/METADATA"
        write(folder, {"toy/__init__.py": "", metadata: f"Version: {version}\n", **files})
        return folder

    def take(self, files, *options):
        folder = self.root / "inbox"
        shutil.rmtree(folder, ignore_errors=True)
        write(folder, files)
        return self.run("import", folder, "--base", self.base, "--engine", "toy", *options)

    def run(self, *args):
        return self.sm12x(*args, "--set", self.set)

    def states(self, target):
        return states(self.run("status", target, "--json"))
