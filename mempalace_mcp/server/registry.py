"""Make tools of plain functions, whose signatures give both the schema and the validation."""

import difflib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from mcp import types
from pydantic import BaseModel, ValidationError, create_model

from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.text.validate import shown

PREFIX = "mempalace_"
# Gemini adds this to every tool's schema and forwards it.
_DROPPED = "wait_for_previous"
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}

# A tool that "instructs" makes text an instruction to later agents, so no client may approve it in advance.
Effect = Literal["reads", "adds", "hides", "instructs"]
Handler = TypeVar("Handler", bound=Callable[..., object])


@dataclass(frozen=True)
class Tool:
    function: Callable[..., object]
    effect: Effect
    idempotent: bool
    # What to do when a reply had to be cut.
    for_the_rest: str
    # An agent uses it unprompted, so it is loaded even where tools can wait until they are searched for.
    standing: bool

    @property
    def name(self) -> str:
        return PREFIX + self.function.__name__

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return dict(list(inspect.signature(self.function).parameters.items())[1:])

    def describe(self) -> types.Tool:
        schema: dict[str, Any] = {
            "type": "object",
            "properties": {n: _schema(p) for n, p in self.parameters.items()},
        }
        if required := [name for name, p in self.parameters.items() if p.default is p.empty]:
            schema["required"] = required
        hints = types.ToolAnnotations(read_only_hint=self.effect == "reads", open_world_hint=False)
        if self.effect != "reads":
            hints.destructive_hint = self.effect != "adds"
        if self.idempotent:
            hints.idempotent_hint = True
        description = " ".join(str(self.function.__doc__).split())
        meta = {"anthropic/alwaysLoad": True} if self.standing else {}
        if self.effect == "instructs":
            # With this, Claude Code asks the person whatever its mode and its list of allowed tools say.
            meta["anthropic/requiresUserInteraction"] = True
        return types.Tool(
            name=self.name, description=description, input_schema=schema, annotations=hints, _meta=meta or None
        )

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        arguments = {key: value for key, value in given.items() if key != _DROPPED}
        for key, value in arguments.items():
            if key not in self.parameters:
                close = difflib.get_close_matches(key[:100], self.parameters, n=1)
                advice = (
                    f"Did you mean {close[0]}?" if close else f"It takes: {', '.join(self.parameters) or 'nothing'}."
                )
                raise InvalidInput(f"{self.name} has no argument {shown(key)}. {advice}")
            kind = _schema(self.parameters[key])["type"]
            if isinstance(value, bool) and kind != "boolean":
                raise InvalidInput(f"{key} must be of type {kind}, not {shown(value)}.")
            if kind == "array" and isinstance(value, str):
                arguments[key] = [value] if value else []
        try:
            # Codex forwards "3" for a number, and any client may send null for an argument left out.
            return dict(self._model.model_validate({k: v for k, v in arguments.items() if v is not None}))
        except ValidationError as error:
            raise InvalidInput(" ".join(map(_explain, error.errors()[:3]))) from error

    @cached_property
    def _model(self) -> type[BaseModel]:
        fields: dict[str, Any] = {
            name: (p.annotation, ... if p.default is p.empty else p.default) for name, p in self.parameters.items()
        }
        return create_model(self.name, **fields)


class Registry(dict[str, Tool]):
    def tool(
        self, effect: Effect, *, idempotent: bool = False, for_the_rest: str = "", standing: bool = False
    ) -> Callable[[Handler], Handler]:
        def register(function: Handler) -> Handler:
            tool = Tool(function, effect, idempotent, for_the_rest or "Ask for less.", standing)
            self[tool.name] = tool
            return function

        return register


def _schema(parameter: inspect.Parameter) -> dict[str, Any]:
    """Return a flat, small schema: it is sent with every model request, and some clients drop `anyOf`."""
    kind, description = parameter.annotation, None
    if get_origin(kind) is Annotated:
        kind, description = get_args(kind)
    if type(None) in get_args(kind):
        kind = get_args(kind)[0]
    if get_origin(kind) is Literal:
        schema: dict[str, Any] = {"type": "string", "enum": list(get_args(kind))}
    elif get_origin(kind) is tuple:
        schema = {"type": "array", "items": {"type": "string"}}
    else:
        schema = {"type": _TYPES[kind]}
    if parameter.default is not parameter.empty and parameter.default:
        schema["default"] = parameter.default
    return schema | ({"description": description} if description else {})


def _explain(error: Any) -> str:
    name = error["loc"][0]
    if error["type"] == "missing":
        return f"{name} is required."
    return f"{name} {error['msg'].removeprefix('Input ')}, not {shown(error['input'])}."
