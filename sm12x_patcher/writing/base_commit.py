"""A target's files as a git commit, byte for byte."""

import tempfile
import uuid
from typing import IO

from sm12x_patcher.system.git import Repository, data, quoted
from sm12x_patcher.text import encode
from sm12x_patcher.trees.layout import parse_version
from sm12x_patcher.trees.target import Target
from sm12x_patcher.trees.view import StoredTree

# Fixed, so that a release gives the same commit on every machine.
_COMMITTER = b"sm12x <sm12x@localhost> 1735689600 +0000"


def base_commit(repository: Repository, target: Target, *, parent: str | None = None) -> str:
    """Makes the commit and returns its id. It gets the release's tag, if that is free.

    No branch, index or work tree changes. Fast-import heeds no ignore rule, attribute or
    identity, any of which would alter or stop `git add` and `git commit`.
    """
    scratch = f"refs/sm12x/{uuid.uuid4().hex}"
    name = f"{target.engine.name} {target.version or '(unknown version)'}"
    with tempfile.TemporaryFile() as stream:
        stream.write(b"commit %s\ncommitter %s\n" % (scratch.encode(), _COMMITTER))
        stream.write(data(encode(f"Import {name}\n\nSm12x-Base: {name}\n")))
        if parent:
            stream.write(encode(f"from {repository.commit_of(parent)}\ndeleteall\n"))
        _write_files(stream, target)
        repository.run(
            "-c", "pack.compression=1", "fast-import", "--quiet", "--depth=0", stdin=stream
        )
    commit = repository.run("rev-parse", scratch)
    # The engines' builds take their version from the nearest tag.
    if version := parse_version(target.version or ""):
        tag = "refs/tags/" + target.engine.tag.replace("{version}", str(version))
        if repository.commit_of(tag) is None:
            repository.run("update-ref", tag, commit)
    repository.run("update-ref", "-d", scratch)
    return commit


def _write_files(stream: IO[bytes], target: Target) -> None:
    tree = target.tree
    paths = tree.paths()
    tree.prefetch(paths)
    for path in paths:
        if (content := tree.read(path)) is not None:
            mode = 755 if isinstance(tree, StoredTree) and tree.is_executable(path) else 644
            stream.write(encode(f"M {mode} inline {quoted(target.real_path(path))}\n"))
            stream.write(data(content))
