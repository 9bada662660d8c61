"""Every public name, one to a line. `python -m tests.interface` prints them."""

import dataclasses
import inspect
import tempfile
import typing

import typer

from mempalace_mcp import Palace, config, errors, novelty
from mempalace_mcp.cli.app import app
from mempalace_mcp.server.tools import TOOLS
from mempalace_mcp.upkeep import restore as restoration

PARTS = ("trust", "facts", "graph", "diary", "mining", "transfer", "sync", "upkeep", "staleness", "metrics", "browse")
PARTS += ("work", "unasked", "rules", "instructions")
# The faces' own ways in, which the manual does not list.
INTERNAL = {
    "Palace.seen_by",
    "Palace.work.selected",
    "Palace.as_listed",
    "Palace.session_for",
    "Palace.facts.matching",
    "Palace.staleness.checker",
}


def methods():
    with tempfile.TemporaryDirectory() as folder, Palace(folder) as palace:
        owners = {"Palace": palace} | {f"Palace.{part}": getattr(palace, part) for part in PARTS}
        found = {
            f"{label}.{name}": method
            for label, owner in owners.items()
            for name, method in inspect.getmembers(owner, inspect.ismethod)
        }
    return {name: method for name, method in found.items() if "._" not in name and name not in INTERNAL}


def names():
    lines = set()
    for name, tool in TOOLS.items():
        required = tool.describe().input_schema.get("required", ())
        lines |= {f"tool {name}", *(f"tool {name} {one}{'*' * (one in required)}" for one in tool.parameters)}
    lines.update(_commands("command mempalace", typer.main.get_command(app)))
    for section, values in dataclasses.asdict(config.Settings()).items():
        lines |= {f"setting {section}.{key}" for key in values}
    lines |= {f"error {name} < {kind.__base__.__name__}" for name, kind in inspect.getmembers(errors, inspect.isclass)}
    functions = {"Palace": Palace.__init__, **methods()} | {
        f"novelty.{n}": getattr(novelty, n) for n in novelty.__all__
    }
    for name, function in functions.items():
        lines.add(f"library {name}")
        parameters = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
        for place, one in enumerate(parameters):
            how = f"{'' if one.kind is one.KEYWORD_ONLY else f'{place}:'}{one.name}{'*' * (one.default is one.empty)}"
            lines.add(f"library {name} {how}")
        lines.update(f"result {name} {field}" for field in _fields(inspect.signature(function).return_annotation, ()))
    return sorted(lines)


def _commands(path, command):
    yield path
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    yield from (f"{path} argument {place}{'*' * one.required}" for place, one in enumerate(arguments))
    for one in (one for one in command.params if one not in arguments):
        yield from (f"{path} {flag}{'*' * one.required}" for flag in [*one.opts, *one.secondary_opts])
    for name, inner in getattr(command, "commands", {}).items():
        yield from _commands(f"{path} {name}", inner)


def _fields(kind, above):
    """These are also the keys of tools' replies and of `--json`."""
    for inner in typing.get_args(kind):
        yield from _fields(inner, above)
    if dataclasses.is_dataclass(kind := typing.get_origin(kind) or kind) and kind not in above:
        for name, inner in typing.get_type_hints(kind, localns=vars(restoration)).items():
            yield name
            yield from (f"{name}.{field}" for field in _fields(inner, (*above, kind)))


if __name__ == "__main__":
    print(*names(), sep="\n")
