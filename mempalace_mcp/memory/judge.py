"""Asks the optional judge about disagreements in words. Each request is a job, so a kill repeats at most one."""

import time
from typing import Any, Literal

from mempalace_mcp import endpoints
from mempalace_mcp.config import Judge
from mempalace_mcp.errors import ModelUnavailable
from mempalace_mcp.memory import conflicts, notes, trust
from mempalace_mcp.search import legs
from mempalace_mcp.store import drawers, events, jobs, wings
from mempalace_mcp.store.database import Connection, Store, get_meta, set_meta
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.events import Actor
from mempalace_mcp.store.jobs import Job
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.text import times
from mempalace_mcp.vectors.profiles import FALLBACK, Profile
from mempalace_mcp.vectors.protocol import Vectors

SURE = 0.8
_COMPARED = 3
_CONTEXT = 6
_BUSY_PAUSE = 30.0


def is_resting(db: Connection, settings: Judge) -> bool:
    pause = max(settings.pause_seconds, get_meta(db, "judge_pause") or 0)
    return 0 <= time.time() - (get_meta(db, "judge_asked_at") or 0) < pause


def review(store: Store, settings: Judge, vectors: Vectors, drawer_id: str, profile: Profile = FALLBACK) -> None:
    """Queue a comparison of a new memory with each of its nearest."""
    with store.read() as db:
        drawer = drawers.find(db, drawer_id)
        if settings.delay is None or drawer is None or not drawer.visible:
            return
        scope = Scope(wings.room_ids(db, wings.by_id(db, drawer.wing)))
    try:
        cosines = legs.alike(store, vectors, drawer.text, scope)
    except ModelUnavailable:
        cosines = {}
    with store.write() as db:
        near = drawers.by_number(db, (n for n in cosines if cosines[n] >= profile.worth_judging)).values()
        nearest = dict.fromkeys([*sorted(near, key=lambda other: -cosines[other.n]), *notes.close_to(db, drawer)])
        pairs = (sorted((drawer, other), key=lambda one: one.order) for other in nearest if other.n != drawer.n)
        for older, newer in [pair for pair in pairs if _is_open(db, *pair)][:_COMPARED]:
            _queue(db, older, newer, stage=1)


def run_job(store: Store, settings: Judge, job: Job) -> None:
    """Compare the two drawers that a job names. At stage 2 the judge is also shown their context."""
    from mempalace_mcp.memory import judge_llm  # It loads pydantic, which would slow every start.

    asked = job.payload
    with store.read() as db:
        pair = _pair(db, asked)
        if settings.delay is None or pair is None:
            return
        context = _context(db, *pair) if asked["stage"] == 2 else []
    pause = 0.0
    try:
        answer = judge_llm.ask(settings, pair[0].text, pair[1].text, context)
    except endpoints.Busy as busy:
        pause = busy.seconds or _BUSY_PAUSE
        raise
    finally:
        with store.write() as db:
            set_meta(db, "judge_asked_at", time.time())
            set_meta(db, "judge_pause", pause)
    with store.write() as db:
        jobs.revive(db, "judge", "Cannot ")  # The server was down or busy, and answers again.
        # The model is slow, and someone may have had their say meanwhile.
        if pair := _pair(db, asked):
            _apply(db, *pair, answer.verdict, answer.confidence, asked["stage"])


def _apply(db: Connection, older: DrawerRow, newer: DrawerRow, verdict: str, confidence: float, stage: int) -> None:
    from mempalace_mcp.memory.judge_llm import REPLACES, UNCLEAR

    actor = Actor("judge", times.stamp(times.now()))
    if confidence >= SURE and verdict != UNCLEAR:
        if verdict == REPLACES:
            trust.record(db, actor, "supersede", older.id, other=newer.id, note=f"confidence {confidence:g}")
    elif stage == 1:
        _queue(db, older, newer, stage=2)
    else:
        for one, other in ((older, newer), (newer, older)):
            trust.record(db, actor, "challenge", one.id, other=other.id, note=f"it may contradict {other.id}")


def _queue(db: Connection, older: DrawerRow, newer: DrawerRow, stage: Literal[1, 2]) -> None:
    payload = {"older": older.id, "newer": newer.id, "stage": stage}
    jobs.enqueue(db, "judge", f"{older.id} {newer.id} {stage}", payload, jobs.BACKGROUND)


def _pair(db: Connection, asked: dict[str, Any]) -> tuple[DrawerRow, DrawerRow] | None:
    older, newer = drawers.find(db, asked["older"]), drawers.find(db, asked["newer"])
    return (older, newer) if older and newer and older.order < newer.order and _is_open(db, older, newer) else None


def _is_open(db: Connection, older: DrawerRow, newer: DrawerRow) -> bool:
    """Tell whether the pair is the judge's to decide: not the numeric rule's, and not already ruled on."""
    if not (older.visible and newer.visible and older.is_memory and newer.is_memory) or newer.is_hearsay:
        return False
    history = (event for event in events.about(db, older.id) if event.at >= newer.recorded_at)
    ruled = any(newer.id in (event.target, event.other) and event.kind != "relate" for event in history)
    return not (newer.shares_message_with(older) or ruled or conflicts.share_a_key(db, older, newer))


def _context(db: Connection, older: DrawerRow, newer: DrawerRow) -> list[str]:
    """Return what was said around each of them, and other memories on their subject."""
    around = [number for drawer in (newer, older) for _, number in drawers.spoken_near(db, drawer, 1)]
    found = [*drawers.by_number(db, around).values(), *notes.close_to(db, newer), *notes.close_to(db, older)]
    others = {d.n: d for d in found if d.visible and d.n not in (older.n, newer.n)}
    dated = [f"The older note is from {times.day(older.recorded_at)}, the newer from {times.day(newer.recorded_at)}."]
    return dated + [f"{times.day(d.recorded_at)}: {d.text}" for d in list(others.values())[:_CONTEXT]]
