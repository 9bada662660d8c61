import json
import shutil

import pytest

from mempalace_mcp.models import plain
from mempalace_mcp.store import sessions
from tests.support import cli, cli_json, eventually, repository, stored, texts
from tests.transcripts import DECISION, ClaudeCode, Codex, Gemini


def test_a_tree_is_filed_by_project_and_one_bad_file_does_not_stop_it(home):
    shop, tree = repository(home / "shop"), home / "past conversations"
    ClaudeCode(tree / "a" / "one.jsonl", "a", shop).user(DECISION)
    Codex(tree / "b" / "two.jsonl", "b", shop / "src").user("I prefer tabs over spaces.")
    Gemini(tree / "três.jsonl", "c", "/gone/blog").user("We chose Hugo for the blog.")
    damaged = ClaudeCode(tree / "damaged.jsonl", "d", shop).user("Never force-push to main.")
    damaged.path.write_bytes(damaged.path.read_bytes() + b"{broken\n")
    (tree / "settings.json").write_text("{}", encoding="utf-8")

    preview = cli_json("mine", tree, "--mode", "convos", "--dry-run", code=1)
    assert preview["extracted"] == 4 and cli_json("status")["total_drawers"] == 0
    done = cli("mine", tree, "--mode", "convos", code=1)
    assert "damaged.jsonl, line 2" in done.stderr and "Skipped 1 file: not a transcript" in done.stdout
    assert cli_json("status")["wings"] == {"shop": 3, "blog": 1}
    eventually(lambda: cli_json("status")["pending"] == 0)  # `mine` does not wait for citations.
    assert "does not exist" in cli("mine", home / "nowhere", "--mode", "convos", code=1).stderr


def test_one_decision_among_noise_is_one_memory(palace, home):
    result = {"results": [{"id": "d_0123456789abcd", "text": "We decided to store all timestamps in UTC."}]}
    t = ClaudeCode(home / "t.jsonl").user("<system-reminder>We decided to always be brief.</system-reminder>")
    t.user(DECISION)
    for _ in range(12):
        t.user("ok continue").assistant("Done.")
    t.user(json.dumps(result)).assistant(f"```json\n{json.dumps(result, indent=2)}\n```")
    palace.mining.conversations(t)
    assert [drawer.text for drawer in stored(palace)] == [DECISION]
    assert cli_json("extract", t) == [{"room": "decisions", "role": "user", "text": DECISION}]


@pytest.mark.parametrize("speaker", ["user", "assistant"])
def test_an_echoed_briefing_or_result_is_not_saved_again(palace, home, speaker):
    palace.mining.conversations(ClaudeCode(home / "first.jsonl", "first").user(DECISION))
    [before] = stored(palace)
    later = ClaudeCode(home / "later.jsonl", "later")
    listed = palace.briefing().splitlines()[3]
    for echo in (
        palace.briefing(),
        listed,
        json.dumps(plain(palace.recall("PostgreSQL", counted=False))),
        cli("search", "invoice").stdout,
        f"> {DECISION}",
    ):
        getattr(later, speaker)(echo)
    later.assistant(DECISION).assistant(f"Right: {DECISION}")
    later.assistant("An earlier note says that we chose PostgreSQL for invoices, for the transactions.")
    palace.mining.conversations(later)
    assert stored(palace) == [before]


def test_a_longer_copy_adds_only_the_new_turns_and_is_known_as_a_fork(palace, home):
    first = ClaudeCode(home / "first.jsonl", "first").user(DECISION)
    palace.mining.conversations(first)
    shutil.copy(first, home / "fork.jsonl")
    fork = ClaudeCode(home / "fork.jsonl", "fork")
    fork.path.write_bytes(fork.path.read_bytes().replace(b'"first"', b'"fork"'))
    mined = palace.mining.conversations(fork.user("I prefer tabs over spaces."))
    assert (mined.extracted, mined.known) == (1, 1)
    assert [drawer.occurrences for drawer in stored(palace)] == [1, 1]
    with palace.store.read() as db:
        assert sessions.find(db, "fork").parent == "first"


def test_an_old_transcript_does_not_bring_back_what_was_deleted_but_saying_it_again_does(palace, home):
    from mempalace_mcp.text import times

    palace.mining.conversations(ClaudeCode(home / "a.jsonl", "a").user(DECISION))
    palace.delete(stored(palace)[0].id)
    palace.mining.conversations(ClaudeCode(home / "b.jsonl", "b").user(DECISION))
    assert texts(palace.recall("PostgreSQL")) == []
    # A time from a file that lies in the future is clamped.
    palace.mining.conversations(
        ClaudeCode(home / "c.jsonl", "c", start=times.now().replace(year=2999, day=1)).user(DECISION)
    )
    assert texts(palace.recall("PostgreSQL")) == [DECISION]
    assert stored(palace)[0].recorded_at <= times.stamp(times.now())


def test_a_secret_that_spans_passages_is_redacted_whole(palace, home):
    private = "<private>" + "My salary is a matter for me alone.\n\n" * 80 + "</private>"
    palace.mining.conversations(ClaudeCode(home / "t.jsonl").user(f"{private}\n\n{DECISION}"))
    assert "salary" not in str(stored(palace)) and DECISION in str(stored(palace))


def test_the_decoys_in_the_real_transcripts_are_not_saved(palace, shared):
    for client in ("claude-code", "codex", "gemini"):
        palace.mining.conversations(shared / "clients/fixtures" / client / "transcript.jsonl")
    everything = " ".join(drawer.text for drawer in stored(palace))
    assert palace.wings().keys() == {"invoicer"} and "Alembic" in everything
    assert not [decoy for decoy in ("Fly.io", "small pull", "3.11", "DynamoDB", "UTC") if decoy in everything]


def test_ordinary_talk_of_results_and_memory_is_no_echo(palace, home):
    said = 'We decided the endpoint returns {"results": [{"id": 1}]} because the mobile app reads results[0].'
    answers = [
        "The bug was that search results returned duplicates, because the join lacked DISTINCT.",
        "We chose a ring buffer because reading from existing memory avoids allocation.",
    ]
    palace.mining.conversations(ClaudeCode(home / "t.jsonl").user(said).assistant(answers[0]).assistant(answers[1]))
    assert [drawer.text for drawer in stored(palace)] == [said, *answers]
