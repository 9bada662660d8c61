import shutil
from datetime import timedelta

import pytest
from filelock import FileLock

from mempalace_mcp import Palace
from mempalace_mcp.context import Visitor
from mempalace_mcp.errors import SourceError
from mempalace_mcp.home import WORKER_LOCK
from mempalace_mcp.readers import timeline
from mempalace_mcp.recall import log as recall_log
from mempalace_mcp.text import times
from tests import support
from tests.commands import command, command_json
from tests.metrics.calls import briefed, called
from tests.support import hook
from tests.transcripts import CAPTURED, FORMATS, ClaudeCode, Codex, Gemini

NOTE = "Refunds are settled through the overnight clearing batch at Bankgiro, set by `refund_cutoff_hour`."
QUERY = "how refunds are paid"
PROMPT = "Tell me how we pay refunds to customers."


class Chat:
    """A transcript, and the log that a server would keep beside it."""

    def __init__(self, palace, path, kind=ClaudeCode, session="s1", prompt=PROMPT):
        self.palace, self.note = palace, palace.remember(NOTE, room="decisions").drawer_id
        self.transcript = kind(path, session, start=times.now() - timedelta(minutes=1)).user(prompt)

    def log(self, session, query=QUERY, source="search"):
        entry = recall_log.LoggedRecall(times.stamp(self.transcript.time), source, session, [self.note], query=query)
        recall_log.write(self.palace.store, 100, [entry], wait=30)

    def search(self, session="s1", query=QUERY):
        called(self.transcript, "search", {"query": query}, {"results": [{"id": self.note, "text": NOTE}]})
        self.log(session, query)
        return self.transcript

    def evidence(self):
        self.palace.mining.conversations(self.transcript.path)
        self.palace.metrics.scan_usefulness()
        return logged(self.palace)


def logged(palace):
    return [None if one.useful is None else one.evidence for one in reversed(palace.metrics.recalls())]


@pytest.fixture
def chat(palace, tmp_path, monkeypatch):
    monkeypatch.setattr(palace.worker, "_work_alone", lambda: None)  # Nothing here needs a vector.
    return lambda kind=ClaudeCode, name="one.jsonl", **options: Chat(palace, tmp_path / name, kind, **options)


def test_a_used_recall_an_ignored_one_and_one_with_no_transcript_give_true_false_and_null(server, folder, tmp_path):
    support.configure(folder, "[worker]\nenabled = false")
    agent = server(client="claude-code", env={"CLAUDE_CODE_SESSION_ID": "session-1"})
    note = agent.add(NOTE, room="decisions")["drawer_id"]
    transcript = ClaudeCode(tmp_path / "session-1.jsonl", start=times.now())
    for query, answer in ((QUERY, f"As {note} says, overnight."), ("refund rules", "I have no idea about that.")):
        called(transcript.user(PROMPT), "search", {"query": query}, agent.text("search", query=query))
        transcript.assistant(answer)
    agent.call("search", meta={"sessionId": "lost"}, query="when refunds settle")
    agent.close()
    hook("Stop", transcript)
    first = command_json("useful-scan")
    assert (first["measured"], first["useful_hit_rate"]) == (2, {"count": 1, "of": 2, "rate": 0.5})
    assert command_json("useful-scan") == first | {"transcripts": 0, "measured": 0}
    assert [one["useful"] for one in command_json("recalls")["recalls"]] == [None, False, True]
    card = command_json("stats")
    assert (card["hit_rate"]["of"], card["unmeasurable"]["count"]) == (3, 1)
    assert card["useful_hit_rate"] == card["re_derivations_prevented"] == card["useful_by_evidence"]["id"]
    assert "useful: id" in command("recalls").stdout


@pytest.mark.parametrize("kind", CAPTURED)
@pytest.mark.parametrize("evidence", ["id", "fetched", "verified", "wording", None])
def test_each_kind_of_evidence_in_each_client(chat, kind, evidence):
    one = chat(kind)
    transcript = one.search()
    tool = {"fetched": "get_drawer", "verified": "verify"}.get(evidence)
    called(transcript, tool or "get_drawer", {"drawer_id": one.note if tool else "d_00000000000000"}, "{}")
    said = {"id": f"See {one.note}.", "wording": "They go out in an overnight clearing batch."}
    transcript.assistant(said.get(evidence, "Refunds are paid promptly, I expect."))
    assert one.evidence() == [(evidence,) if evidence else ()]


@pytest.mark.parametrize("source", ["nowhere", "query", "prompt", "tool", "earlier", "command", "palace"])
@pytest.mark.parametrize("wording", ["overnight clearing batches", "refund_cutoff_hour", "Bankgiro"])
def test_wording_counts_only_if_nothing_else_could_have_supplied_it(chat, palace, source, wording):
    one = chat(prompt=f"Is it {' or '.join(reversed(wording.split()))}?" if source == "prompt" else PROMPT)
    if source == "earlier":
        one.transcript.assistant(f"Perhaps {wording}.").user("Please look it up.")
    if source == "command":
        called(one.transcript, "status", {"note": wording}, "{}")
    for number in range(6 * (source == "palace")):
        palace.remember(f"Note {number} on {wording}.")
    transcript = one.search(query=wording if source == "query" else QUERY)
    transcript.tool(f"README: {wording}" if source == "tool" else "README: nothing").assistant(f"Look at {wording}.")
    assert one.evidence() == [("wording",) if source == "nowhere" else ()]


@pytest.mark.parametrize("kind", CAPTURED)
@pytest.mark.parametrize(("turns_before", "found"), [(2, ("id",)), (3, ())])
def test_only_three_turns_count_and_a_later_scan_sees_the_rest_of_them(chat, kind, turns_before, found):
    one = chat(kind)
    transcript = one.search()
    assert one.evidence() == [None]
    for turn in range(turns_before):
        transcript.assistant(f"This is answer {turn}, and it uses nothing.").user(f"Have you seen {one.note}?")
        assert one.evidence() == [()]
    transcript.assistant(f"Yes, I have seen {one.note}.")
    assert one.evidence() == [found]


def test_what_is_said_between_tool_calls_is_one_turn(chat):
    one = chat()
    transcript = one.search()
    for step in range(5):
        transcript.assistant(f"Let me look at file {step}.").tool("nothing")
    transcript.assistant(f"It is as {one.note} says.")
    assert one.evidence() == [("id",)]


@pytest.mark.parametrize("kind", CAPTURED)
@pytest.mark.parametrize("purged", [False, True])
def test_a_search_is_found_although_the_server_did_not_know_its_session(chat, palace, kind, purged):
    other, one = chat(kind, "other.jsonl", session="s2"), chat(kind)
    other.transcript.assistant("I am busy with something else.").user("Fine.").assistant(f"About {one.note}: no.")
    other.evidence()
    one.search(session="mcp-unknown").assistant(f"See {one.note}.").user("Once more, please.")
    one.search(session="s2").assistant("Nothing new there.")
    one.log("mcp-another")
    one.transcript.time -= timedelta(hours=1)
    one.log("mcp-long-ago")
    if purged:
        with palace.store.write() as db:
            db.execute("UPDATE recalls SET query = NULL")
    assert one.evidence() == [None, ("id",), (), None]


def test_a_forks_copy_of_a_call_is_not_another_recall(chat, palace, tmp_path):
    one = chat()
    one.search().assistant(f"See {one.note}.")
    one.log("mcp-unknown")
    (tmp_path / "fork.jsonl").write_text(one.transcript.path.read_text("utf-8").replace('"s1"', '"s2"'), "utf-8")
    assert palace.metrics.scan_usefulness([tmp_path]).transcripts == 2
    assert logged(palace) == [("id",), None]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_subagents_search_is_judged_by_what_the_subagent_says(chat, kind):
    names = {ClaudeCode: "s1/subagents/agent-1.jsonl", Gemini: "s1/helper.jsonl", Codex: "rollout-2.jsonl"}
    parent, helper = chat(kind, "rollout-1.jsonl" if kind is Codex else "s1.jsonl"), chat(kind, names[kind])
    parent.transcript.tool("The helper is done.").assistant("My helper has finished the job.")
    path = helper.search().assistant(f"See {helper.note}.").path
    marks = {
        ClaudeCode: ('"uuid"', '"isSidechain":true,"uuid"'),
        Gemini: ('"main"', '"subagent"'),
        Codex: ('"source":"cli"', '"parent_thread_id":"s1","source":{"subagent":{}}'),
    }
    path.write_text(path.read_text("utf-8").replace(*marks[kind]), "utf-8")
    assert parent.evidence() == [("id",)]


@pytest.mark.parametrize("kind", CAPTURED)
def test_a_briefing_is_logged_without_text_and_judged(chat, palace, folder, kind):
    one = chat(kind, session="session-1")
    with FileLock(folder / WORKER_LOCK):  # A worker would empty the spool.
        text = hook("SessionStart", client=kind.client)["hookSpecificOutput"]["additionalContext"]
        assert support.files_holding(folder / recall_log.SPOOL, one.note)
        assert not support.files_holding(folder / recall_log.SPOOL, "clearing")
    briefed(one.transcript, text).assistant("They wait for the overnight clearing batch.")
    palace.metrics.scan_usefulness([one.transcript])
    assert [(r.source, r.ids, r.evidence) for r in palace.metrics.recalls()] == [
        ("briefing", (one.note,), ("wording",))
    ]
    assert palace.get(one.note).recalls == 0


def test_a_programs_recall_is_placed_by_its_time_and_a_remote_one_is_not_judged(chat, palace):
    one = chat()
    one.transcript.assistant(f"Before any recall: {one.note}.").user("And now?")
    one.log("s1", source="library")
    one.transcript.assistant("It is the overnight clearing batch.")
    palace.seen_by(Visitor("ana", read_only=False)).recall("refunds", session_id="s1")
    palace.seen_by(Visitor("bob", read_only=True)).recall("refunds", session_id="s1")
    called(one.transcript.user("Again?"), "search", {"query": "refunds"}, one.note).assistant("No.")
    assert one.evidence() == [("wording",), None]
    assert palace.metrics.recalls()[0].source == "remote"


def test_odd_and_missing_transcripts_are_no_reason_to_stop(chat, palace, tmp_path):
    gone, one = chat(name="gone.jsonl", session="s2"), chat()
    gone.search("s2", "refund rules").assistant("I found something or other.")
    palace.mining.conversations(gone.transcript.path)
    gone.transcript.path.unlink()
    for odd in ({"content": [None, 3, {"type": "tool_use", "input": []}, {"type": "tool_result"}]}, None):
        one.transcript.record("assistant", message=odd)
    called(one.transcript, "get_drawer", {"drawer_id": {"a": 1}}, "{}")
    called(one.transcript, "search", {"query": "lone \\ud800"}, "{}")
    one.search().assistant(f"See {one.note}.")
    with one.transcript.path.open("ab") as file:
        file.write(b'\xff\xfe not JSON\n{"type":"assistant","mess')
    (tmp_path / "empty.jsonl").touch()
    (tmp_path / "list.json").write_text("[1, {}]", "utf-8")
    assert palace.metrics.scan_usefulness([tmp_path]).failed == {}
    assert logged(palace) == [None, ("id",)]
    with pytest.raises(SourceError, match="does not exist"):
        palace.metrics.scan_usefulness([tmp_path / "nowhere"])


@pytest.mark.parametrize("client", ["claude-code", "codex", "gemini"])
def test_the_real_clients_records(shared, folder, tmp_path, client):
    path = tmp_path / "transcript.jsonl"
    shutil.copy(shared / "clients" / "fixtures" / client / "transcript.jsonl", path)
    [call] = [step for step in timeline.read(path).steps if isinstance(step, timeline.Call) and step.is_ours("search")]
    support.configure(folder, "[worker]\nenabled = false")
    with Palace(agent=True, clock=lambda: call.at) as palace:
        note = palace.remember("Timestamps are stored in UTC.").drawer_id
        path.chmod(0o600)
        path.write_text(path.read_text("utf-8").replace("drawer_7f3a", note), "utf-8")
        palace.recall("timestamps", session_id="mcp-unknown")
        assert palace.metrics.scan_usefulness([path]).useful_by_evidence["wording"].count == 1
