"""Moves a fork made by `apply --commit` to a new base, on a new branch."""

import os
import shlex
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sm12x_patcher.errors import AttentionError, Sm12xError
from sm12x_patcher.patchsets.choice import Choice, conflict
from sm12x_patcher.patchsets.fix import Fix
from sm12x_patcher.patchsets.patchset import PatchSet, Sets, open_sets
from sm12x_patcher.planning.planner import DEFAULTS, plan
from sm12x_patcher.system.git import GitError, Repository, safe_ref
from sm12x_patcher.trees.layout import parse_version, tag_version
from sm12x_patcher.trees.opening import open_target
from sm12x_patcher.trees.receipts import DIGEST_TRAILER, FIX_TRAILER
from sm12x_patcher.trees.revisions import open_revision
from sm12x_patcher.trees.target import Target
from sm12x_patcher.workflows.rebase_report import RebaseReport, describe_fix
from sm12x_patcher.writing import receipt
from sm12x_patcher.writing.base_commit import base_commit
from sm12x_patcher.writing.commits import (
    commit_steps,
    committer_variables,
    digest_of,
    open_checkout,
)
from sm12x_patcher.writing.transaction import locked

# Past this, the commits are taken for upstream's and not the user's.
MOST_COMMITS = 1000


class _Commit(NamedTuple):
    id: str
    fix: str
    digest: str
    subject: str


def rebase_fork(
    engine: str,
    onto: str | Path,
    fork: str | Path,
    *,
    branch: str | None = None,
    base: str | None = None,
    patch_set: Sets = None,
    choice: Choice = DEFAULTS,
    dry_run: bool = False,
    keep_going: bool = False,
    index_url: str | None = None,
) -> RebaseReport:
    """Applies the fork's fixes afresh on `onto`, a ref or a release, and replays the rest."""
    patch_set = open_sets(patch_set)
    root = Path(fork)
    repository = open_checkout(root)
    with nullcontext() if dry_run else locked(root) as folder:
        current = open_target(root, patch_set, engine=engine)
        fixes = patch_set.fixes(current.engine)
        choice.check(fixes)
        if folder and repository.run("status", "--porcelain", "--untracked-files=no"):
            raise AttentionError(f"{root} has uncommitted changes. Commit or stash them first.")
        target, new_base = _open_base(repository, current, str(onto), patch_set, index_url)
        old_base = _old_base(repository, current, new_base, base)
        commits = _commits_since(repository, old_base)
        known = {fix.id for fix in fixes}
        own = [commit for commit in commits if commit.fix not in known]
        carried = _carried({commit.fix for commit in commits}, fixes, choice)
        planned = plan(target, patch_set, carried, edit=True)
        name = branch or f"sm12x-{_short_name(target, new_base)}"
        report = RebaseReport(
            engine=target.engine.name,
            old=old_base,
            new=new_base or target.label,
            fixes=[describe_fix(target, patch_set, entry) for entry in planned.fixes],
            branch=name,
            replayed=[commit.subject for commit in own],
            notices=[*(folder.notices if folder else ()), *planned.notices],
            problems=[f"{entry.fix.id}: {entry.state}" for entry in planned.blocked],
        )
        report.problems += (
            f"The commit '{commit.subject}' has been changed since sm12x made it. "
            "Only a commit of your own can carry such a change."
            for commit in commits
            if commit.fix in known and commit.digest not in ("", digest_of(repository, commit.id))
        )
        if report.problems and not keep_going:
            report.notices.append("Put that right, or leave it behind with --keep-going.")
        elif folder:
            report.new = new_base or base_commit(repository, target)
            if report.new == old_base and branch is None:
                report.branch, report.replayed = None, []
                report.notices.append(f"The fork is on {onto} already.")
                return report
            tip = commit_steps(repository, report.new, target, planned.steps)
            _make_branch(repository, name)
            # Before the replay, as a run that follows a killed one may find nothing left to do.
            entries = [receipt.record(step, target.version) for step in planned.steps]
            folder.write(receipt.rewritten(current, entries))
            report.problems += _replay(repository, name, old_base, tip, own)
            report.changed = True
    return report


def _open_base(
    repository: Repository, fork: Target, onto: str, patch_set: PatchSet, index_url: str | None
) -> tuple[Target, str | None]:
    """The new base, and its commit where the fork has one."""
    engine = fork.engine
    is_path = os.path.exists(onto)
    if "==" not in onto and " " not in onto and (commit := repository.commit_of(onto)):
        return open_revision(repository, onto, engine), commit
    if parse_version(onto) and not is_path:
        tag = engine.tag.replace("{version}", onto)
        if commit := repository.commit_of(tag):
            return open_revision(repository, tag, engine), commit
        if not onto.startswith("v"):
            onto = f"{engine.name}=={onto}"
    if not (is_path or "==" in onto or onto == engine.name):
        raise Sm12xError(
            f"{repository.folder} has no branch, tag or commit '{onto}'. "
            f"Fetch it with git first, or name a release, as in {engine.name}=={engine.pin}."
        )
    target = open_target(onto, patch_set, engine=engine.name, index_url=index_url)
    # The user's commits name real paths, so the package stays where the fork has it.
    return replace(target, prefix=fork.prefix, installs=fork.installs), None


def _old_base(repository: Repository, fork: Target, new_base: str | None, given: str | None) -> str:
    """The newest commit under HEAD that is known to be upstream's."""
    history = repository.run("rev-list", "--topo-order", "HEAD").split()
    if given is not None:
        if (commit := repository.commit_of(given)) is None or commit not in history:
            raise Sm12xError(f"--base {given} is not a commit under HEAD in {repository.folder}.")
        return commit
    first_fix = repository.run("rev-list", f"--grep=^{FIX_TRAILER}: ", "HEAD").split()[-1:]
    under = first_fix[0] if first_fix else "HEAD"
    candidates = {history[-1]}
    # A release tag may sit on a branch of its own, past the point shared with the new base.
    layout = "--format=%(refname:strip=2) %(objectname) %(*objectname)"
    for line in repository.run("tag", layout, "--merged", under).splitlines():
        tag, *objects = line.split()
        if (version := tag_version(fork.engine, tag)) and not version.local:
            candidates.update(objects)
    if new_base:
        with suppress(GitError):  # The two may share no history.
            candidates.add(repository.run("merge-base", "HEAD", new_base))
    position, commit = next(pair for pair in enumerate(history) if pair[1] in candidates)
    if position > MOST_COMMITS:
        raise Sm12xError(
            f"More than {MOST_COMMITS} commits look like your own. "
            "Name the last of upstream's with --base."
        )
    return commit


def _commits_since(repository: Repository, base: str) -> list[_Commit]:
    """Oldest first. As in `git rebase`, merges are flattened."""
    keys = (FIX_TRAILER, DIGEST_TRAILER)
    trailers = "".join(f"%(trailers:key={key},valueonly,separator=%x2c)%x1f" for key in keys)
    layout = f"--format=%H%x1f{trailers}%s"
    order = ["--reverse", "--topo-order", "--no-merges", "--no-show-signature"]
    log = repository.run("log", "-z", *order, layout, f"{base}..HEAD", "--")
    return [_Commit(*line.split("\x1f", 3)) for line in log.split("\0") if line]


def _carried(committed: set[str], fixes: Sequence[Fix], choice: Choice) -> Choice:
    """The fork's own fixes take the place of the defaults."""
    named = [fix for fix in fixes if fix.id in choice.named]
    ids = [fix.id for fix in named] + [
        fix.id
        for fix in fixes
        if fix.id in committed and choice.shows(fix) and not any(conflict(fix, n) for n in named)
    ]
    return Choice(only=ids, skip=choice.skip if ids else [fix.id for fix in fixes])


def _short_name(target: Target, commit: str | None) -> str:
    version = parse_version(target.version or "")
    released = version and not (version.is_devrelease or version.local)
    return commit[:8] if commit and not released else str(version or "rebased")


def _make_branch(repository: Repository, branch: str) -> None:
    """At HEAD. One that a killed or aborted run left there, and never moved, is used again."""
    ref = f"refs/heads/{safe_ref(branch)}"
    if repository.commit_of(ref) is None:
        repository.run("branch", "--no-track", "--create-reflog", branch, "HEAD")
        return
    here = repository.run("branch", "--points-at=HEAD", "--format=%(refname)").splitlines()
    moves = repository.run("reflog", "--format=%gs", ref, "--").splitlines()
    if ref not in here or len(here) < 2 or len(moves) != 1:
        raise Sm12xError(f"The branch {branch} exists already. Name a new one with --branch.")


def _replay(
    repository: Repository, branch: str, base: str, tip: str, commits: Sequence[_Commit]
) -> list[str]:
    """Has git rebase the branch, with only these commits on its list. Returns the problems."""
    with tempfile.NamedTemporaryFile("w") as todo:
        todo.write("".join(f"pick {commit.id}\n" for commit in commits) or "noop\n")
        todo.flush()
        # The variable wins over any editor of the user's.
        editor = {"GIT_SEQUENCE_EDITOR": f"cp {shlex.quote(todo.name)}"}
        settings = ["-c", "rebase.updateRefs=false", "-c", "rebase.missingCommitsCheck=ignore"]
        command = ["rebase", "--interactive", "--empty=drop", "--onto", tip, base, branch]
        try:
            repository.run(*settings, *command, env=editor | committer_variables(repository))
        except GitError:
            if not (conflicts := repository.run("diff", "--name-only", "--diff-filter=U")):
                raise
            stopped = repository.run("log", "-1", "--format=%s", "REBASE_HEAD", "--")
            return [
                f"Your commit '{stopped}' conflicts in {', '.join(conflicts.splitlines())}. "
                "Resolve that, `git add` the files and run `git rebase --continue`. "
                "To give up, run `git rebase --abort`."
            ]
    return []
