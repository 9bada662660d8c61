"""Seeded properties of every parser and reader. FUZZ=20 tries twenty times as many cases."""

import json
import math
import os
import random
import re
from contextlib import suppress
from datetime import UTC, timedelta
from itertools import islice

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from eval import hostile
from mempalace_mcp import PalaceError
from mempalace_mcp.derive.claims import numeric
from mempalace_mcp.readers import json_array, timeline, transcripts
from mempalace_mcp.readers.files import manifests
from mempalace_mcp.readers.reading import everything
from mempalace_mcp.store import backups
from mempalace_mcp.text import passages, times
from mempalace_mcp.text.secrets import redact
from mempalace_mcp.transfer import records
from tests import exports, palaces, support
from tests.transcripts import CAPTURED, DECISION, EVERY_FORMAT, FORMATS, Cursor, OpenCodeDatabase
from tests.transfer.test_legacy import DRAWERS, GRAPH

EFFORT = int(os.environ.get("FUZZ", "1"))
cases = settings(max_examples=60 * EFFORT)
pieces = st.one_of(st.sampled_from(hostile.pieces()), st.sampled_from(hostile.cue_words()).map("{} ".format))
texts = st.lists(st.one_of(pieces, pieces, st.text(max_size=4)), max_size=40).map("".join)
documents = st.recursive(
    st.one_of(st.none(), st.booleans(), st.integers(), st.text()),
    lambda inner: st.one_of(st.lists(inner, max_size=3), st.dictionaries(st.text(max_size=3), inner, max_size=3)),
)
ODD_VALUES = [None, True, 0, -1, 1.5, 1e308, 10**30, math.nan, "", " ", "\0", "\ud800", "a\nb", "x" * 5000, "../.."]
ODD_VALUES += [[], {}, [None], [[]], [{}], {"type": []}, "0001-01-01", "9999-12-31T23:59:59-23:59", "1" * 5000]


@cases
@given(texts)
def test_no_parser_crashes(text):
    for parse in hostile.PARSERS.values():
        parse(text)


@pytest.mark.parametrize("name", hostile.PARSERS)
def test_no_parser_crashes_on_a_long_hostile_line(name):
    """`eval/patterns.py` times the same lines."""
    for start, unit, end in islice(hostile.lines(random.Random(name)), 60 + 30 * EFFORT):
        hostile.PARSERS[name](start + unit * (1200 // len(unit)) + end)


@cases
@given(texts, texts)
def test_a_key_is_redacted_wherever_it_stands_and_redacting_again_changes_nothing(before, after):
    key = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
    once = redact(f"{before} {key} {after}").text
    assert key not in once and redact(once).text == once


@cases
@given(texts, st.integers(1, 60))
def test_passages_hold_all_of_a_text(text, repeats):
    whole = text * repeats
    covered = {at for span in passages.cut(whole) for at in range(span.start, span.end)}
    assert all(at in covered for at, character in enumerate(whole) if not character.isspace())


@cases
@given(st.integers(2, 10**6), st.sampled_from([("minutes", 60, "seconds"), ("seconds", 1000, "ms")]))
def test_a_quantity_is_the_same_in_any_unit(amount, units):
    large, factor, small = units
    [one], [other] = (
        numeric.find(f"The timeout is {n}.").claims for n in (f"{amount} {large}", f"{amount * factor:,} {small}")
    )
    assert (one.key, one.value) == (other.key, other.value)


@cases
@given(st.datetimes(timezones=st.just(UTC)), st.timedeltas(timedelta(0), timedelta(days=400)))
def test_a_stamp_reads_back_and_sorts_as_time_does(moment, step):
    assert times.parse("at", times.stamp(moment)) == moment
    with suppress(OverflowError):
        assert times.stamp(moment) <= times.stamp(moment + step)


@cases
@given(st.lists(documents, max_size=4), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.sampled_from([None, 1]))
def test_the_streaming_reader_agrees_with_json(home, elements, encoding, indent):
    data = json.dumps(elements, ensure_ascii=False, indent=indent).encode(encoding)
    (home / "array.json").write_bytes(data)
    with (home / "array.json").open("rb") as file:
        assert [value for _, value in json_array.elements(file, "array.json")] == json.loads(data)


@cases
@given(texts)
def test_any_query_gets_an_answer_or_a_refusal(palace, text):
    palace.remember(DECISION)
    with suppress(PalaceError):
        assert all(hit.text in DECISION for hit in palace.recall(text).results)


def mutated(value, chance):
    """With one part of it dropped, doubled or replaced by something odd."""
    if not isinstance(value, list | dict) or not value or chance.random() < 0.08:
        return chance.choice(ODD_VALUES)
    copy, key = value.copy(), chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if (draw := chance.random()) < 0.08:
        del copy[key]
    elif draw < 0.14:
        copy[key] = chance.choice(list(value.values()) if isinstance(value, dict) else value)
    else:
        copy[key] = mutated(value[key], chance)
    return copy


def spoiled(sample, as_lines, chance):
    for _ in range(chance.randint(1, 3)):
        sample = mutated(sample, chance)
    data = (
        "\n".join(map(json.dumps, sample)) if as_lines and isinstance(sample, list) else json.dumps(sample)
    ).encode()
    at = chance.randrange(len(data) + 1)
    return (
        data if chance.random() < 0.8 else data[:at] + chance.randbytes(2) + data[at + chance.choice([0, 9, 10**6]) :]
    )


def lines_of(text):
    return [json.loads(line) for line in text.split("\n") if line]


@pytest.mark.parametrize(
    "kind", [*EVERY_FORMAT, exports.chatgpt, exports.claude_ai, exports.slack], ids=lambda k: k.__name__
)
def test_a_spoiled_conversation_is_read_or_refused(palace, home, kind):
    chance, talk, path = random.Random(kind.__name__), [DECISION, "Agreed. The port is 8080."], home / "talk.json"
    if kind in EVERY_FORMAT:
        kind(path).user(talk[0]).tool("output").assistant(talk[1])
        sample = lines_of(path.read_text(encoding="utf-8"))
    else:
        sample = kind(talk) if kind is exports.slack else [kind(talk)]
    for _ in range(40 * EFFORT):
        path.write_bytes(spoiled(sample, kind in EVERY_FORMAT, chance).replace(b"8080", b"%d" % chance.randrange(9999)))
        timeline.read(path)
        with suppress(PalaceError):
            palace.mining.conversations(path)
    assert support.stored(palace)
    assert_whole(palace, home)


@pytest.mark.pure
@pytest.mark.parametrize("kind", CAPTURED)
def test_spoiled_work_is_read_or_refused_packed_or_in_two_readings(home, kind):
    chance, path, packed = random.Random(kind.__name__), home / "events.jsonl", home / "talk.jsonl.zst"
    talk = kind(path, branch="main").user("Go.").plan("# Plan").todos("Test").edit("a.py").fail("make", "No rule")
    talk.commit("Add a").answer("Which?", "A", {"A": "Redis"}).title("Work").summary("So far.").user("No.")
    if kind in FORMATS:
        talk.rewind().user("Yes.")
    sample, found = lines_of(path.read_text(encoding="utf-8")), set()
    for _ in range(40 * EFFORT):
        data = spoiled(sample, True, chance)
        frame = zstandard.compress(data)
        at = chance.randrange(len(frame))
        packed.write_bytes(
            frame[:at] + chance.randbytes(chance.choice([0, 1])) + frame[at + chance.choice([0, 1, 999]) :]
        )
        with suppress(PalaceError):
            transcripts.read(packed, keep=everything)
        with suppress(PalaceError):
            path.write_bytes(data[: chance.randrange(len(data) + 1)])
            cursor = transcripts.Cursor.load(transcripts.read(path).cursor.dump())
            path.write_bytes(data)
            found |= {type(step).__name__ for step in transcripts.read(path, cursor, everything).work}
    assert {"Edit", "Command", "Commit", "Todos", "Title"} <= found and ("TakenBack" in found or kind not in FORMATS)


@pytest.mark.pure
def test_cursors_spoiled_calls_are_read_or_refused(home):
    chance, found = random.Random("cursor"), set()
    talk = Cursor(home / "srv-shop/agent-transcripts/1.jsonl", cwd="/srv/shop").user("Go.").edit("a.py")
    talk.call("TodoWrite", {"todos": [{"id": "1", "content": "Test", "status": "pending"}]})
    talk.call("CreatePlan", {"plan": "# Plan"}).call("ApplyPatch", "*** Add File: b.py")
    sample = lines_of(talk.path.read_text(encoding="utf-8"))
    for _ in range(40 * EFFORT):
        talk.path.write_bytes(spoiled(sample, True, chance))
        with suppress(PalaceError):
            found |= {type(step).__name__ for step in transcripts.read(talk.path, keep=everything).work}
    assert found == {"Edit", "TodoChange", "ToolUse"}


@pytest.mark.pure
def test_a_spoiled_database_of_opencodes_is_read_or_refused(home):
    chance, talk, read = random.Random("opencode"), OpenCodeDatabase(home / "opencode.db"), 0
    talk.user("Go.").fail("make", "No rule").assistant("It failed.").subagent().edit("a.py")
    whole = talk.database.read_bytes()
    columns = {"session": "id parent_id directory title permission", "message": "id time_created data", "part": "data"}
    for _ in range(30 * EFFORT):
        talk.database.write_bytes(whole)
        table, odd = chance.choice(list(columns)), chance.choice([None, 1.5, b"\xff\0", "ses_a1", "[1]", '{"time": 1}'])
        talk.execute((f"UPDATE {table} SET {chance.choice(columns[table].split())} = ? WHERE rowid = 1", odd))
        data, at = talk.database.read_bytes(), chance.randrange(len(whole))
        talk.database.write_bytes(
            data[:at] + chance.choice([data[at:], data[at:], b"\xff" * 99 + data[at + 99 :], b""])
        )
        with suppress(PalaceError):
            for path in [talk.path, *transcripts.subagent_files(talk.path)]:
                read += len(transcripts.read(path, keep=everything).turns)
    assert read


@pytest.mark.pure
@pytest.mark.parametrize("lead", hostile.READER_LEADS)
def test_no_reader_crashes_on_what_follows_its_own_marks(lead):
    for name in ("the clients' messages", "the clients' tools", "shell lines and their output", "chat exports"):
        for unit in (lead, " ", "["):
            hostile.PARSERS[name](lead + unit * (1200 // len(unit)))


@pytest.mark.parametrize("kind", ["export", "archive", "palace"])
def test_a_spoiled_import_is_taken_or_refused(palace, home, kind):
    chance = random.Random(kind)
    palaces.furnish(palace)
    ours = lines_of(palaces.exported(palace))
    for n in range(30 * EFFORT):
        path = home / str(n)
        if kind == "export":
            # Under ids of its own, or it would all be known already.
            fresh = json.loads(
                json.dumps(ours[1:]).replace('"replica": "', f'"replica": "{n}').replace('_key": "', f'_key": "{n}')
            )
            path.write_bytes(json.dumps(ours[0]).encode() + b"\n" + spoiled(fresh, True, chance))
        elif kind == "archive":
            path.write_bytes(spoiled(json.loads(palaces.archive(f"Note {n} is here.", "Another.")), False, chance))
        else:
            odd = chance.choice(["NULL", "''", "-1", "1e99", "x'ff00'", "'old'", "'0001-01-01'", "char(10, 0)"])
            graph = GRAPH.replace(chance.choice(re.findall(r"'[^']*'", GRAPH)), odd, 1)
            meta = {
                chance.choice(["wing", "room", "filed_at", "agent", "type", "kind"]): chance.choice(
                    [0, -1, 1.5, "", "\0", "diary", "0001-01-01"]
                )
            }
            palaces.old_palace(path, DRAWERS | {f"n{n}": (f"Note {n}.", meta)}, graph)
        with suppress(PalaceError):
            palace.transfer.load(path)
    assert_whole(palace, home)


def assert_whole(palace, home):
    """Whatever got in can be shown, and can leave again."""
    assert backups.first_flaw(palace.store) is None
    assert palaces.state(palace)[0] and palace.metrics.scorecard()
    for wing in palace.wings():
        with suppress(PalaceError):
            palace.briefing(wing)
    palace.transfer.export(home / "out.jsonl")
    assert [one for one in records.read(home / "out.jsonl", "out") if isinstance(one, records.Problem)] == []


@cases
@given(texts, documents)
def test_any_manifest_is_read_or_passed_over(home, text, value):
    contents = dict.fromkeys(["pyproject.toml", "setup.cfg", "setup.py", "go.mod", "pom.xml"], text)
    contents["package.json"] = json.dumps({"name": value, "author": value, "contributors": [value, text]})
    for name, content in contents.items():
        (home / name).write_text(content, encoding="utf-8")
    assert all(manifests.find(home, [home / name for name in contents]).people)
