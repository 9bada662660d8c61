"""Lets the user, and an agent with their approval, keep rules."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from mempalace_mcp import home
from mempalace_mcp.context import Context, VisitorContext
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.rules import drafts, evidence, reach, replay, results, standing, states, typed, watch, wording
from mempalace_mcp.rules.evidence import Source
from mempalace_mcp.rules.review.models import Review, Suggestions
from mempalace_mcp.store import rules, wings
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.events import Actor
from mempalace_mcp.store.rules import Rule
from mempalace_mcp.store.wings.reach import ALL
from mempalace_mcp.text import times
from mempalace_mcp.vectors.protocol import Vectors

if TYPE_CHECKING:
    from mempalace_mcp.rules.likeness import Likeness

# The wing of a rule for everywhere that has no evidence, and so belongs to no project.
_EVERYWHERE = "everywhere"
_WHAT_IT_IS = ("wing", "text", "everywhere", "block", *rules.TRIGGERS)
# Given a client, it returns the typed messages and the errors that are not captured yet.
Live = Callable[[str | None], tuple[list[Source], list[Source]]]


class Rules:
    """Provides `Palace.rules`. An agent must quote the person, and can neither block, accept nor remove."""

    def __init__(self, context: Context, vectors: Vectors, catch_up: Callable[[], None], live: Live) -> None:
        self._context, self._vectors, self._catch_up, self._live = context, vectors, catch_up, live

    def listed(self, wing: str | None = None, *, removed: bool = False) -> Sequence[results.Rule]:
        """Return the rules that hold here and those that are proposed, each with its counts. "*" is every wing."""
        from mempalace_mcp.rules import counting

        self._catch_up()
        with self._context.store.read() as db:
            places = self._places(db, wing)
            found = [one for one in rules.select(db) if places is None or one.everywhere or one.wing in places]
            found = [one for one in found if removed or one.state != rules.REMOVED]
            active = [one for one in found if one.state == rules.ACTIVE]
            counts = dict(
                zip(active, counting.of(db, self._context.store.folder, active, self._likeness()), strict=True)
            )
            return [
                replace(self._public(db, one), counts=own, verdict=counting.verdict(own) if own else None)
                for one, own in ((one, counts.get(one)) for one in sorted(found, key=lambda one: one.state))
            ]

    def get(self, rule_id: str) -> results.Rule:
        with self._context.store.read() as db:
            return self._public(db, rules.require(db, rule_id))

    def replay(self, rule_id: str) -> results.Replay:
        """Return what a rule would have done in the stored sessions."""
        with self._context.store.read() as db:
            rule = rules.require(db, rule_id)
            return replay.of(db, rule, None if rule.everywhere else [rule.wing])

    def review(self, cursor: str | None = None, *, since: str | None = None, wing: str | None = None) -> Review:
        """Return a page of what was typed and what keeps failing, since the last review. The last page ends it."""
        from mempalace_mcp.rules.review import pages  # It loads numpy.

        self._catch_up()
        return pages.page(self._context, cursor, since, wing)

    def suggest(self, *, since: str | None = None, wing: str | None = None) -> Suggestions:
        """Return what the person keeps saying and what keeps failing, where no rule covers it yet."""
        from mempalace_mcp.rules.review import pages

        self._catch_up()
        return pages.suggestions(self._context, since, wing)

    def related(self, rule_id: str) -> Sequence[results.Related]:
        """Return the rules in force that one repeats, contradicts or resembles."""
        with self._context.store.read() as db:
            rule = rules.require(db, rule_id)
            return self._likeness().related(rule, [one for one in rules.in_force(db, [rule.wing]) if one != rule])

    def problem(self, wing: str | None = None) -> str | None:
        """Say so if the rules do not fit at a session's start, or if two versions of one are in force."""
        with self._context.store.read() as db:
            edited = (one for one in rules.in_force(db, self._places(db, wing) or []) if one.supersedes)
            forks = [one.id for one in edited if states.rivals(db, one)]
        forked = (
            f"A rule was changed on two machines, so these versions are all in force: {', '.join(forks)}. "
            "To keep only one: mempalace rules accept ID"
        )
        return " ".join(filter(None, [self._standing(wing).problem, forked if forks else None])) or None

    def add(
        self,
        text: str,
        *,
        quote: str | None = None,
        before_command: str | None = None,
        unless_ran: str | None = None,
        unless_edited: str | None = None,
        after_command: str | None = None,
        path: str | None = None,
        on_error: str | None = None,
        block: bool = False,
        everywhere: bool = False,
        supersedes: str | None = None,
        wing: str | None = None,
        by: str | None = None,
        dry_run: bool = False,
        propose: bool = False,
    ) -> results.Added:
        """Add a rule, or a new version of the one that it `supersedes`. A quotation is checked against the record.

        With `propose`, it waits for `accept`.
        """
        given = (before_command, unless_ran, unless_edited, after_command, path, on_error)
        actor, top = self._context.actor(by), self._context.project.tree or self._context.project.folder
        triggers = drafts.cleaned(dict(zip(rules.TRIGGERS, given, strict=True)), top)
        rule = Rule(id=drafts.new_id(), wing=0, text=drafts.plain("text", text, rules.MAX_TEXT), at=actor.at)
        rule = drafts.check(replace(rule, everywhere=everywhere, block=block, added_by=actor.name, **triggers))  # type: ignore[arg-type]
        self._catch_up()
        with self._context.store.read() as db:
            old = rules.require(db, supersedes, "supersedes") if supersedes else None
            # Whichever version is named, it is the one in force that will end.
            old = old and next(iter(states.rivals(db, old) if old.state != rules.ACTIVE else ()), old)
            places = [old.wing] if old and not (wing or old.everywhere or self._is_agent) else self._places(db, wing)
            if places is None and not everywhere:
                raise InvalidInput(
                    "This folder is no project, so the rule would hold nowhere. Name a wing, or make it for everywhere."
                )
        rule = self._with_evidence(replace(rule, supersedes=old.id if old else None), quote, old, places, by)
        with self._context.store.read() as db:
            self._check_agent(rule, [old, *states.rivals(db, old)] if old else [], places)
            others = rules.in_force(db, places or [])
            related = tuple(self._likeness().related(rule, others))
            replayed = replay.of(db, rule, None if everywhere else places)
        if dry_run:
            return results.Added(None, "not added", replayed, related, dry_run=True)
        with self._context.write() as db:
            stored, is_duplicate = self._save(db, rule, old, places, wing)
            if not (propose or isinstance(self._context, VisitorContext)):
                self._check_agent(rule, states.rivals(db, stored), places)
                states.accept(db, actor, stored)
                if old and is_duplicate and stored.id != old.id:
                    states.remove(db, actor, old)
            stored = rules.require(db, stored.id)
            problem = standing.choose(db, [stored.wing]).problem
        self._announce()
        waiting = f"It takes effect once the palace's owner runs: mempalace rules accept {stored.id}"
        note = waiting if stored.state == rules.PROPOSED else problem
        return results.Added(stored.id, stored.state, replayed, related, is_duplicate, note=note)

    def accept(self, rule_id: str, *, by: str | None = None) -> results.Rule:
        """Put a proposed or a removed rule in force, in place of any other version of it."""
        return self._change(rule_id, by, states.accept)

    def remove(self, rule_id: str, *, by: str | None = None) -> results.Rule:
        """End a rule, or decline a proposed one. It is kept, so `accept` and `undo` bring it back."""
        return self._change(rule_id, by, states.remove)

    def undo(self, rule_id: str, *, by: str | None = None) -> results.Rule:
        """Take back the last change to a rule. A second undo makes it again."""
        return self._change(rule_id, by, states.undo)

    @property
    def _is_agent(self) -> bool:
        return self._context.origin == "tool"

    def _standing(self, wing: str | None) -> standing.Standing:
        with self._context.store.read() as db:
            return standing.choose(db, self._places(db, wing) or [])

    def _announce(self) -> None:
        """Have the next hook show the person what is new. Failing this, the next session's start does."""
        with suppress(OSError):
            home.write_private(os.path.join(self._context.store.folder, home.RULES_CHANGED), "")
        self._context.wake()

    def _likeness(self) -> "Likeness":
        from mempalace_mcp.rules.likeness import Likeness  # It loads numpy, which a server's start can do without.

        return Likeness(self._vectors)

    def _places(self, db: Connection, wing: str | None) -> Sequence[int] | None:
        """Return the wings that a call is about, or None for all."""
        if wing == ALL or (not wing and self._context.is_outside):
            return None
        return [named.id] if (named := self._context.wing(db, wing)) else reach.wings_of(db, self._context.project)

    def _with_evidence(
        self, rule: Rule, quote: str | None, old: Rule | None, places: Sequence[int] | None, client: str | None
    ) -> Rule:
        if not (quote or self._is_agent):
            kept = ("quote", "source", "session", "said_at", "said_in") if old else ()
            return replace(rule, **{name: getattr(old, name) for name in kept})
        evidence.require_substance(quote := drafts.line("quote", quote, rules.MAX_QUOTE))
        with self._context.store.read() as db:
            said = typed.typed(db, places)
            errors = list(evidence.failures(db, places)) if rule.on_error else []
            found = evidence.find([*(Source(one.session, one.at, one.key, one.text) for one in said), *errors], quote)
            if not (found or isinstance(self._context, VisitorContext)):
                new, new_errors = self._live(client)
                errors += new_errors if rule.on_error else []
                found = evidence.find([*new, *errors], quote)
            if not found:
                raise InvalidInput(
                    "No rule was added: quote is not in anything that the user typed in this project"
                    + (", nor in the line that names an error" if rule.on_error else "")
                    + ". Copy their words exactly. Pasted text, files, pages and your own words do not count."
                )
            piece = watch.folded(rule.on_error or "")
            if found in errors and piece not in watch.folded(found.text):
                raise InvalidInput(f"on_error must be a literal piece of that error, which reads: {found.text[:300]}")
            if found in errors and old and not old.on_error:
                raise InvalidInput(f"An error cannot overrule {old.id}. Quote what the user said about it.")
            rule = replace(rule, quote=quote, source=found.key, session=found.session, said_at=found.at)
            [alike] = self._likeness().saying(db, [rule], [] if found in errors else said)
        met = {one.session for one in errors if piece in watch.folded(one.text)}
        return replace(rule, said_in=len({found.session, *met, *(one.session for one in alike)}))

    def _check_agent(self, rule: Rule, ended: Sequence[Rule], places: Sequence[int] | None) -> None:
        if self._is_agent and any(one.block for one in (rule, *ended)):
            raise InvalidInput(
                "Only the user can make or change a rule that blocks, with 'mempalace rules' or the page."
            )
        for old in ended if self._is_agent else ():
            if not (old.everywhere or old.wing in (places or ())):
                raise InvalidInput(f"{old.id} is another project's rule, so it cannot be replaced from here.")

    def _save(
        self, db: Connection, rule: Rule, old: Rule | None, places: Sequence[int] | None, wing: str | None
    ) -> tuple[Rule, bool]:
        """Store the rule, unless the very same one is stored. Returns it, and whether it was."""
        if rule.everywhere and (places is None or not rule.source):
            home = wings.ensure(db, _EVERYWHERE).id
        elif old and (rule.source == old.source) and not (wing or old.everywhere > rule.everywhere):
            home = old.wing
        else:
            home = places[0] if wing and places else wings.ensure(db, self._context.project).id
        rule = replace(rule, wing=home)
        standing_ones = (one for one in rules.select(db) if one.state != rules.REMOVED)
        twin = next((one for one in standing_ones if _identity(one) == _identity(rule)), None)
        if not twin:
            rules.add(db, rule)
        return rules.require(db, (twin or rule).id), twin is not None

    def _change(self, rule_id: str, by: str | None, change: Callable[[Connection, Actor, Rule], None]) -> results.Rule:
        if self._is_agent:
            raise InvalidInput(
                "Only the user can accept, remove or restore a rule, with 'mempalace rules' or the page."
            )
        with self._context.write() as db:
            rule = rules.require(db, rule_id)
            change(db, self._context.actor(by), rule)
        self._announce()
        return self.get(rule.id)

    def _public(self, db: Connection, rule: Rule) -> results.Rule:
        found = rule.source and results.Evidence(
            rule.quote, rule.session, times.day(rule.said_at or rule.at), rule.said_in
        )
        last = rules.changes(db, rule.id)[-1:]
        rivals = states.rivals(db, rule) if rule.state == rules.PROPOSED else []
        return results.Rule(
            id=rule.id,
            text=rule.text,
            state=rule.state,
            strength="block" if rule.block else "hold",
            wing=wings.by_id(db, rule.wing).name,
            everywhere=rule.everywhere,
            date=times.day(rule.at),
            when=wording.when(rule),
            evidence=found or None,
            supersedes=rule.supersedes,
            would_replace=next((one.text for one in rivals), None),
            superseded_by=next((one.other for one in last if one.kind == rules.REMOVE), None),
            added_by=rule.added_by,
            **rule.triggers,  # type: ignore[arg-type]
        )


def _identity(rule: Rule) -> list[object]:
    return [None if name == "wing" and rule.everywhere else getattr(rule, name) for name in _WHAT_IT_IS]
