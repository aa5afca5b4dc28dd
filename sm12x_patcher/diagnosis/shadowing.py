"""Is the patched file the one that will be loaded? `apply` and `status --check` ask this too."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from sm12x_patcher.diagnosis.findings import Finding, problem, some, warning
from sm12x_patcher.trees.environment import SITE_NAMES, Environment, environment_at
from sm12x_patcher.trees.receipts import parse_receipt
from sm12x_patcher.trees.target import Target

# FlashInfer's files from which its kernels are made.
_KERNEL_SOURCES = ("flashinfer/data/", "flashinfer/jit/")


def check_shadowing(
    target: Target, environment: Environment, also_patched: Iterable[str] = ()
) -> Iterator[Finding]:
    """Report what hides the target, or hides its patched files: those and `also_patched`."""
    yield from _check_other_copies(target, environment)
    if target.engine.package == "flashinfer":
        receipts = (parse_receipt(data, strict=False) for data in target.receipts.values())
        patched = {path for entries in receipts for entry in entries for path in entry.files}
        sources = [path for path in {*patched, *also_patched} if path.startswith(_KERNEL_SOURCES)]
        yield from _check_prebuilt(target, environment, sorted(sources))
        yield from _check_jit_cache(target, sources)


def shadowing_notices(target: Target, patched: Iterable[str]) -> list[str]:
    """Return the same as notes, for an installed target."""
    if target.root is None or target.root.name not in SITE_NAMES:
        return []
    findings = check_shadowing(target, environment_at(target.root), patched)
    return [f"{finding.message} {finding.advice}" for finding in findings]


def _check_other_copies(target: Target, environment: Environment) -> Iterator[Finding]:
    assert target.root is not None
    package = target.engine.package
    ours = (target.root / target.real_path(f"{package}/")).resolve()
    for folder, origin in environment.import_path():
        if (folder / package).resolve() == ours:
            return
        if (folder / package / "__init__.py").is_file() or (folder / f"{package}.py").is_file():
            message = (
                f"Python imports {package} from {folder}, by {origin}, and not from {ours.parent}."
            )
            advice = (
                f"Take that folder out of {origin}, or patch that copy: `sm12x apply {folder}`."
            )
            yield problem("hidden-copy", message, advice)
            return


def _check_prebuilt(
    target: Target, environment: Environment, sources: list[str]
) -> Iterator[Finding]:
    if not sources:
        return
    sites = environment.site_folders
    prebuilt = [path.name for site in sites for path in site.glob("flashinfer_jit_cache*/")]
    if prebuilt:
        message = (
            "FlashInfer loads the prebuilt modules of flashinfer-jit-cache in place of compiling, "
            f"so the patch to {some(sources, 2)} has no effect on a module that it holds."
        )
        yield problem("prebuilt-hides-patch", message)
    if any(path.endswith(".so") for path in target.tree.paths("flashinfer/data/aot")):
        message = (
            f"FlashInfer loads its prebuilt modules, which lack the patch to {some(sources, 2)}."
        )
        yield problem("prebuilt-hides-patch", message, "Delete its folder flashinfer/data/aot.")


def _check_jit_cache(target: Target, sources: list[str]) -> Iterator[Finding]:
    assert target.root is not None
    base = Path(os.environ.get("FLASHINFER_WORKSPACE_BASE") or os.path.expanduser("~"))
    cache = base / ".cache/flashinfer" / (target.version or "").partition("+")[0]
    files = [target.root / target.real_path(path) for path in ("flashinfer/__init__.py", *sources)]
    changed = max((file.stat().st_mtime for file in files if file.exists()), default=0)
    built = [*cache.glob("*/cached_ops/**/*.so"), *cache.glob("*/cached_ops/**/*.o")]
    if stale := sorted({path.parent.name for path in built if path.stat().st_mtime < changed}):
        message = (
            f"FlashInfer's JIT cache holds {some(stale, 3)} from before the install or the patch. "
            "It rebuilds a module only where it sees a changed source."
        )
        yield warning("stale-jit-cache", message, f"`rm -r {cache}`.")
