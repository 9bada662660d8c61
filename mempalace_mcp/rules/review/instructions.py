"""Picks out the sentences in which a person gave an instruction, to show them where no agent is at hand."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mempalace_mcp import clients
from mempalace_mcp.derive.speech import constraints, rules
from mempalace_mcp.rules.review import repeats
from mempalace_mcp.rules.typed import Typed
from mempalace_mcp.store.database import Connection
from mempalace_mcp.text import passages

_LONGEST = 200


def maybe_scripted(db: Connection, said: Sequence[Typed]) -> set[str]:
    """Return the sessions of one prompt whose clients do not record whether a script sent it."""
    prompts = Counter(one.session for one in said)
    unsure = db.execute("SELECT key FROM sessions WHERE client IN (?, ?)", [clients.GEMINI.name, clients.COPILOT.name])
    return {key for (key,) in unsure if prompts[key] == 1}


def groups(db: Connection, said: Sequence[Typed]) -> list[list[repeats.Saying]]:
    """Group the instructions that several sessions gave. Those given once but meant to last follow, latest first."""
    found = repeats.sayings([replace(one, text=text) for one in said for text in dict.fromkeys(_sentences(one.text))])
    # A message's vector says little about one of its sentences, so none is used.
    recurring = repeats.groups(db, found, 0)
    taken = {saying[0] for group in recurring for saying in group}
    return [*recurring, *([one] for one in found if one[0] not in taken and rules.is_standing(one[0].text))]


def _sentences(text: str) -> Iterator[str]:
    yield from constraints.stated(text)
    every = (span.of(text) for span in passages.sentences(text))
    yield from (one for one in every if len(one) <= _LONGEST and rules.is_standing(one))
