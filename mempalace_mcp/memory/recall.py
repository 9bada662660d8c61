"""From what search found to what the agent is told."""

from mempalace_mcp.memory import trust
from mempalace_mcp.memory.viewing import spoken_by
from mempalace_mcp.models import Hit, Recall
from mempalace_mcp.search.finder import Findings, Found
from mempalace_mcp.text import times


def answer(findings: Findings, limit: int, min_similarity: float | None) -> Recall:
    passing = [found for found in findings.found if _passes(found, min_similarity)]
    notes = [
        findings.degraded and f"Degraded: searched by keyword only. {findings.degraded}",
        findings.unindexed > 0
        and f"{findings.unindexed:,} passages are still being indexed, and match by keyword only.",
    ]
    hits = tuple(_hit(found) for found in passing[:limit])
    return Recall(hits, findings.weak, " ".join(note for note in notes if note) or None)


def _passes(found: Found, min_similarity: float | None) -> bool:
    return min_similarity is None or found.is_exact or found.cosine is None or found.cosine >= min_similarity


def _hit(found: Found) -> Hit:
    drawer, span = found.drawer, found.span
    whole = span.of(drawer.text) == drawer.text.strip()
    return Hit(
        id=drawer.id,
        text=drawer.text if whole and len(drawer.text) < span.end - span.start + 100 else span.of(drawer.text),
        wing=drawer.wing_name,
        room=drawer.room_name,
        date=times.day(drawer.recorded_at),
        similarity=None if found.cosine is None else round(min(found.cosine, 1.0), 3),
        source=None if drawer.kind in ("conversation", "extracted") else drawer.source_file,
        origin=spoken_by(drawer),
        trust_status=drawer.trust_status,
        confidence=None if drawer.confidence == trust.FIRST_CONFIDENCE else drawer.confidence,
        more=None if whole else f"from offset {span.start} of {len(drawer.text)}; see get_drawer",
    )
