"""Git and quilt, as a user runs them."""

import os
import shutil
import subprocess

import pytest

from tests.support.folders import write


def git(root, *args, stdin=None):
    done = subprocess.run(["git", "-C", root, *args], input=stdin, capture_output=True, check=True)
    return done.stdout.decode().rstrip("\n")


def commit(root, files, message=None, *, tag=None):
    """Write the files and commit them, in a new repository if there is none. Return `root`."""
    write(root, files)
    if not (root / ".git").exists():
        git(root, "init", "--quiet", "--initial-branch=main")
    git(root, "add", "--all")
    git(root, "commit", "--quiet", "--allow-empty", "--message", message or tag or "Work")
    if tag:
        git(root, "tag", "--annotate", "--message", tag, tag)
    return root


def head(root):
    return git(root, "rev-parse", "HEAD")


def subjects(root, revisions="HEAD"):
    return git(root, "log", "--reverse", "--format=%s", revisions).splitlines()


def quilt_push(root, series):
    if not shutil.which("quilt"):
        pytest.skip("quilt is not installed")
    command = ["quilt", "--quiltrc", "-", "push", "-a", "--fuzz=0"]
    # Else patch strips the carriage returns from a diff of CRLF files.
    settings = {"QUILT_PATCHES": str(series), "QUILT_PATCH_OPTS": "--binary"}
    subprocess.run(command, cwd=root, env=os.environ | settings, check=True, capture_output=True)
    shutil.rmtree(root / ".pc")
