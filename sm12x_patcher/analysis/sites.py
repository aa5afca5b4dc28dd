"""Judges one Python site: fixed, broken with an edit that mends it, or unsure."""

import ast
from dataclasses import dataclass

from sm12x_patcher.analysis.goals import LocatedSite
from sm12x_patcher.analysis.proposals import Proposal, propose
from sm12x_patcher.analysis.scenario import GPUS, SM12X, Substitutes
from sm12x_patcher.analysis.source import line_of
from sm12x_patcher.analysis.values import Value, suspects, truth
from sm12x_patcher.errors import Drift

# For each GPU, the answer in each scenario.
Answers = dict[int, tuple[Value, ...]]


@dataclass(frozen=True)
class SiteResult:
    spot: LocatedSite
    answers: Answers
    # None where the site is fixed.
    proposal: Proposal | None

    @property
    def line(self) -> int:
        node = self.proposal.node if self.proposal else self.spot.gate() or self.spot.match.node
        return line_of(node)


def answers_of(spot: LocatedSite) -> Answers:
    return {sm: tuple(map(spot.answer, spot.frames(sm))) for sm in GPUS}


def is_fixed(spot: LocatedSite, answers: Answers) -> bool:
    site = spot.site
    if site.exclude:
        return all(answer is False for sm in SM12X for answer in answers[sm])
    return _model_passes(spot, answers) and answers[120] == answers[121] == answers[site.like]


def _model_passes(spot: LocatedSite, answers: Answers) -> bool:
    """Two GPUs that are both shut out agree, but that is a fix only if agreement is the goal."""
    site = spot.site
    if site.exclude or (site.same and site.like in SM12X):
        return True
    return not any(answer is False for answer in answers[site.like])


def keeps_other_gpus(spot: LocatedSite, before: Answers, after: Answers) -> bool:
    others = (sm for sm in before if sm not in SM12X)
    return spot.site.reach == "all" or all(before[sm] == after[sm] for sm in others)


def judge(spot: LocatedSite, marked: bool) -> SiteResult:
    """`marked` says that the file holds our comment, and so that we know what the edit meant."""
    site = spot.site
    lacks_method = isinstance(spot.match.node, ast.ClassDef)
    answers = dict.fromkeys(SM12X, (True,)) if lacks_method else answers_of(spot)

    def unsure(reason: str) -> Drift:
        return Drift(reason, [(spot.module.path, SiteResult(spot, answers, None).line)])

    if not lacks_method and is_fixed(spot, answers):
        if not marked and (unknown := suspects(answers[120] + answers[121])):
            raise unsure(f"the gate rests on `{unknown[0]}`, which may tell the GPUs apart")
        if not site.exclude and len(set(map(repr, answers.values()))) == 1:
            raise unsure("the code is still here, but no test of the GPU guards it any more")
        return SiteResult(spot, answers, None)

    # An unknown that both GPUs share, or that only the right one meets, cannot hide a fix.
    shared = [] if site.exclude else suspects(answers[site.like])
    for unknown_code in suspects(answers[120] + answers[121]):
        if unknown_code not in shared:
            raise unsure(f"the gate rests on `{unknown_code}`, which cannot be evaluated")
    if not _model_passes(spot, answers):
        raise unsure(f"SM{site.like} no longer passes the gate either")
    frames = (frame for sm in SM12X for frame in spot.frames(sm))
    if site.doubt and any(truth(spot.ask(site.doubt, frame)) is not False for frame in frames):
        raise unsure(f"upstream may handle this in another way: {site.doubt}")

    def works(substitutes: Substitutes) -> bool:
        tried = answers_of(spot.trial(substitutes))
        return is_fixed(spot, tried) and keeps_other_gpus(spot, answers, tried)

    return SiteResult(spot, answers, propose(spot, works))
