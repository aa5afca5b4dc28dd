"""What a recipe must satisfy beyond the types of its keys."""

import ast
import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches

from packaging.specifiers import SpecifierSet

from sm12x_patcher.errors import suggest
from sm12x_patcher.patchsets.engine import Engine
from sm12x_patcher.patchsets.fix import Edit, Fix, Site, TextSite, as_tuple
from sm12x_patcher.patchsets.syntax import holes, parse_block, parse_expression, parse_pattern

_WORDS = ("reached", "always", "returned", "known", "mentions")


class RecipeError(Exception):
    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"key '{key}': {problem}")


def check_engine(engine: Engine, folder: str) -> None:
    _need(engine.name == folder, "name", f"it must be the folder's name, '{folder}'.")
    _valid("name", _name, [engine.name])
    _valid("package", _path, [engine.package])
    _valid("source_dir", _path, filter(None, [engine.source_dir]))
    _valid("version_files", _path, engine.version_files)
    gates = engine.gates
    _valid("gates.probes", parse_expression, gates.probes.values())
    _valid("gates.stand_ins", parse_expression, gates.stand_ins.values())
    for spelling in gates.sm12x:
        _valid("gates.sm12x.code", parse_expression, [spelling.code])
        _valid("gates.sm12x.imports", _import, spelling.imports)
    for pattern, code in gates.widen.items():
        _valid("gates.widen", parse_expression, [pattern, code])
        _known_holes("gates.widen", code, holes(pattern))


def check_fix(fix: Fix, stem: str) -> None:
    _need(fix.id == stem, "id", f"it must be the file's name, '{stem}'.")
    _valid("id", _name, [fix.id])
    _valid("exists", SpecifierSet, [fix.exists])
    count = len(fix.sites)
    _need(bool(count) != bool(fix.imported), "site", "a fix has either sites or an imported diff.")
    if fix.feature:
        signs = as_tuple(fix.feature.text)
        _need(bool(signs) and all(signs), "feature.text", "it cannot be empty.")
    names = {site.name for site in fix.site if site.name}
    for index, site in enumerate(fix.site):
        _check_site(site, f"site[{index}]", names)
    for index, text_site in enumerate(fix.text_site):
        _check_text_site(text_site, f"text_site[{index}]")
    for index, example in enumerate(fix.example):
        _need(0 < example.site <= count, f"example[{index}].site", f"it must be 1 to {count}.")


def _check_site(site: Site, key: str, names: set[str]) -> None:
    patterns = as_tuple(site.find)
    _need(bool(patterns), f"{key}.find", "a site needs a pattern to find.")
    _valid(f"{key}.paths", _path, as_tuple(site.paths))
    _valid(f"{key}.find", parse_pattern, patterns)
    _valid(f"{key}.bind", parse_pattern, as_tuple(site.bind))
    for scenario in site.scenarios:
        _valid(f"{key}.given", parse_expression, scenario.values())
    _need(bool(site.scenarios), f"{key}.given", "it cannot be an empty list.")
    for name in set(as_tuple(site.replaces)) - names:
        raise RecipeError(f"{key}.replaces", f"no site is named '{name}'. {suggest(name, names)}")
    goals = {"admit": site.admit, "same": site.same, "exclude": site.exclude}
    _need(sum(map(bool, goals.values())) <= 1, key, "give one of admit, same and exclude at most.")
    found = set.intersection(*map(holes, patterns))
    for name, question in (goals | {"doubt": site.doubt}).items():
        _valid(f"{key}.{name}", _question, filter(None, [question]))
        _known_holes(f"{key}.{name}", question, found)
    _need(bool(site.edit), f"{key}.edit", "it cannot be an empty list.")
    for index, edit in enumerate(site.edit):
        _check_edit(edit, f"{key}.edit[{index}]", found.union(*map(holes, as_tuple(site.bind))))
        in_class = bool(site.scope) and all("." in name for name in as_tuple(site.scope))
        _need(in_class or edit.op != "add_method", f"{key}.scope", "add_method needs Class.method.")


def _check_edit(edit: Edit, key: str, captured: set[str]) -> None:
    takes_code = edit.op in ("insert", "replace", "add_method")
    needs = "needs" if takes_code else "takes no"
    _need(takes_code == bool(edit.code.strip()), f"{key}.code", f"{edit.op} {needs} code.")
    if takes_code:
        parse = parse_expression if edit.op == "replace" else _statements
        _valid(f"{key}.code", parse, [edit.code])
    _known_holes(f"{key}.code", edit.code, captured | {"sm12x"})
    _valid(f"{key}.imports", _import, edit.imports)
    places = {"insert": ["before", "after-gate"], "replace": [f"${n}" for n in captured - {"_"}]}
    valid = places.get(edit.op, ["before"])
    _need(edit.at in valid, f"{key}.at", f"'{edit.at}' is no place. {suggest(edit.at, valid)}")


def _check_text_site(site: TextSite, key: str) -> None:
    _valid(f"{key}.paths", _path, as_tuple(site.paths))
    _valid(f"{key}.within", _path, [site.within])
    for name in ("find", "broken", "fixed"):
        _valid(f"{key}.{name}", re.compile, [getattr(site, name)])
    _valid(f"{key}.code", lambda code: re.sub(site.broken, code, ""), [site.code])
    _valid(f"{key}.given", parse_expression, site.given.values())
    _need(bool(site.fixed or site.given), key, "give fixed or given, to tell when it is fixed.")


def _need(holds: bool, key: str, problem: str) -> None:
    if not holds:
        raise RecipeError(key, problem)


def _valid(key: str, parse: Callable[[str], object], values: Iterable[str]) -> None:
    for value in values:
        try:
            parse(value)
        except (SyntaxError, ValueError, LookupError, re.error, RecursionError) as error:
            why = getattr(error, "msg", error)
            problem = f"{value.strip()[:60]!r} is not valid: {why}."
            raise RecipeError(key, problem.replace("?.", "?")) from error


def _known_holes(key: str, code: str, known: set[str]) -> None:
    known = known - {"_"}
    for name in sorted(holes(code) - known):
        raise RecipeError(key, f"no pattern captures ${name}. {suggest(name, known)}")


def _name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", name, re.ASCII):
        raise ValueError("use letters, digits, '.', '_' and '-'")


def _path(path: str) -> None:
    if {"", ".", "..", ".git"} & set(path.split("/")) or re.search(r"[\\:\0]", path):
        raise ValueError("write a relative path, with '/' and without '..'")


def _statements(code: str) -> None:
    if not parse_block(code).body:
        raise ValueError("it holds no statement")


def _import(line: str) -> None:
    match ast.parse(line).body:
        case [ast.Import(names=[one]) | ast.ImportFrom(names=[one])] if one.name != "*":
            return
    raise ValueError("write one import of one name")


def _question(code: str) -> None:
    """The strings that a question hands on are patterns or regular expressions."""
    for node in ast.walk(parse_expression(code)):
        match node:
            # A misspelt word would pass for a local variable, whose value is unknown.
            case ast.Name(id=name) if name not in _WORDS and get_close_matches(
                name, _WORDS, 1, 0.85
            ):
                raise ValueError(f"there is no word '{name}'. {suggest(name, _WORDS)}")
            case ast.Call(func=ast.Name(id="has" | "runs" | "mentions" as name)):
                texts = node.args[name == "has" :]
                if not texts or (name == "mentions" and texts[1:]):
                    raise ValueError(f"{name}() has the wrong number of arguments")
                for text in map(ast.literal_eval, texts):
                    if not isinstance(text, str):
                        raise ValueError(f"{name}() takes strings")
                    (re.compile if name == "mentions" else parse_pattern)(text)
