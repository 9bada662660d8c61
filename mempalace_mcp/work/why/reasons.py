"""Chooses the passages of a session that say why it made certain edits. They are quoted, never reworded."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from mempalace_mcp.derive import lexicon
from mempalace_mcp.derive.speech import cues, forms, gists
from mempalace_mcp.store import actions
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import each
from mempalace_mcp.text import passages, times
from mempalace_mcp.text.words import stems
from mempalace_mcp.work.story import Story
from mempalace_mcp.work.talk import Exchange, Message
from mempalace_mcp.work.why.targets import Lead, Trail
from mempalace_mcp.work_models import Reason

MOST, MAX_TEXT = 3, 360
_TELLING_WORDS = 3
_SHARED_WORDS = 2
_EXCHANGES_BACK, _MOST_EXCHANGES = 2, 8
_GIVES_A_REASON = cues.any_of(
    rf"{lexicon.BECAUSE}|{lexicon.PURPOSE}|{lexicon.CAUSE}|in order to|otherwise|root cause|ensures|prevents|avoids",
    r"the (?:issue|problem|bug|reason|goal) (?:is|was)|to (?:keep|allow|support|detect)|(?<=, )(?:so|since) \w+",
)
_OF_THE_MOMENT = cues.any_of(r"(?:tests?|lint(?:er)?|build) (?:is |are )?(?:still |now )?(?:fail|complain)\w*")
_LAID_OUT = re.compile(r"[ \t]*(?:```|~~~|\||#{1,6} )")


@dataclass(frozen=True)
class _Passage:
    id: str
    room: str
    text: str


class Reasons:
    def __init__(self, db: Connection, story: Story, lead: Lead, trail: Trail, made: Sequence[actions.Action]) -> None:
        """Read a session for its reasons. `made` are the session's stored commits that bear on the target."""
        self._db, self._story, self._talk, self._lead, self._trail, self._made = (
            db,
            story,
            story.talk,
            lead,
            trail,
            made,
        )
        names = "|".join(map(re.escape, trail.names))
        self._names = re.compile(rf"(?<![\w-])(?:{names})(?!\w)" if names else "(?!)")

    def best(self) -> tuple[Reason, ...]:
        plan, requests, bodies, said = (
            list(islice(one, 2)) for one in (self._plan(), self._requests(), self._bodies(), self._explained())
        )
        order = (
            [said[:1], plan, requests, bodies, said]
            if self._trail.is_symbol
            else [bodies[:1], plan, requests[:1], said[:1], requests, bodies]
        )
        found: list[Reason] = []
        for reason in (one for some in order for one in some):
            words = stems(reason.text)
            if words and all(one.id != reason.id and len(words & stems(one.text)) < 0.8 * len(words) for one in found):
                found.append(reason)
        return tuple(found[:MOST])

    @cached_property
    def _edits(self) -> list[str]:
        """Return the times of the edits that went into the target, without those that an earlier commit included."""
        lead, stored = self._lead, self._lead.stored
        edits = [one.at for one in self._story.did(actions.EDIT) if one.text in lead.paths or stored]
        ends = [stored.at] if stored else [times.stamp(commit.authored) for commit, _ in lead.commits]
        if len(ends) != 1 or self._trail.is_file:
            return edits
        before = [at for at in edits if at[:19] <= ends[0][:19]]
        own = {one.key for one in self._made}
        earlier = (one.at for one in self._story.commits if one.key not in own and one.at < ends[0])
        start = max((at for at in earlier if before and at < before[-1]), default="")
        return [at for at in before if at > start]

    @cached_property
    def _exchanges(self) -> list[int]:
        """Return the places of the exchanges in which the edits were made, the busiest first."""
        starts = [one.request.at if one.request else "" for one in self._talk.exchanges]
        places = (sum(start <= at for start in starts) - 1 for at in self._edits)
        return [place for place, _ in Counter(place for place in places if place >= 0).most_common()]

    @cached_property
    def _about(self) -> set[str]:
        """Return the telling words of the commits' subjects."""
        subjects = [*(commit.subject for commit, _ in self._lead.commits[:3]), *(one.text for one in self._made[:3])]
        return stems(" ".join(word for subject in subjects for word in gists.subject(subject)))

    def _plan(self) -> Iterator[Reason]:
        """Yield the aim of the plan that the edits carried out: it is about the target, or they followed it at once."""
        last = self._edits[-1] if self._edits else "~" * self._trail.is_symbol
        for plan in [one for one in self._talk.of_form(forms.PLAN) if one.at <= last][-1:]:
            first = self._passages(plan)[0]
            asked = (one.at for one in self._talk.requests if one.at > plan.at and self._tells(one))
            follows = plan.is_approved and self._edits and next(asked, "~") > self._edits[0]
            is_spent = any(plan.at < one.at < min(self._edits, default="") for one in self._story.commits)
            is_alike = not is_spent and len(self._about & stems(first.text)) >= _SHARED_WORDS
            is_its = (follows or is_alike) and self._has_edits
            if is_its or self._names.search(self._talk.text(plan)):
                yield from _quoted(first, "plan", _prose_start(first.text))

    @property
    def _has_edits(self) -> bool:
        """Say whether its edits are known to be of the target, and not just of a symbol's file."""
        return bool(self._lead.commits) or not self._trail.is_symbol

    def _requests(self) -> Iterator[Reason]:
        """Yield the requests that led to the edits, those that share most with the target first."""
        exchanges, scored = self._talk.exchanges, dict[Reason, float]()
        places = self._exchanges[:_MOST_EXCHANGES] if self._has_edits else []
        if not (self._trail.is_file or self._lead.stored):
            places = [place for place in places if self._names_it(exchanges[place])] or places
        for rank, place in enumerate(places):
            for reason in self._cause(place):
                scored.setdefault(reason, self._likeness(reason.text) + (1.5 if rank == 0 else 0))
        # A task is often set, and talked over, well before its first edit.
        earlier = exchanges[max(0, min(places) - _MOST_EXCHANGES) : min(places)] if places else []
        for reason in (reason for exchange in earlier for reason in self._request(exchange)):
            if (likeness := self._likeness(reason.text)) >= _SHARED_WORDS:
                scored.setdefault(reason, likeness)
        ranked = sorted(scored, key=lambda one: -scored[one])
        yield from (one for one in ranked if one is ranked[0] or self._likeness(one.text))

    def _likeness(self, text: str) -> int:
        return min(len(self._about & stems(text)), 4) + _SHARED_WORDS * bool(self._names.search(text))

    def _cause(self, place: int) -> list[Reason]:
        """Return an exchange's request. After a mere "yes", it is the one before."""
        for exchange in self._talk.exchanges[max(0, place - _EXCHANGES_BACK) : place + 1][::-1]:
            # If the request only points at a paste or is routine, the agent's diagnosis is quoted in its place.
            found = list(self._request(exchange)) or list(islice(self._diagnosed(exchange), 1))
            if found or (exchange.request and not _only_agrees(self._talk.text(exchange.request))):
                return found
        return []

    def _request(self, exchange: Exchange) -> Iterator[Reason]:
        said = self._passages(exchange.request)[:5] if exchange.request else []
        quotes = (reason for passage in said for reason in _quoted(passage, "request", 0))
        telling = [one for one in quotes if len(gists.subject(gists.plain(one.text))) >= _TELLING_WORDS]
        yield from sorted(telling, key=lambda one: (one.text.endswith(":"), -self._likeness(one.text)))[:1]

    def _diagnosed(self, exchange: Exchange) -> Iterator[Reason]:
        for passage in (one for turn in exchange.turns for one in self._passages(turn)):
            if passage.room in (cues.DECISIONS, cues.PROBLEMS) and not cues.NARRATION.match(passage.text):
                yield from _quoted(passage, _kind(passage, False), _prose_start(passage.text))

    def _bodies(self) -> Iterator[Reason]:
        messages = {one.key: one for one in self._talk.of_form(forms.COMMIT)}
        found: list[Reason] = []
        for passage, *rest in (self._passages(messages[one.key]) for one in self._made if one.key in messages):
            subject, gap, body = passage.text.partition("\n\n")
            found += (
                _quoted(passage, "commit", len(subject + gap)) if body or not rest else _quoted(rest[0], "commit", 0)
            )
        telling = (one for one in found if len(gists.subject(one.text)) >= _TELLING_WORDS)
        yield from sorted(telling, key=lambda one: not self._names.search(one.text))

    def _explained(self) -> Iterator[Reason]:
        """Yield the sentences that give a reason, and name the target or were said while it was being edited."""
        during = {turn.key for place in self._exchanges[:2] for turn in self._talk.exchanges[place].turns}
        spoken = [one for one in self._talk.messages if one.form in ("", forms.PLAN)]
        found = []
        for message, passage in self._loaded(spoken):
            is_then = message.key in during
            if not (is_then or self._names.search(passage.text)):
                continue
            is_memory = passage.room in (cues.DECISIONS, cues.PROBLEMS) and message.form != forms.PLAN
            if not (is_memory or _GIVES_A_REASON.search(passage.text)):
                continue
            for start, sentence in _statements(passage.text):
                names_it, argues = bool(self._names.search(sentence)), bool(_GIVES_A_REASON.search(sentence))
                is_about = is_then and not self._trail.is_symbol and len(self._about & stems(sentence)) >= _SHARED_WORDS
                if (argues or is_memory) and (names_it or is_about) and len(gists.subject(sentence)) > _TELLING_WORDS:
                    kind = "plan" if message.form else _kind(passage, message.by_person)
                    found.append((2 * names_it + 2 * is_then + argues + is_memory, passage, kind, start))
        for _, passage, kind, start in sorted(found, key=lambda one: -one[0]):
            yield from _quoted(passage, kind, start, one_block=True)

    def _names_it(self, exchange: Exchange) -> bool:
        return any(self._names.search(self._talk.text(one)) for one in (exchange.request, *exchange.turns) if one)

    def _tells(self, request: Message) -> bool:
        return len(gists.subject(gists.plain(self._talk.text(request)))) >= _TELLING_WORDS

    def _passages(self, message: Message) -> list[_Passage]:
        return [passage for _, passage in self._loaded([message])]

    def _loaded(self, messages: Sequence[Message]) -> list[tuple[Message, _Passage]]:
        numbers = [(message, drawer) for message in messages for _, drawer in sorted(message.passages)]
        rows = self._db.execute(
            "SELECT d.n, d.id, r.name, t.text FROM json_each(?) j CROSS JOIN drawers d ON d.n = j.value"
            " CROSS JOIN texts t ON t.drawer = d.n CROSS JOIN rooms r ON r.id = d.room",
            [each(drawer for _, drawer in numbers)],
        )
        found = {row[0]: _Passage(*row[1:]) for row in rows}
        return [(message, found[drawer]) for message, drawer in numbers]


def _only_agrees(request: str) -> bool:
    return bool(cues.APPROVAL.match(request.strip())) or len(request) < 25


def _kind(passage: _Passage, by_person: bool) -> str:
    return "request" if by_person else "decision" if passage.room == cues.DECISIONS else "answer"


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """Yield each sentence of prose that is neither narration nor a question, with where it starts."""
    for block in passages.blocks(text):
        for span in passages.sentences(text, block) if not passages.is_code(block.of(text)) else ():
            sentence = span.of(text)
            if not (_LAID_OUT.match(sentence) or _narrates(sentence) or sentence.endswith("?")):
                yield span.start, sentence


def _narrates(sentence: str) -> bool:
    is_aside = cues.NARRATION.match(sentence) or cues.THINKING_ALOUD.match(sentence) or _OF_THE_MOMENT.search(sentence)
    return bool(is_aside) or gists.is_narration(sentence)


def _prose_start(text: str) -> int:
    """Return where the text gets past its headings, or 0 if it has nothing else."""
    return next((start for start, sentence in _statements(text) if len(sentence) > 25), 0)


def _quoted(passage: _Passage, kind: str, start: int, one_block: bool = False) -> Iterator[Reason]:
    """Yield as many whole sentences from `start` as fit. An ellipsis marks one that had to be cut."""
    text, end = passage.text[start:], 0
    for span in passages.sentences(text):
        is_aside = _LAID_OUT.match(text, span.start) or (kind in ("answer", "decision") and _narrates(span.of(text)))
        if span.end > MAX_TEXT or (end and (is_aside or (one_block and "\n" in text[end : span.start]))):
            break
        end = span.end
    # A commit's body is wrapped by hand, so a sentence may go on in the next line.
    is_cut = not end or (text[end - 1].isalnum() and text[end : end + 2].strip()[:1].isalpha())
    quote = text[:end] or text[:MAX_TEXT].rpartition(" ")[0] or text[:MAX_TEXT]
    if quote.strip():
        yield Reason(passage.id, kind, quote + "…" * is_cut)
