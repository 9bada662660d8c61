"""Hold what one reading of a transcript found, and the cursor from which the next one goes on."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields, replace

from mempalace_mcp.readers.turns import Reader, Record, State, Step, Turn
from mempalace_mcp.readers.work import Work
from mempalace_mcp.text import times, validate
from mempalace_mcp.text.secrets import private

# Sees each step as it is read, and returns what to hold of it: the step, a smaller one, or None.
Keep = Callable[[Step], Step | None]


def speech(step: Step) -> Turn | None:
    """Keep only what the person and their own agent said."""
    return step if isinstance(step, Turn) and not step.delegated else None


def speech_and_work(step: Step) -> Turn | Work | None:
    """Keep what the person and their own agent said, and what any agent did."""
    return step if isinstance(step, Work) else speech(step)


def everything(step: Step) -> Step:
    return step


@dataclass
class Cursor:
    """Says where a reading stopped. It is saved, so it holds no speech and no output.

    `offset`, `checksum` and `context` mean something only to the code that fetches the records: bytes of a file,
    or they could be rows of a database.
    """

    client: str | None = None
    offset: int = 0
    checksum: int = 0
    # Where the agent last spoke: the next reading needs it to make sense of a "yes, do that".
    context: int | None = None
    state: State = field(default_factory=State)
    # Some of it was passed over while capture was off, so it must never be read from the start again.
    withheld: bool = False

    def dump(self) -> str:
        """Leave out the names that may repeat a private span. The next reading starts over, and finds them again."""
        state = self.state
        if state.private:
            state = replace(state, branch=None, folder=None, folders=[], edited_in=[], seen=[])
        return json.dumps(asdict(replace(self, state=state)))

    @staticmethod
    def load(saved: str) -> "Cursor":
        values = json.loads(saved)
        values["state"] = State(**_known(State, {"private": True} | values["state"]))  # Earlier releases did not say.
        return Cursor(**_known(Cursor, values))


def _known(kind: type[Cursor | State], values: Record) -> Record:
    """Drop the fields that a later version added."""
    return {one.name: values[one.name] for one in fields(kind) if one.name in values}


@dataclass
class Reading:
    cursor: Cursor
    steps: list[Step] = field(default_factory=list)
    previous: Turn | None = None
    cut_short: bool = False
    # What could not be read, as (line, cause).
    problems: list[tuple[int, str]] = field(default_factory=list)
    # One of its dates reads two ways, and a wrong date would let an old decision overrule a new one.
    is_ambiguous: bool = False
    keep: Keep = speech
    # What the private spans hold, also those before the cursor.
    private: list[str] = field(default_factory=list, repr=False)

    @property
    def turns(self) -> list[Turn]:
        """Return the dialogue among the steps: no subagent's speech, and no plan or summary."""
        return [turn for turn in map(speech, self.steps) if turn and turn.is_dialogue]

    @property
    def plans_and_summaries(self) -> list[Turn]:
        return [turn for turn in map(speech, self.steps) if turn and not turn.is_dialogue]

    @property
    def work(self) -> list[Work]:
        return [step for step in self.steps if isinstance(step, Work)]

    def take(self, reader: Reader, record: Record, line: int) -> list[Turn]:
        """Add one record's steps, and return its dialogue."""
        turns = []
        for step in reader.read(record):
            if kept := self.keep(step):
                self.steps.append(kept)
            if (turn := speech(step)) and turn.is_dialogue:
                turns.append(turn)
            if turn and (spans := private.spans(turn.text)):
                self.private += spans
                reader.state.private = True
        for value in reader.bad_times[:1]:
            ambiguous = times.is_ambiguous(value)
            cause = "could have the day or the month first" if ambiguous else "is not a date"
            self.problems.append((line, f"{validate.shown(value)} {cause}; write it as 2026-03-14T09:30:00Z"))
            self.is_ambiguous |= ambiguous
        reader.bad_times.clear()
        return turns


def complaint(source: object, reading: Reading) -> str:
    """Say what could not be read, for a reading that has problems. `source` is shown as the file's name."""
    line, cause = reading.problems[0]
    others = f" (and {len(reading.problems) - 1:,} more)" if len(reading.problems) > 1 else ""
    outcome = "That conversation was left out" if reading.is_ambiguous else "The rest was read"
    return f"{source}, line {line}{others}: {cause}. {outcome}."
