"""Defines the records of an export and of the sync repository. Making one validates it and redacts its secrets."""

import dataclasses
import json
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError, model_validator

from mempalace_mcp.errors import InvalidInput, SourceError
from mempalace_mcp.graph import facts, periods
from mempalace_mcp.memory import retention
from mempalace_mcp.progress import Progress, unwatched
from mempalace_mcp.readers import json_lines
from mempalace_mcp.rules import drafts
from mempalace_mcp.store import actions, messages, rules
from mempalace_mcp.store.occurrences import KINDS, ORIGINS, Occurrence
from mempalace_mcp.text import message, times, validate
from mempalace_mcp.text.display import spelled_out
from mempalace_mcp.text.frame import visible
from mempalace_mcp.text.passages import Span
from mempalace_mcp.text.secrets import redact, redact_value
from mempalace_mcp.work import todos

FORMAT = "mempalace-mcp"
VERSION = 3
# What is stored may be longer than a caller's limit, because redaction can lengthen a text.
_SLACK = 8
_MAX_NAME = 4096
_MAX_NUMBER = 2**53
# Each is well above what a capture keeps.
_MAX_PATH, _MAX_LINE, _MAX_TODOS = 16_384, 4_000, 200
_STEP_KEY = r"^[!-~]{1,200}$"
# A wing whose name is taken gains a suffix, which must not take it past the limit.
_NAME = re.compile(rf"[^\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]{{1,{_MAX_NAME}}}(-[0-9a-f]{{6}}){{0,99}}")


@dataclass(frozen=True)
class Problem:
    """Stands, in a stream of records, for one that could not be read."""

    message: str


def _key(value: str) -> str:
    if validate.SURROGATE.search(value):
        raise InvalidInput("a key has a lone surrogate (invalid Unicode). Remove it and try again.")
    return value


def _name(value: str) -> str:
    if not _NAME.fullmatch(value):
        raise InvalidInput(f"a name must be one plain line of 1 to {_MAX_NAME:,} characters. Mend it and try again.")
    return value


@lru_cache(4096)
def _label(value: str) -> str:
    return _redacted(value, lambda text: validate.name("a name", text, _MAX_NAME * _SLACK))


def _source(value: str) -> str:
    """Redact a source. A passage's lines are added to its path after that is redacted, so they stay out of it."""
    if (clean := _label(value)) != value and (lined := re.fullmatch(r"(.+)(:\d{1,9}-\d{1,9})", value)):
        return _label(lined[1]) + lined[2]
    return clean


def _prose(field: str, limit: int) -> Callable[[str], str]:
    return lambda value: _redacted(value, lambda text: redact(validate.text(field, text, limit * _SLACK)).text)


def _redacted(value: str, clean: Callable[[str], str]) -> str:
    """Clean a value until it stays as it is, so that what is stored passes again. `clean` refuses one too long."""
    for _ in range(_SLACK):
        if value == (value := clean(value)):
            break
    return value


def _deed(value: str, limit: int) -> str:
    """Redact a part of an action. It may be empty, as the name of a detached branch is."""

    def clean(text: str) -> str:
        if len(text) > limit or validate.storable(text) != text:
            raise InvalidInput(f"an action's text must be valid Unicode of at most {limit:,} characters. Mend it.")
        return redact(text).text

    return _redacted(value, clean)


def _todo_list(value: str) -> str:
    try:
        listed = _TODO_LIST.validate_json(value) if len(value) <= _MAX_TODOS * _MAX_LINE else None
    except ValidationError:
        listed = None
    if listed is None or len(listed) > _MAX_TODOS:
        raise InvalidInput(f"a to-do list must be JSON of at most {_MAX_TODOS} [id, text, done] items. Mend it.")
    return todos.dump([todos.Item(_deed(name, _MAX_LINE), _deed(said, _MAX_LINE), done) for name, said, done in listed])


def _count(value: int) -> int:
    """Check a number that the palace counts on from. The limit rises by one a microsecond, faster than any count."""
    if not 0 <= value <= _MAX_NUMBER + time.time_ns() // 1000:
        raise ValueError(f"it must be from 0 to {_MAX_NUMBER:,}")
    return value


def _instant(value: object) -> str:
    return times.stamp(times.stated("a time", value))


def _among(field: str, choices: tuple[str, ...]) -> AfterValidator:
    return AfterValidator(lambda value: validate.choice(field, value, choices))


# Ids and marks are made from keys and names, so those arrive exactly as they left. A key may hold any path.
Key = Annotated[str, AfterValidator(_key)]
Name = Annotated[str, AfterValidator(_name)]
Label = Annotated[str, AfterValidator(_label)]
Remark = Annotated[str, AfterValidator(_prose("a note", validate.MAX_REMARK))]
Instant = Annotated[str, BeforeValidator(_instant)]
Count = Annotated[int, AfterValidator(_count)]
DrawerId = Annotated[str, Field(pattern=r"^d_[0-9a-f]{14}$")]
RuleId = Annotated[str, Field(pattern=r"^rule_[0-9a-f]{14}$")]
Trigger = Annotated[str, AfterValidator(visible), AfterValidator(_prose("a trigger", rules.MAX_TRIGGER))]
MessageKey = Annotated[str, Field(pattern=r"^[0-9A-Za-z._-]{1,200}$")]
_TODO_LIST = TypeAdapter(list[tuple[str, str, bool]])


class Header(BaseModel):
    type: Literal["header"] = "header"
    format: str
    version: int


class Wing(BaseModel):
    type: Literal["wing"] = "wing"
    key: Key
    name: Name
    identities: list[Annotated[Key, Field(pattern=r"^(git:[^-]|remote:)")]] = []
    # Those of the wings that were joined to it, which the ids of some of its drawers were made from.
    other_keys: list[Key] = []


class Said(BaseModel):
    """Describes one occurrence of a drawer."""

    source_key: Key
    kind: Annotated[str, _among("kind", KINDS)]
    room: Name
    origin: Annotated[str, _among("origin", ORIGINS)]
    recorded_at: Instant
    clock: Count
    added_by: Label | None = None
    source_file: Annotated[str, AfterValidator(_source)] | None = None
    session: Label | None = None
    client: Key | None = None
    parent: Key | None = None
    position: Count | None = None
    topic: Label | None = None
    emotion: Annotated[str, _among("emotion", tuple(retention.EMOTIONS))] | None = None
    novelty: Annotated[float, Field(ge=0, le=2)] | None = None
    undone: bool = False
    outdated: bool = False
    form: Annotated[str, Field(pattern=r"^[a-z ]{0,20}$")] = ""

    def stored(self) -> Occurrence:
        return dataclasses.replace(Occurrence(**vars(self)), undone=self.undone or self.outdated)


class Drawer(BaseModel):
    type: Literal["drawer"] = "drawer"
    id: DrawerId
    wing: Key
    text: Annotated[str, AfterValidator(_prose("text", validate.MAX_TEXT))]
    occurrences: Annotated[list[Said], Field(min_length=1)]
    recalls: Count | None = None
    recalled_in: list[Key] = []


class Fact(BaseModel):
    type: Literal["fact"] = "fact"
    id: Annotated[str, Field(pattern=r"^t_[0-9a-f]{14}$")]
    wing: Key
    subject: Label
    predicate: Name
    object: Label
    source_closet: Remark | None = None
    recorded_at: Instant

    @model_validator(mode="after")
    def _without_secret(self) -> Self:
        self.object = redact_value(self.predicate, self.object)
        return self


class Rule(BaseModel):
    """Describes one version of a rule. Its events say whether it is in force."""

    type: Literal["rule"] = "rule"
    id: RuleId
    wing: Key
    text: Annotated[str, AfterValidator(visible), AfterValidator(_prose("a rule's text", rules.MAX_TEXT))]
    at: Instant
    everywhere: bool = False
    before_command: Trigger | None = None
    unless_ran: Trigger | None = None
    unless_edited: Trigger | None = None
    after_command: Trigger | None = None
    path: Trigger | None = None
    on_error: Trigger | None = None
    block: bool = False
    quote: Annotated[str, AfterValidator(_prose("a quotation", rules.MAX_QUOTE))] | None = None
    source: Annotated[str, Field(pattern=_STEP_KEY)] | None = None
    session: Label | None = None
    said_at: Instant | None = None
    said_in: Count = 0
    supersedes: RuleId | None = None
    added_by: Label | None = None

    @model_validator(mode="after")
    def _can_be_delivered(self) -> Self:
        drafts.check(self.stored(0))
        return self

    def stored(self, wing: int) -> rules.Rule:
        return rules.Rule(**self.model_dump(exclude={"type", "wing"}), wing=wing)


class Event(BaseModel):
    """Describes one change. A kind that we do not know is kept and passed on, since a later version may know it."""

    type: Literal["event"] = "event"
    kind: Annotated[str, Field(pattern=r"^[a-z_]{1,40}$")]
    target: Key
    other: Key | None = None
    value: Label | None = None
    note: Key | None = None
    actor: Label | None = None
    at: Instant
    replica: Key
    seq: Count
    clock: Count

    @model_validator(mode="after")
    def _value_fits_kind(self) -> Self:
        if self.note is not None and self.kind != "cite":  # That one is JSON, made from text that was redacted.
            self.note = _prose("a note", validate.MAX_REMARK)(self.note)
        if self.kind == "importance":
            validate.number("importance", float(self.value or ""), retention.MIN_IMPORTANCE, retention.MAX_IMPORTANCE)
        elif self.kind == "emotion":
            validate.choice("emotion", self.value, tuple(retention.EMOTIONS))
        elif self.kind in facts.PERIOD_EVENTS:
            self.value = periods.from_file("value", self.value)
        elif self.kind == "purge" and not re.fullmatch(r"(?:d|t|rule)_[0-9a-f]{14}", self.target):
            raise InvalidInput("a purge must name a drawer, a fact or a rule.")
        return self


class Summary(BaseModel):
    type: Literal["summary"] = "summary"
    drawer: DrawerId
    members: list[DrawerId]


class Action(BaseModel):
    """Describes one thing that a session did. Of two with one key, that with the later clock counts."""

    type: Literal["action"] = "action"
    key: Annotated[str, Field(pattern=_STEP_KEY)]
    wing: Key
    session: Label
    client: Key | None = None
    parent: Key | None = None
    kind: Annotated[str, _among("kind", actions.KINDS)]
    at: Instant
    text: str
    detail: str | None = None
    name: Annotated[str, Field(pattern=r"^[0-9a-fA-F]{4,64}$")] | None = None
    withdrawn: Annotated[int, Field(ge=0, le=actions.TAKEN_BACK)] = 0
    folder: str | None = None
    status: Annotated[str, Field(pattern=r"^[a-z0-9 -]{1,20}$")] | None = None
    piped: Annotated[int, Field(ge=0, le=1)] = 0
    summary: str | None = None
    clock: Count

    @model_validator(mode="after")
    def _text_fits_kind(self) -> Self:
        self.summary = self.summary and _deed(self.summary, _MAX_LINE)
        self.folder = self.folder and _deed(self.folder, _MAX_PATH)
        if self.kind != actions.TODOS:
            self.text = _deed(self.text, _MAX_PATH if self.kind == actions.EDIT else _MAX_LINE)
            self.detail = self.detail and _deed(self.detail, _MAX_PATH if self.kind == actions.BRANCH else _MAX_LINE)
        elif self.detail is None or re.fullmatch(_STEP_KEY, self.detail):
            self.text, self.detail = _todo_list(self.text), self.detail and _deed(self.detail, _MAX_LINE)
        else:
            raise InvalidInput("a to-do list's detail must be the key of a step. Remove it.")
        return self

    @cached_property
    def stored(self) -> actions.Action:
        return actions.Action(**self.model_dump(exclude={"type", "wing", "session", "client", "parent", "clock"}))


class Message(BaseModel):
    """Describes one message of the record. Of two with one key, that with the later clock counts."""

    type: Literal["message"] = "message"
    key: MessageKey
    wing: Key
    session: Label
    client: Key | None = None
    parent: Key | None = None
    position: Count
    role: Literal["human", "assistant"]
    at: Instant
    text: Key
    form: Literal["", "plan", "summary", "commit", "relayed"] = ""
    final: bool = True
    answers_question: bool = False
    author: Label | None = None
    approved: bool = False
    scripted: bool = False
    alone: bool = False
    taken_back: bool = False
    follows: MessageKey | None = None
    copy_of: MessageKey | None = None
    pasted: tuple[Span, ...] = ()
    answered: tuple[Span, ...] = ()
    own_answers: tuple[Span, ...] = ()
    excerpts: tuple[Span, ...] = ()
    added_by: Label | None = None
    source_file: Label | None = None
    undone: bool = False
    derived: Count = messages.STALE
    clock: Count

    @model_validator(mode="after")
    def _without_secrets(self) -> Self:
        length = len((said := self.said()).plain)
        marked = (*self.pasted, *self.answered, *self.own_answers, *self.excerpts)
        if not all(0 <= start <= end <= length for start, end in marked):
            raise InvalidInput("a message's spans must lie inside its text. Mend or remove them.")
        if self.text != validate.storable(self.text):
            raise InvalidInput("a message's text has a character that cannot be stored. Remove it.")
        clean = said.redacted()
        self.text, self.pasted, self.answered, self.excerpts = clean.text, clean.pasted, clean.answered, clean.excerpts
        self.own_answers = clean.own_answers
        return self

    def said(self) -> message.Message:
        return message.Message(**{one.name: getattr(self, one.name) for one in dataclasses.fields(message.Message)})

    def stored(self, wing: int, run: str | None) -> messages.Filed:
        named = ("session", "client", "parent", "added_by", "source_file", "undone", "position", "clock", "derived")
        return messages.Filed(message=self.said(), wing=wing, run=run, **{name: getattr(self, name) for name in named})


Record = Header | Wing | Drawer | Fact | Rule | Event | Summary | Action | Message
HEADER = Header(format=FORMAT, version=VERSION)
FIELDS = [sorted(model.model_fields) for model in (*get_args(Record), Said)]
_ANY_RECORD: TypeAdapter[Record] = TypeAdapter(Annotated[Record, Field(discriminator="type")])


def parse(fields: dict[str, Any], where: str) -> Record | Problem:
    """Validate one record. Raises SourceError for a later format, in which nothing need mean what it seems to."""
    try:
        record = _ANY_RECORD.validate_python(fields)
    except InvalidInput as error:
        return Problem(f"{where}: {error}")
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        field = ".".join(map(str, first["loc"])) or "type"
        return Problem(f"{where}: {field} is not valid ({redact(first['msg']).text[:200]}). Mend or remove it.")
    if isinstance(record, Header) and record.version > VERSION:
        raise SourceError(
            f"{where}: this is format {record.version}, and this version of mempalace reads up to {VERSION}. "
            "Upgrade mempalace-mcp and try again."
        )
    return record


def read(path: Path, name: str, progress: Progress = unwatched) -> Iterator[Record | Problem]:
    size = path.stat().st_size
    with path.open("rb") as file:
        for one in json_lines.lines(file, 0):
            where = f"{name}, line {one.number}"
            if one.record is not None and not one.problem:
                yield parse(one.record, where)
            elif one.record is None and not one.complete:
                yield Problem(f"{where}: it is cut off. Copy it again.")
            else:
                yield Problem(f"{where}: {one.problem}. Mend or remove it.")
            progress(one.end, size)


def line(record: Record) -> str:
    """Return a record's line. A drawer too long for one takes several, each with some of its occurrences."""
    fields = {"type": record.type} | record.model_dump(exclude_defaults=True)
    text = spelled_out(json.dumps(fields, ensure_ascii=False)) + "\n"
    if isinstance(record, Drawer) and len(record.occurrences) > 1 and len(text.encode()) > json_lines.MAX_RECORD:
        said = sorted(record.occurrences, key=lambda one: one.novelty is None)  # The one that made it goes first.
        halves = said[: len(said) // 2], said[len(said) // 2 :]
        return "".join(line(record.model_copy(update={"occurrences": half})) for half in halves)
    return text
