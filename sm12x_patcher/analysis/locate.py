"""Finds a site's one landmark, and the feature that a fix concerns."""

import ast
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from sm12x_patcher.analysis.evaluator import Frame
from sm12x_patcher.analysis.goals import LocatedSite
from sm12x_patcher.analysis.patterns import Match, find_all, token_of
from sm12x_patcher.analysis.scenario import SM12X, GpuScenario
from sm12x_patcher.analysis.source import Module, Project, line_of
from sm12x_patcher.analysis.values import truth
from sm12x_patcher.errors import Drift, SiteNotFound
from sm12x_patcher.patchsets.engine import Engine
from sm12x_patcher.patchsets.fix import Fix, Site, as_tuple

Places = tuple[tuple[str, int], ...]
MAX_CANDIDATES = 5


def locate(project: Project, engine: Engine, site: Site) -> LocatedSite:
    names = as_tuple(site.scope)
    adds_method = site.edit[0].op == "add_method"
    owners = [name.rpartition(".")[0] for name in names] if adds_method else names
    modules = _modules_with(project, engine, site, owners)
    scopes = [(module, scope) for module in modules for scope in _scopes(module, names)]
    spots = [
        LocatedSite(project, engine.gates, site, module, scope, found)
        for module, scope in scopes
        for found in find_all(as_tuple(site.find), [scope])
    ]
    if adds_method:
        spots += (
            LocatedSite(project, engine.gates, site, module, owner, Match(owner, {}))
            for module in modules
            for owner in _scopes(module, owners)
            if isinstance(owner, ast.ClassDef) and not module.scopes(names)
        )
    if spots:
        return _the_one(spots)
    if scopes and names:
        places = ((module.path, line_of(scope)) for module, scope in scopes)
        raise SiteNotFound(f"{_describe(site)} no longer has `{as_tuple(site.find)[0]}`", places)
    raise SiteNotFound(f"{_describe(site)} was not found", _nearest(project, engine, site))


def _describe(site: Site) -> str:
    return " or ".join(as_tuple(site.scope)) or f"`{as_tuple(site.find)[0]}`"


def _scopes(module: Module, names: Sequence[str]) -> list[ast.AST]:
    if not names:
        return [module.tree]
    found = module.scopes(names)
    for name in {name for name, _ in found}:
        if len(twins := [node for other, node in found if other == name]) > 1:
            places = ((module.path, node.lineno) for node in twins)
            raise Drift(f"{name} is defined {len(twins)} times", places)
    return [node for _, node in found]


def _hinted(project: Project, site: Site) -> list[Module]:
    return [module for path in as_tuple(site.paths) if (module := project.module(path))]


def _folder(engine: Engine, site: Site) -> str:
    return next((path.partition("/")[0] for path in as_tuple(site.paths)), engine.package)


def _modules_with(
    project: Project, engine: Engine, site: Site, names: Sequence[str] | None = None
) -> list[Module]:
    """The files that have the scope: those at the hinted paths, else any in the package."""
    names = as_tuple(site.scope) if names is None else names
    tokens = [token_of(name.partition(".")[0]) for name in names]
    tokens = tokens or [token_of(pattern) for pattern in as_tuple(site.find)]

    def holding(paths: Iterable[str]) -> list[Module]:
        found = (path for path in paths if _may_define(project.tree.read(path), names, tokens))
        modules = (module for path in found if (module := project.module(path)))
        return [module for module in modules if not names or module.scopes(names)]

    if hinted := holding(as_tuple(site.paths)):
        return hinted
    everywhere = project.tree.search(tokens, _folder(engine, site), (".py",))
    return holding(path for path in everywhere if fnmatchcase(path, site.within))


def _may_define(data: bytes | None, names: Sequence[str], tokens: Sequence[str]) -> bool:
    """Spares the parsing of files that only use the name."""
    if data is None or not names:
        return data is not None and any(token.encode() in data for token in tokens)
    return any(all(_defines(data, part) for part in name.split(".")) for name in names)


def _defines(data: bytes, name: str) -> bool:
    word = re.escape(name.encode())
    forms = (rb"def +%s\b", rb"class +%s\b", rb"%s *[:=]")
    return "*" in name or any(re.search(form % word, data) for form in forms)


def _the_one(spots: list[LocatedSite]) -> LocatedSite:
    """A landmark may stand several times under one gate, and in code that SM12x never runs."""
    site = spots[0].site
    if len(spots) > 1 and len({spot.module for spot in spots}) == 1:
        by_reach = not (site.admit or site.same) and site.exclude in ("", "reached")
        if by_reach:
            spots = [spot for spot in spots if spot.gate()] or spots
        if not (site.exclude or site.same):
            spots = [spot for spot in spots if _is_live(spot)] or spots
        if by_reach and spots[0].gate() and len({spot.gate() for spot in spots}) == 1:
            spots = spots[:1]
    if len(spots) > 1:
        places = ((spot.module.path, spot.match.node.lineno) for spot in spots)
        raise Drift(f"{_describe(site)} matches in {len(spots)} places", places)
    return spots[0]


def _is_live(spot: LocatedSite) -> bool:
    return any(spot.answer(frame) is not False for sm in SM12X for frame in spot.frames(sm))


def _nearest(project: Project, engine: Engine, site: Site) -> Places:
    """Where the landmark stands now, outside its scope."""
    modules = _hinted(project, site)
    found = [
        (m.path, hit.node.lineno)
        for m in modules
        for hit in find_all(as_tuple(site.find), [m.tree])
    ]
    if found or not as_tuple(site.scope):
        return tuple(found)
    tokens = [name.rpartition(".")[0] or name for name in as_tuple(site.scope)]
    for path in project.tree.search(tokens, _folder(engine, site), (".py",)):
        lines = enumerate((project.tree.read(path) or b"").splitlines(), 1)
        found += [(path, n) for n, line in lines if any(t.encode() in line for t in tokens)][:1]
    return tuple(found) or tuple((module.path, 1) for module in modules)


def stray_split(project: Project, engine: Engine, site: Site) -> Places:
    """For a site that may be missing: tests near its old place that still part the two GPUs."""
    places = []
    for module in _modules_with(project, engine, site) or _hinted(project, site):
        landmarks = find_all(as_tuple(site.find), [module.tree])
        scopes = [node for _, node in module.scopes(as_tuple(site.scope))] + [
            module.function_of(found.node) or module.statement_of(found.node) for found in landmarks
        ]
        frames = [Frame.of(GpuScenario(project, engine.gates, sm), module) for sm in SM12X]
        for node in (node for scope in scopes for node in ast.walk(scope)):
            if isinstance(node, ast.Compare | ast.Set) and _parts_the_two(node, frames):
                places.append((module.path, node.lineno))
    return tuple(places)


def _parts_the_two(node: ast.expr, frames: list[Frame]) -> bool:
    numbers = {part.value for part in ast.walk(node) if isinstance(part, ast.Constant)}
    if len(numbers & set(SM12X)) == 1:
        return True
    one, other = (truth(frame.value(node)) for frame in frames)
    return isinstance(one, bool) and isinstance(other, bool) and one != other


def has_feature(project: Project, engine: Engine, fix: Fix) -> bool:
    feature = fix.feature
    if feature is None:
        return True
    tokens = as_tuple(feature.text)
    paths = tuple(path for site in fix.sites for path in as_tuple(site.paths))
    if feature.scope:
        modules = _modules_with(project, engine, Site(paths=paths, scope=feature.scope))
        scopes = (node for module in modules for _, node in module.scopes(as_tuple(feature.scope)))
        # 12 is no sign of itself in 128, nor in 12.8.
        sign = re.compile(rf"(?<!\d)(?:{'|'.join(map(re.escape, tokens))})(?!\.?\d)")
        return any(sign.search(ast.unparse(scope)) for scope in scopes)
    project.tree.prefetch(paths)
    near = [token.encode() for token in (*tokens, *as_tuple(feature.in_paths))]
    if any(token in (project.tree.read(path) or b"") for path in paths for token in near):
        return True
    suffixes = tuple({"." + path.rpartition(".")[2] for path in paths} or {".py"})
    folders = sorted({path.partition("/")[0] for path in paths} or {engine.package})
    return any(project.tree.search(tokens, folder, suffixes) for folder in folders)
