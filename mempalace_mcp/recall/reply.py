"""Puts a search's reply together from the passages, the record of work and the commits, and words its note."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from mempalace_mcp.commits import answers
from mempalace_mcp.commits.answers import Asked
from mempalace_mcp.graph.facts import Facts
from mempalace_mcp.models import Recall
from mempalace_mcp.recall import hits, records
from mempalace_mcp.search import doubt
from mempalace_mcp.search.findings import Findings, Remarks
from mempalace_mcp.staleness.checker import StalenessChecker
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.store.wings import Wing
from mempalace_mcp.text import passages
from mempalace_mcp.work import pitfalls
from mempalace_mcp.work_models import Sessions

_NAMED, _FIXES = 6, 2


@dataclass(frozen=True)
class Reply:
    db: Connection
    asked: Asked
    code: StalenessChecker
    facts: Facts
    own_wing: Wing | None

    def of_sessions(self, recent: Sessions) -> Recall:
        """Answer a question about recent work with the sessions, and with what came of each."""
        found = hits.of(self.db, self._request, hits.conclusions(self.db, recent.sessions), Remarks())
        more = f"Sessions left out: {recent.more:,}. The sessions tool or command lists them." if recent.more else None
        return Recall(found, note=more, sessions=recent.sessions)

    def of_findings(self, findings: Findings, text: str) -> Recall:
        """Answer with what search found. `text` is the whole query, which may quote a long error."""
        db, asked, scope = self.db, self.asked, self.asked.scope
        is_filtered = asked.room or scope.dated or scope.sessions is not None
        commits = answers.Commits(db, asked, findings.remarks.weak, findings.remarks.lacking)
        remarks = replace(findings.remarks, weak=commits.weak, lacking=commits.lacking)
        found = hits.of(db, self._request, findings.found, remarks)
        facts = () if is_filtered else self.facts.matching(db, asked.query.text, asked.reach)
        draft = records.Draft(found, facts, remarks.weak and bool(found), remarks.lacking if found else ())
        step = records.Step(db, asked.query, scope, asked.reach, asked.limit, self.code, asked.tree, self.facts._public)
        draft = step.added_to(draft)
        reply = commits.add_to(Recall(draft.results, draft.facts, draft.weak))
        fixes = () if is_filtered else pitfalls.for_query(db, text, asked.reach.wings, self.own_wing)
        return replace(reply, note=self._note(reply, draft.lacking, remarks), fixes=tuple(islice(fixes, _FIXES)))

    @property
    def _request(self) -> hits.Request:
        return hits.Request(self.asked.query, self.asked.scope, self.asked.limit, self.code)

    def _note(self, reply: Recall, lacking: Sequence[str], remarks: Remarks) -> str | None:
        is_short = reply.weak or lacking or not reply.results
        # This is all that the caller reads without naming a wing, if it named none.
        usual = self.asked.reach.scope(self.db) if is_short and not self.asked.reach.named else Scope()
        notes = [
            reply.weak and "Nothing matched well, so these may not be about it.",
            bool(lacking) and _lacking(lacking, self.asked.scope, usual),
            bool(is_short)
            and doubt.is_elsewhere(self.db, self.asked.query, usual)
            and 'Other projects have some of these words. They are searched only if wing names one, or is "*".',
            remarks.degraded and f"Degraded: searched by keyword only. {remarks.degraded}",
            remarks.fallback,
            remarks.unindexed > 0
            and f"{remarks.unindexed:,} passages are still being indexed, and match by keyword only.",
        ]
        return " ".join(note for note in notes if note) or None


def _lacking(lacking: Sequence[str], scope: Scope, usual: Scope) -> str:
    named = [f'"{passages.shorten(one, 60)}"' for one in lacking[:_NAMED]]
    listed = " or ".join(filter(None, [", ".join(named[:-1]), *named[-1:]]))
    places = [(Scope(), "in the palace"), (usual, "in this project")]
    scope = replace(scope, include_hidden=False)
    where = next((words for whole, words in places if scope == whole), "within these filters")
    return f"Nothing {where} mentions {listed}."
