"""A target's files as a git commit, byte for byte."""

from collections.abc import Iterator

from sm12x_patcher.system.git import EXECUTABLE_FILE, PLAIN_FILE, NewCommit, Repository
from sm12x_patcher.trees.layout import parse_version
from sm12x_patcher.trees.receipts import BASE_TRAILER
from sm12x_patcher.trees.target import Target

# Fixed, so that a release gives the same commit on every machine.
_IDENTITY = "sm12x <sm12x@localhost> 1735689600 +0000"


def base_commit(repository: Repository, target: Target) -> str:
    """Store the target as a commit with no parent, and return its id.

    It gets the release's tag if that is free, as the engines' builds take their version from it.
    """
    name = f"{target.engine.name} {target.version or '(unknown version)'}"
    message = f"Import {name}\n\n{BASE_TRAILER}: {name}\n"
    commit = repository.write_commits(
        None, [NewCommit(_IDENTITY, _IDENTITY, message, _files(target))]
    )
    if version := parse_version(target.version or ""):
        tag = "refs/tags/" + target.engine.tag.replace("{version}", str(version))
        if repository.commit_of(tag) is None:
            repository.run("update-ref", tag, commit)
    return commit


def _files(target: Target) -> Iterator[tuple[str, str, bytes]]:
    tree = target.tree
    paths = tree.paths()
    tree.prefetch(paths)
    for path in paths:
        if (content := tree.read(path)) is not None:
            mode = EXECUTABLE_FILE if tree.is_executable(path) else PLAIN_FILE
            yield target.real_path(path), mode, content
