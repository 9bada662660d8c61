"""After any sequence of operations, every reader agrees with a plain model of what is visible."""

import tempfile
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from mempalace_mcp import Palace
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.search import legs
from mempalace_mcp.search.query import parse
from mempalace_mcp.store.scope import Scope, each
from tests import support

SIZES = [f"The zebra pool size is {n}." for n in (5, 9, 12)]
TEXTS = [*SIZES, "A zebra likes hay.", "The zebra deploy is manual.", "No zebra reviews code."]
picks = st.integers(0, len(TEXTS))
has_drawers = precondition(lambda self: self.ids)


class Operations(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        folder = Path(tempfile.mkdtemp(dir=Path.home()))
        support.configure(folder, "[worker]\nenabled = false")
        self.now = datetime(2026, 1, 1, tzinfo=UTC)
        self.palace = Palace(folder, clock=lambda: self.now)
        self.ids, self.filed_at, self.visible, self.settled, self.summaries = {}, {}, set(), set(), set()

    def teardown(self):
        self.palace.close()

    def pick(self, n):
        return list(self.ids)[n % len(self.ids)]

    @rule(text=st.sampled_from(TEXTS), replaces=st.none() | picks)
    def remember(self, text, replaces):
        self.now += timedelta(days=1)
        old = self.pick(replaces) if self.ids and replaces is not None and self.pick(replaces) != text else None
        try:
            self.ids[text] = self.palace.remember(text, room="decisions", supersedes=self.ids.get(old)).drawer_id
        except InvalidInput:
            assert old not in self.visible  # It has a correction already.
            return
        self.filed_at[text] = self.now
        self.visible = self.visible - {old} | {text}

    @has_drawers
    @rule(n=picks)
    def delete(self, n):
        self.palace.delete(self.ids[self.pick(n)])
        self.visible.discard(self.pick(n))

    @has_drawers
    @rule(n=picks)
    def restore(self, n):
        with suppress(InvalidInput):
            [done] = self.palace.trust.restore([self.ids[self.pick(n)]])
            self.visible -= {text for text in self.ids if self.ids[text] in done.hid}
        self.visible.add(self.pick(n))

    @has_drawers
    @rule(n=picks, doubt=st.booleans())
    def weigh(self, n, doubt):
        with suppress(InvalidInput):
            (self.palace.trust.challenge if doubt else self.palace.trust.verify)(self.ids[self.pick(n)])

    @has_drawers
    @rule(n=picks, winner=picks)
    def resolve(self, n, winner):
        with suppress(InvalidInput):
            done = self.palace.trust.resolve(self.ids[self.pick(n)], self.ids[self.pick(winner)])
            self.visible -= {text for text in self.ids if self.ids[text] in (done.loser, *done.also_superseded)}

    @rule()
    def settle(self):
        for conflict in self.palace.trust.conflicts()[:1]:
            self.palace.trust.settle(conflict.id)
            self.settled.add(frozenset([conflict.older, conflict.newer]))

    @rule(days=st.integers(1, 5))
    def archive(self, days):
        self.palace.archive(days, 100)
        self.visible -= {text for text, at in self.filed_at.items() if at < self.now - timedelta(days=days)}

    @rule()
    def consolidate(self):
        self.summaries |= {room.summary_id for room in self.palace.consolidate().rooms}

    @invariant()
    def every_reader_agrees(self):
        palace, ids = self.palace, self.ids
        sizes = sorted(self.visible & set(SIZES), key=self.filed_at.get)
        outdated = {text for text in sizes[:-1] if frozenset([ids[text], ids[sizes[-1]]]) not in self.settled}
        visible, answering = {ids[text] for text in self.visible}, {ids[text] for text in self.visible - outdated}

        query, near = parse("zebra", self.now), palace.worker.nearest("zebra", Scope(), 50).passages
        with palace.store.read() as db:
            owners = (
                "SELECT d.id FROM passages p JOIN drawers d ON d.n = p.drawer JOIN json_each(?) j ON j.value = p.id"
            )
            for leg in (near, legs.keyword(db, query, Scope(), 50), legs.exact(db, query.identifiers[0], Scope())):
                assert {row[0] for row in db.execute(owners, [each(leg)])} - self.summaries == visible
        assert {hit.id for hit in palace.recall("zebra", limit=50, counted=False).results} - self.summaries == answering
        briefing = palace.briefing()
        assert {drawer for drawer in ids.values() if drawer in briefing} == answering
        for summary in self.summaries:
            assert {drawer for drawer in ids.values() if drawer in palace.get(summary).text} <= answering
        counts = palace.trust.stats()
        totals = {palace.status().total_drawers, sum(palace.rooms()[1].values()), palace.stats().total_drawers}
        totals.add(counts.trust_counts["current"] + counts.trust_counts["contested"])
        assert totals == {len(visible) + len(self.summaries)} and counts.conflicts_pending == len(outdated)
        assert all(palace.get(drawer).text == text for text, drawer in ids.items())


@pytest.mark.parametrize("examples", [10, pytest.param(100, marks=pytest.mark.soak)])
def test_all_readers_agree_and_no_text_is_lost(examples):
    run_state_machine_as_test(Operations, settings=settings(max_examples=examples, stateful_step_count=30))
