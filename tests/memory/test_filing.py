from datetime import UTC, datetime, timedelta

import pytest

from mempalace_mcp import Palace
from mempalace_mcp.errors import InvalidInput, NotFound
from tests.support import stored, texts


def test_the_same_text_is_one_drawer_as_new_as_its_latest_occurrence(palace):
    first = palace.remember("Use UTC.", recorded_at="2025-01-01")
    again = palace.remember("Use UTC.", recorded_at="2025-06-01")
    palace.remember("Use UTC.", recorded_at="2025-03-01")
    drawer = palace.get(first.drawer_id)
    assert (again.drawer_id, again.reason, first.reason) == (first.drawer_id, "already_exists", None)
    assert (drawer.occurrences, drawer.recorded_at) == (3, "2025-06-01T00:00:00Z")
    assert palace.remember("Use UTC.", room="other").drawer_id != first.drawer_id


def test_two_palaces_agree_on_an_id(palace, home):
    with Palace(home / "second") as second:
        assert second.remember("Use UTC.", wing="Shop").drawer_id == palace.remember("Use UTC.", wing="shop").drawer_id


def test_text_is_stored_verbatim(palace):
    text = "  indented\r\n\ttabbed \x1b[31m é e\u0301 🙂\n"
    assert palace.get(palace.remember(text).drawer_id).text == text


def test_delete_hides_and_filing_again_brings_back(palace):
    drawer = palace.remember("The queue is RabbitMQ.").drawer_id
    palace.delete(drawer)
    assert texts(palace.recall("RabbitMQ")) == []
    assert palace.status().total_drawers == 0
    assert not palace.check_duplicate("The queue is RabbitMQ.").is_duplicate
    assert [hit.trust_status for hit in palace.recall("RabbitMQ", include_hidden=True).results] == ["historical"]
    assert palace.get(drawer).text == "The queue is RabbitMQ."

    assert palace.remember("The queue is RabbitMQ.").restored
    assert texts(palace.recall("RabbitMQ")) == ["The queue is RabbitMQ."]
    assert [step.event for step in palace.get(drawer).history] == ["filed", "delete", "filed", "restore"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"content": ""}, "content is empty"),
        ({"content": " \n\t\u200b"}, "content is empty"),
        ({"content": 5}, "must be text"),
        ({"content": "a\0b"}, "NUL byte at character 2"),
        ({"content": "a\ud800"}, "lone surrogate"),
        ({"content": "x" * (2**20 + 1)}, "limit is 1,048,576"),
        ({"wing": " "}, "wing is empty"),
        ({"room": "a\nb"}, "line break"),
        ({"recorded_at": "last week"}, "not a date"),
        ({"recorded_at": "2026-02-30"}, "not a date"),
        ({"recorded_at": datetime.now(UTC) + timedelta(days=1)}, "in the future"),
        ({"supersedes": "d_unknown"}, "no drawer 'd_unknown'"),
        ({"related_to": ["d_unknown"]}, "no drawer 'd_unknown'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_and_changes_nothing(palace, arguments, message):
    with pytest.raises((InvalidInput, NotFound), match=message):
        palace.remember(**{"content": "fine", "wing": "new"} | arguments)
    assert stored(palace) == []
    with pytest.raises(NotFound, match="none yet"):
        palace.rooms("new")


def test_check_duplicate_sees_rewording_and_long_copies(palace):
    long = "\n\n".join(f"Chapter {n} covers how warehouse {n} is restocked. " * 12 for n in range(8))
    note, chapters = (
        palace.remember("We deploy on Fridays after the tests pass.").drawer_id,
        palace.remember(long).drawer_id,
    )
    assert [m.id for m in palace.check_duplicate("We deploy on Fridays once the tests pass").matches] == [note]
    assert [m.id for m in palace.check_duplicate(long + " The end.").matches] == [chapters]
    assert not palace.check_duplicate("Lunch is at noon.").is_duplicate
