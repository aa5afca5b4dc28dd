"""Judges a site in C++ or CMake, where there is no syntax tree to go by."""

import ast
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from sm12x_patcher.analysis.evaluator import Frame
from sm12x_patcher.analysis.markers import marker
from sm12x_patcher.analysis.scenario import GPUS, SM12X, GpuScenario
from sm12x_patcher.analysis.source import Project
from sm12x_patcher.analysis.values import truth
from sm12x_patcher.errors import Drift, SiteNotFound
from sm12x_patcher.patchsets.engine import Gates
from sm12x_patcher.patchsets.fix import TextSite, as_tuple
from sm12x_patcher.text import decode, encode, newline_of, with_newline

_STRING = r'"(?:\\.|[^"\\\n])*"'
_COMMENTS = {
    "#": re.compile(rf"({_STRING})|#\[\[.*?\]\]|#[^\r\n]*", re.S),
    "//": re.compile(rf"({_STRING})|/\*.*?\*/|//[^\r\n]*", re.S),
}
_SUFFIXES = (".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".inl", ".cmake", "CMakeLists.txt")


@dataclass(frozen=True)
class TextSiteResult:
    site: TextSite
    path: str
    text: str
    start: int
    # What is to be replaced. None where the site is fixed.
    broken: re.Match[str] | None

    @property
    def line(self) -> int:
        return self.text.count("\n", 0, self.broken.start() if self.broken else self.start) + 1

    def rewritten(self, fix_id: str) -> bytes:
        assert self.broken is not None
        newline = newline_of(self.text)
        code = with_newline(self.broken.expand(self.site.code), newline)
        rest = code + self.text[self.broken.end() :]
        first, ending, others = rest.partition(newline)
        comment = marker(fix_id, _comment_sign(self.path))
        # A comment before a macro's backslash would swallow the next line.
        first = first if first.endswith("\\") else f"{first}  {comment}"
        return encode(self.text[: self.broken.start()] + first + ending + others)


def _comment_sign(path: str) -> str:
    return "#" if path.endswith((".cmake", ".txt")) else "//"


def judge_text(project: Project, site: TextSite) -> list[TextSiteResult]:
    found = [] if site.every else _matches(project, site, list(as_tuple(site.paths)))
    if not found:
        folder = re.split(r"[*?\[]", site.within)[0].rpartition("/")[0]
        paths = (path for path in project.tree.paths(folder) if path.endswith(_SUFFIXES))
        found = _matches(project, site, [p for p in paths if fnmatchcase(p, site.within)])
    places = [(path, text.count("\n", 0, hit.start()) + 1) for path, text, hit in found]
    if not found:
        present = (path for path in as_tuple(site.paths) if project.tree.read(path) is not None)
        raise SiteNotFound(f"no file in {site.within} has `{site.find}`", ((p, 1) for p in present))
    if len(found) > 1 and not site.every:
        raise Drift(f"`{site.find}` matches in {len(found)} places", places)
    verdicts = []
    for (path, text, hit), place in zip(found, places, strict=True):
        start, end = hit.span("gate" if "gate" in hit.re.groupindex else 0)
        gate = hit.string[start:end]
        passing = _passing(project, site, gate) if site.given else None
        broken = list(re.compile(site.broken, re.S).finditer(hit.string, start, end))
        if (site.fixed and re.search(site.fixed, gate, re.S)) or set(SM12X) <= (passing or set()):
            verdicts.append(TextSiteResult(site, path, text, start, None))
        elif len(broken) == 1 and (passing or not site.given):
            verdicts.append(TextSiteResult(site, path, text, start, broken[0]))
        else:
            raise Drift("the code is in neither the broken form nor a fixed one", [place])
    return verdicts


def _matches(
    project: Project, site: TextSite, paths: list[str]
) -> list[tuple[str, str, re.Match[str]]]:
    found = []
    project.tree.prefetch(paths)
    for path in paths:
        text = decode(project.tree.read(path) or b"")
        if site.every and not re.search(site.find, text, re.S):
            continue
        # Comments become blanks of the same length, so that positions stay true.
        code = _COMMENTS[_comment_sign(path)].sub(lambda m: m[1] or " " * len(m[0]), text)
        found += [(path, text, hit) for hit in re.finditer(site.find, code, re.S)]
    return found


def _passing(project: Project, site: TextSite, condition: str) -> set[int] | None:
    """The GPUs that pass a C++ condition, if it is simple enough to read as Python."""
    if re.search(r"!(?![=(])", condition):
        return None
    for c_form, python in (("&&", " and "), ("||", " or "), ("!(", " not ("), ("/", "//")):
        condition = condition.replace(c_form, python)
    try:
        node = ast.parse(f"({condition})", mode="eval").body
    except SyntaxError:
        return None
    answers = {}
    for sm in GPUS:
        machine = GpuScenario(project, Gates(), sm)
        names = {name: Frame(machine, None).declared(code) for name, code in site.given.items()}
        answers[sm] = truth(Frame(machine, None, names).value(node))
    sure = all(isinstance(answer, bool) for answer in answers.values())
    return {sm for sm in GPUS if answers[sm]} if sure else None
