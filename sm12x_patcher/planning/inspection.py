"""The state of one recipe on one tree, read from the source."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet

from sm12x_patcher.analysis.locate import Lost, Unsure, has_feature, locate, stray_split
from sm12x_patcher.analysis.markers import has_marker
from sm12x_patcher.analysis.sites import Verdict, judge
from sm12x_patcher.analysis.source import Project, Unreadable
from sm12x_patcher.analysis.textsites import TextVerdict, judge_text
from sm12x_patcher.analysis.values import TooComplex
from sm12x_patcher.patchsets.fix import Fix, Site, TextSite, each
from sm12x_patcher.planning.model import FixPlan, Place, State
from sm12x_patcher.trees.layout import parse_version
from sm12x_patcher.trees.target import Target

AnySite = Site | TextSite


@dataclass(frozen=True)
class Finding:
    site: AnySite
    verdict: Verdict | TextVerdict
    place: Place
    broken: bool
    marked: bool


@dataclass(frozen=True)
class Inspection:
    entry: FixPlan
    findings: tuple[Finding, ...] = ()
    troubles: tuple[tuple[AnySite, Unsure], ...] = ()

    @property
    def broken(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.broken]


@contextmanager
def unsure_if_unreadable() -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        raise Lost(str(error), [(error.path, error.line)]) from error
    except (TooComplex, RecursionError) as error:
        raise Unsure("the code is too tangled to evaluate") from error


def inspect(target: Target, fix: Fix, project: Project | None = None) -> Inspection:
    """Several fixes on one tree are quicker with one `project` of it."""
    if fix.compiled and not target.has_sources:
        reason = "It changes compiled code, and this target has no sources."
        return Inspection(FixPlan(fix, State.NEEDS_SOURCE, reason))
    project = project or Project(target.tree)
    try:
        with unsure_if_unreadable():
            present = has_feature(project, target.engine, fix)
    except Unsure:
        # The sites meet the same trouble, and report it.
        present = True
    if not present and not _known_to_exist(fix, target.version):
        return Inspection(FixPlan(fix, State.ABSENT))

    findings: list[Finding] = []
    troubles: list[tuple[AnySite, Unsure]] = []
    for site in fix.sites:
        try:
            findings += examine(project, target, fix, site)
        except Unsure as trouble:
            troubles.append((site, trouble))
    replaced = {
        name for f in findings if isinstance(f.site, Site) for name in each(f.site.replaces)
    }
    troubles = [
        (site, left)
        for site, trouble in troubles
        if (left := _unless_excused(project, target, site, trouble, replaced))
    ]
    if not present and fix.feature:
        sign = each(fix.feature.text)[0]
        reason = f"version {target.version} is known to have the feature, but `{sign}` is gone"
        places = (finding.place for finding in findings)
        return Inspection(drifted(fix, [*(t for _, t in troubles), Unsure(reason, places)]))
    return Inspection(_conclude(fix, findings, troubles), tuple(findings), tuple(troubles))


def examine(project: Project, target: Target, fix: Fix, site: AnySite) -> list[Finding]:
    with unsure_if_unreadable():
        if isinstance(site, TextSite):
            return [
                Finding(site, v, Place(v.path, v.line), bool(v.broken), has_marker(v.text, fix.id))
                for v in judge_text(project, site)
            ]
        spot = locate(project, target.engine, site)
        marked = has_marker(spot.module.text, fix.id)
        verdict = judge(spot, marked)
        place = Place(spot.module.path, verdict.line)
        if verdict.proposal and has_marker(spot.module.source_of(spot.scope), fix.id):
            raise Unsure("our comment is here, but the code no longer agrees with it", [place])
        return [Finding(site, verdict, place, verdict.proposal is not None, marked)]


def _unless_excused(
    project: Project, target: Target, site: AnySite, trouble: Unsure, replaced: set[str]
) -> Unsure | None:
    """Some sites exist in some versions only. One that is missing must have left no trace."""
    may_be_missing = site.optional or (isinstance(site, Site) and site.name in replaced)
    if not may_be_missing or not isinstance(trouble, Lost) or trouble.__cause__:
        return trouble
    try:
        with unsure_if_unreadable():
            strays = stray_split(project, target.engine, site) if isinstance(site, Site) else ()
    except Unsure as further:
        return further
    return Unsure(f"{trouble}, yet a test there parts SM120 from SM121", strays) if strays else None


def _conclude(fix: Fix, findings: list[Finding], troubles: list[tuple[AnySite, Unsure]]) -> FixPlan:
    if troubles or not findings:
        return drifted(fix, [t for _, t in troubles] or [Unsure("none of its sites was found")])
    places = tuple(dict.fromkeys(finding.place for finding in findings))
    if broken := {finding.place for finding in findings if finding.broken}:
        done = len(places) - len(broken)
        reason = f"{done} of its {len(places)} sites are right already." if done else ""
        return FixPlan(fix, State.NEEDED, reason, places, "codemod")
    ours = any(finding.marked for finding in findings)
    return FixPlan(fix, State.APPLIED if ours else State.LANDED, sites=places)


def drifted(fix: Fix, troubles: list[Unsure]) -> FixPlan:
    reason = "; ".join(dict.fromkeys(map(str, troubles)))
    places = dict.fromkeys(Place(*place) for trouble in troubles for place in trouble.places)
    return FixPlan(fix, State.DRIFTED, f"{reason}.", tuple(places))


def _known_to_exist(fix: Fix, version: str | None) -> bool:
    if not (release := parse_version(version or "")):
        return False
    return bool(fix.exists) and SpecifierSet(fix.exists).contains(release, prereleases=True)
