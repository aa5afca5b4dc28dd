"""Finds where upstream's commits end in a fork, and the user's begin."""

from contextlib import suppress
from typing import NamedTuple

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.patchsets.engine import Engine
from sm12x_patcher.system.git import GitError, Repository
from sm12x_patcher.trees.layout import tag_version
from sm12x_patcher.trees.receipts import BASE_TRAILER, FIX_TRAILER
from sm12x_patcher.writing.commits import committer_variables
from sm12x_patcher.writing.messages import NOBODY

# Past this, the commits are taken for upstream's and not the user's.
MOST_COMMITS = 1000
_MOST_NAMED = 5


class OldBase(NamedTuple):
    commit: str
    # Changes of the user's that may lie at or under that commit, where they would be lost.
    problems: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()


def find_old_base(
    repository: Repository, engine: Engine, new_base: str | None, given: str | None
) -> OldBase:
    """Return the newest commit under HEAD that is upstream's."""
    history = repository.run("rev-list", "--topo-order", "HEAD").split()
    if given is not None:
        if (commit := repository.commit_of(given)) is None or commit not in history:
            raise Sm12xError(f"--base {given} is not a commit under HEAD in {repository.folder}.")
        return OldBase(commit)
    certain = {history[-1]}
    if new_base:
        with suppress(GitError):  # The two may share no history.
            certain.add(repository.run("merge-base", "HEAD", new_base))
    surely_upstreams = next(commit for commit in history if commit in certain)
    layout = f"--format=%ce%x1f%(trailers:key={BASE_TRAILER},valueonly,separator=%x2c)"
    committer, release = _log(repository, "-1", layout, surely_upstreams)[0].split("\x1f")
    # A release that we imported is one commit, so no tag above it is upstream's.
    tags = {} if release else _release_tags(repository, engine)
    base = next(commit for commit in history if commit in certain or commit in tags)
    if history.index(base) > MOST_COMMITS:
        raise Sm12xError(
            f"More than {MOST_COMMITS} commits look like your own. "
            "Name the last of upstream's with --base."
        )
    if release and committer != NOBODY[1]:
        problem = (
            f"The commit 'Import {release}' has been changed since sm12x made it. Move your "
            f"change into a commit of your own or, if there is none, give --base {base[:12]}."
        )
        return OldBase(base, problems=(problem,))
    if base == surely_upstreams:
        return OldBase(base)
    return _checked_tag(repository, tags[base], base, surely_upstreams, new_base)


def _release_tags(repository: Repository, engine: Engine) -> dict[str, str]:
    """Return the tags under the fork's first fix that look like releases, by their objects."""
    fix_commits = repository.run("rev-list", f"--grep=^{FIX_TRAILER}: ", "HEAD").split()
    under = f"{fix_commits[-1]}^" if fix_commits else "HEAD"
    if repository.commit_of(under) is None:
        return {}
    layout = "--format=%(refname:strip=2) %(objectname) %(*objectname)"
    tags = {}
    for line in repository.run("tag", layout, "--merged", under).splitlines():
        tag, *objects = line.split()
        if (version := tag_version(engine, tag)) and not version.local:
            tags.update(dict.fromkeys(objects, tag))
    return tags


def _checked_tag(
    repository: Repository, tag: str, base: str, surely_upstreams: str, new_base: str | None
) -> OldBase:
    """Check that a tag is upstream's. It may be on a release branch, or it may be the user's."""
    span = [f"{surely_upstreams}..{base}"]
    if new_base:
        # A commit whose change the new base has too is not lost.
        span = ["--cherry-pick", "--right-only", f"{new_base}...{base}", f"^{surely_upstreams}"]
    below = [line.split("\x1f", 2) for line in _log(repository, "--format=%H%x1f%ce%x1f%s", *span)]
    users = {committer_variables(repository)["GIT_COMMITTER_EMAIL"]}
    users.update(_log(repository, "--format=%ce", f"{base}..HEAD"))
    own = [(commit, subject) for commit, committer, subject in below if committer in users]
    if not own:
        return OldBase(base, notices=(f"The tag {tag} is taken for upstream's last commit.",))
    named = ", ".join(f"'{subject}'" for _, subject in own[:_MOST_NAMED])
    if len(own) > _MOST_NAMED:
        named += f" and {len(own) - _MOST_NAMED} more"
    problem = (
        f"Commits of yours lie under the tag {tag}: {named}. To carry them, give "
        f"--base {own[-1][0][:12]}~. If they are upstream's, give --base {tag}."
    )
    return OldBase(base, problems=(problem,))


def _log(repository: Repository, *options: str) -> list[str]:
    log = repository.run("log", "-z", "--topo-order", "--no-show-signature", *options, "--")
    return log.split("\0")[:-1]
