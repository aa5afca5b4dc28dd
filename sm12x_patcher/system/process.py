"""Runs other programs: each is logged, has a time limit, and leaves no child behind."""

import os
import shlex
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.system.credentials import without_credentials
from sm12x_patcher.system.log import log

DEFAULT_TIMEOUT = 600
_STDERR = 2


class CannotRun(Sm12xError):
    """A program did not start."""


class TimedOut(Sm12xError):
    """A program was stopped at its time limit."""


class Finished(NamedTuple):
    # Negative for the signal that ended it.
    code: int
    out: str
    err: str


def log_command(command: Sequence[str | Path]) -> None:
    log.info("+ %s", without_credentials(shlex.join(map(str, command))))


def run(
    command: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    show_output: bool = False,
) -> Finished:
    """Run a program to its end, with no input. With `show_output`, all it prints goes to stderr."""
    log_command(command)
    output = _STDERR if show_output else subprocess.PIPE
    try:
        child = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,
        )
    except OSError as error:
        raise CannotRun(f"Cannot run {command[0]}: {error.strerror}.") from error
    with child:
        try:
            out, err = child.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise TimedOut(f"{command[0]} was stopped after its limit of {timeout:g} s.") from None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
    return Finished(child.returncode, os.fsdecode(out or b""), os.fsdecode(err or b""))
