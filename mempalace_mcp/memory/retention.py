"""Says how well a memory is retained: exp(-age / salience). It orders and informs, and never hides or deletes."""

import math
from datetime import datetime

from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.text import times
from mempalace_mcp.text.validate import folded

MIN_IMPORTANCE, MAX_IMPORTANCE = 1, 500
EMOTIONS = {"neutral": 1.0, "positive": 1.2, "negative": 1.5, "critical": 3.0}
_IMPORTANCE = {"conversation": 10.0, "extracted": 50.0, "file": 50.0, "note": 100.0, "diary": 100.0, "summary": 100.0}
_PREFERENCE_IMPORTANCE = 200.0
_PER_RECALL = 1.3
_COUNTED_RECALLS = 8


def importance(drawer: DrawerRow) -> float:
    """Return a memory's importance, in days."""
    if drawer.importance is not None:
        return drawer.importance
    is_preference = drawer.is_memory and folded(drawer.room_name) == "preferences"
    return _PREFERENCE_IMPORTANCE if is_preference else _IMPORTANCE[drawer.kind]


def emotion(drawer: DrawerRow) -> str:
    return drawer.stated_emotion or drawer.emotion or "neutral"


def salience(drawer: DrawerRow) -> float:
    recalled = _PER_RECALL ** min(drawer.recalls, _COUNTED_RECALLS)
    return importance(drawer) * EMOTIONS[emotion(drawer)] * recalled * (1 + math.log(drawer.occurrences) / 2)


def decay(drawer: DrawerRow, now: datetime) -> float:
    """Return -ln(retention), which can still order very old memories when retention rounds to zero."""
    age = (now - times.moment(drawer.recorded_at)).total_seconds() / 86_400
    return 0.0 if drawer.long_term else max(age, 0.0) / salience(drawer)


def of(drawer: DrawerRow, now: datetime) -> float:
    return math.exp(-decay(drawer, now))
