"""How a fix's behaviour is stated."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.behaviour.lifting import GFX12, NVIDIA, Gpu


@dataclass(frozen=True)
class Case:
    fix: str
    # From a tree, the files of the fix's sites and a GPU: what the code does, by scenario.
    observe: Callable[..., dict]
    # GPUs -> the scenarios that the fix is about, and what must happen in them. Others stay.
    # In place of the scenarios, another GPU: they must then behave as that one always did.
    promise: dict[tuple[Gpu, ...], dict | Gpu]
    # The first and the last release that need the fix.
    needed: tuple[str, str]
    # A release with upstream's own fix.
    landed: str = ""
    gpus: tuple[Gpu, ...] = (*NVIDIA, GFX12)
