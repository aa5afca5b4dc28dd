"""Stops a probe's Python code from using the network or writing into the target.

This prevents accidents. It is no sandbox: compiled code and subprocesses are not watched.
"""

from __future__ import annotations

import os
import socket
import sys
from pathlib import Path
from typing import Any

_LOOKUPS = {"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"}
_SENDS = {"socket.connect", "socket.sendto", "socket.sendmsg"}
# Audit events that change a file, each with the positions of the paths that it changes.
_CHANGES = {
    "os.chmod": (0,),
    "os.link": (1,),
    "os.mkdir": (0,),
    "os.remove": (0,),
    "os.rename": (0, 1),
    "os.rmdir": (0,),
    "os.symlink": (1,),
    "os.truncate": (0,),
    "shutil.rmtree": (0,),
}


def guard(target: str, scratch: str) -> None:
    """Refuse, for the rest of this process, the network and changes below `target`."""

    def check_path(name: Any) -> None:
        if isinstance(name, int):
            return
        path = Path(os.path.realpath(os.fsdecode(name)))
        # The folder for temporary files may itself lie in the target.
        if path.is_relative_to(target) and not path.is_relative_to(scratch):
            raise PermissionError("A probe may not write into the target.")

    def check(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _LOOKUPS or (event in _SENDS and arguments[0].family != socket.AF_UNIX):
            raise PermissionError("A probe may not use the network.")
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
            check_path(arguments[0])
        for position in _CHANGES.get(event, ()):
            check_path(arguments[position])

    sys.addaudithook(check)


def move_caches(scratch: str) -> None:
    """Point the home folder, and the caches that a user may have put elsewhere, at `scratch`."""
    for name in (
        *("HOME", "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "CUDA_CACHE_PATH", "HF_HOME"),
        *("TRITON_HOME", "TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR"),
        *("VLLM_CACHE_ROOT", "FLASHINFER_WORKSPACE_BASE"),
    ):
        os.environ[name] = scratch
