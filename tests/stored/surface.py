"""Describes what the package offers, as data that a later release can be compared with."""

import dataclasses
import enum
import inspect
import typing

import msgspec
from typer.main import get_command

import sm12x_patcher
from sm12x_patcher.cli import app


def describe():
    offered = {name: getattr(sm12x_patcher, name) for name in sm12x_patcher.__all__}
    functions = {name: value for name, value in offered.items() if inspect.isfunction(value)}
    types = {}
    for value in offered.values():
        _collect(
            typing.get_type_hints(value)["return"] if value in functions.values() else value, types
        )
    return {
        "names": sorted(offered),
        "functions": {name: _function(value) for name, value in functions.items()},
        "types": dict(sorted(types.items())),
        "commands": {
            name: _command(command)
            for name, command in get_command(app._app(app.COMMANDS)).commands.items()
        },
    }


def _function(function):
    returned = typing.get_type_hints(function)["return"]
    return {"parameters": _parameters(function), "returns": returned.__name__}


def _parameters(function):
    described = {}
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        entry = described[parameter.name] = {}
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            entry["position"] = position
        default = parameter.default
        if default is not parameter.empty:
            entry["default"] = "Choice()" if default == sm12x_patcher.Choice() else repr(default)
    return described


def _collect(hint, types):
    """Add every type of ours that a value of this type can hold."""
    for inner in typing.get_args(hint):
        _collect(inner, types)
    if not inspect.isclass(hint) or not hint.__module__.startswith("sm12x_patcher"):
        return
    entry = types[hint.__name__] = {"bases": [base.__name__ for base in hint.__mro__[1:-1]]}
    entry["bases"] = [name for name in entry["bases"] if not name.startswith(("_", "Repr"))]
    if issubclass(hint, enum.Enum):
        entry["members"] = {member.name: member.value for member in hint}
    elif issubclass(hint, Exception):
        entry["exit_code"] = hint.exit_code
    else:
        entry["attributes"] = [name for name in dir(hint) if not name.startswith("_")]
    if dataclasses.is_dataclass(hint):
        entry["parameters"] = _parameters(hint)
    elif issubclass(hint, msgspec.Struct):
        fields = msgspec.structs.fields(hint)
        entry["json_keys"] = {field.name: field.encode_name for field in fields}
        for field in fields:
            _collect(field.type, types)


def _command(command):
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    options = [one for one in command.params if one.param_type_name == "option"]
    return {
        "arguments": {str(position): {} for position in range(len(arguments))},
        "flags": {flag: {"takes_value": not one.is_flag} for one in options for flag in one.opts},
        "repeats": [flag for one in options if one.multiple for flag in one.opts],
        "required": [one.opts[0] for one in options if one.required]
        + [str(position) for position, one in enumerate(arguments) if one.required],
    }
