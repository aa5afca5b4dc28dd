"""What a rebase records about landings: a recipe's note, and an imported diff's record."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from sm12x_patcher.diffs.stored import stored_diffs
from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.patchsets.patchset import PatchSet
from sm12x_patcher.planning import landings
from sm12x_patcher.planning.model import FixPlan, State
from sm12x_patcher.system.git import ask_git
from sm12x_patcher.trees.layout import parse_version
from sm12x_patcher.trees.opening import open_release
from sm12x_patcher.trees.target import Target


def landing_keys(fix_plan: FixPlan, version: str | None, pin: str) -> dict[str, str | None]:
    """Return the recipe's keys that change. A release before the landing leaves its note."""
    new, noted = parse_version(version or ""), fix_plan.fix.landed_in
    if fix_plan.state is State.LANDED and not noted:
        return {"landed_in": new.public if new else pin, "upstream_status": "Backport"}
    landed = parse_version(noted)
    if fix_plan.state is State.NEEDED and new and landed and new >= landed:
        return {"landed_in": None, "upstream_status": "Pending"}
    return {}


@dataclass
class LandingRecorder:
    """Finds how one target changes the remembered landings of the imported fixes."""

    target: Target
    patch_set: PatchSet
    fix_plans: Sequence[FixPlan]
    index_url: str | None
    # The fixes that read `landed`, in files that may not be upstream's own.
    doubted: list[str] = field(default_factory=list)

    def updated(self, fix_plan: FixPlan) -> list[landings.Landing]:
        """Return the fix's landings, with what the target shows."""
        target, fix = self.target, fix_plan.fix
        known = landings.read_landings(self.patch_set, target.engine, fix)
        version = parse_version(target.version or "")
        if version is None:
            return known
        if fix_plan.state is State.NEEDED:
            return landings.ended_at(known, version.public)
        if landings.landing_at(known, target.version):
            return known
        if not landings.source_shows_landing(fix_plan, self.fix_plans, self.patch_set, target):
            return known
        if not self._is_upstreams([site.path for site in fix_plan.sites]):
            self.doubted.append(fix.id)
            return known
        return landings.with_landing(known, landings.describe_landing(self.patch_set, target, fix))

    def is_patched(self, fix_plan: FixPlan) -> bool:
        """Tell whether a doubted landing is surely not that of the release itself."""
        if fix_plan.fix.id not in self.doubted:
            return False
        diffs = stored_diffs(self.patch_set, self.target.engine, fix_plan.fix)
        return self._release is not None or any(diff.base == self.target.version for diff in diffs)

    def _is_upstreams(self, paths: list[str]) -> bool:
        """Tell whether these files are as upstream released them.

        A patched folder that has lost its receipt reads `landed` too, so a folder needs proof.
        """
        target = self.target
        if landings.is_plain_release(target) and (target.root is None or self._is_at_its_tag):
            return True
        release = self._release
        if release is None or not paths:
            return False
        return all(target.tree.read(path) == release.tree.read(path) for path in paths)

    @cached_property
    def _is_at_its_tag(self) -> bool:
        root = self.target.root
        if root is None or not (root / ".git").exists():
            return False
        tag = self.target.engine.tag.replace("{version}", self.target.version or "")
        tagged = tag in ask_git(root, "tag", "--points-at=HEAD").split()
        return tagged and not ask_git(root, f"--work-tree={root}", "status", "--porcelain")

    @cached_property
    def _release(self) -> Target | None:
        """The index's copy of the target's version, if it can be had."""
        version = parse_version(self.target.version or "")
        if version and self.target.engine.on_index and not version.is_devrelease:
            with suppress(Sm12xError):
                return open_release(self.target.engine, version.public, self.index_url)
        return None
