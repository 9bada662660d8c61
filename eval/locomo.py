"""Scores search on the evidence turns of LoCoMo's conversations."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from eval import retrieval
from eval.common import scratch_palace
from eval.retrieval import Question
from mempalace_mcp import Palace

LIMIT = 10
_KINDS = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}


def suite(path: Path) -> retrieval.Suite:
    """Yield one palace a conversation, with one drawer a turn."""
    for sample in json.loads(path.read_bytes()):
        with scratch_palace() as palace:
            turns = _file(palace, sample["conversation"])
            asked = (_question(qa, turns) for qa in sample["qa"] if qa["category"] in _KINDS)
            yield palace, [question for question in asked if question.needed]


def _file(palace: Palace, conversation: dict[str, Any]) -> dict[str, str]:
    drawer_of = {}
    for session in (key for key in conversation if re.fullmatch(r"session_\d+", key)):
        at = datetime.strptime(conversation[f"{session}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        for turn in conversation[session]:
            image = f" [image: {turn['blip_caption']}]" if turn.get("blip_caption") else ""
            text = f"{turn['speaker']}: {turn['text']}{image}"
            filed = palace.remember(text, added_by=turn["speaker"], session_id=session, recorded_at=at)
            drawer_of[turn["dia_id"]] = filed.drawer_id
    return drawer_of


def _question(qa: dict[str, Any], drawer_of: dict[str, str]) -> Question:
    wanted = {drawer_of[turn] for turn in re.findall(r"D\d+:\d+", " ".join(qa["evidence"])) if turn in drawer_of}
    return Question(qa["question"], _KINDS[qa["category"]], lambda hit: wanted & {hit.drawer_id}, len(wanted))


def report(path: Path) -> str:
    return retrieval.report(retrieval.run(suite(path), LIMIT), LIMIT)
