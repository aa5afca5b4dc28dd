"""The format of `sm12x.toml`, at the top of a patch set."""

from typing import Literal

from sm12x_patcher.patchsets.engine import Strict

MANIFEST = "sm12x.toml"


class Manifest(Strict, frozen=True, kw_only=True):
    format: Literal[1] = 1
    # The sets that lie under this one: "bundled", or folders relative to this file.
    extends: tuple[str, ...] = ()
    # For `wheel`: as --drop-requirement and --set-requirement.
    drop_requirements: tuple[str, ...] = ()
    set_requirements: tuple[str, ...] = ()
