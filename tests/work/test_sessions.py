"""Sessions are found by day, branch, file or subject, and one can be carried on."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from mempalace_mcp.errors import InvalidInput, NotFound
from tests.commands import command, command_json
from tests.transcripts import Codex


@pytest.fixture
def history(shop):
    talk = shop.session(branch="refunds").user("Split refunds into partial and full ones.").edit("shop/refunds.py")
    talk.commit("Add partial refunds", "abc1234").assistant("Partial refunds are stored as negative ledger lines.")
    shop.session(Codex).user("Retry webhooks with exponential back-off.").edit("hooks/retry.py").assistant(
        "Webhooks are now retried five times, and each attempt is written to the ledger."
    )
    shop.session().user("hello")
    yesterday = datetime.now(UTC).astimezone().replace(hour=12) - timedelta(days=1)
    talk = (
        shop.session(start=yesterday.astimezone(UTC)).user("ok so can you look at it?").title("Fix rounding in totals")
    )
    talk.edit("shop/totals.py").assistant("Totals are rounded once, after the tax is added, so they match the invoice.")
    shop.mine()


def ids(found):
    return [one.session_id[:2] for one in found.sessions]


def test_they_are_found_by_day_branch_file_and_subject(history, palace):
    find = palace.work.sessions
    assert [one.title for one in find().sessions] == [
        "Fix rounding in totals",
        "Retry webhooks with exponential back-off",
        "Add partial refunds",
    ]
    assert ids(find(since="yesterday")) == ids(find(since="7d")) == ids(find("what did we do yesterday?")) == ["s4"]
    assert ids(find(since="2026-03-03", before="2026-03-04")) == ["s2"]
    assert ids(find(branch="refunds")) == ids(find(file="refunds.py")) == ids(find("abc1234", limit=1)) == ["s1"]
    assert ids(find(file="shop/")) == ["s4", "s1"]
    palace.wait_until_indexed()
    assert ids(find("sending callbacks again after a failure"))[0] == "s2"
    assert find(file="../../etc/passwd").note == find(branch="x' OR 1 --").note == "No session matches."


@pytest.mark.parametrize(("count", "query"), [(14, None), (45, "webhook retries")])
def test_a_cut_list_counts_the_rest_and_leads_to_it(shop, server, count, query):
    for n in range(count):
        talk = shop.session(start=datetime(2026, 3, 2, tzinfo=UTC) + timedelta(hours=n))
        talk.user(f"Change the webhook retries of shard {n}.").assistant(f"Shard {n} now waits {n} seconds longer.")
    shop.session().user("hello")
    shop.mine()
    shop.palace.wait_until_indexed()
    call, asked = server().call, {"query": query} if query else {}
    pages = [call("sessions", **asked)]
    assert pages[0]["more"] == count - 10 and "offset=10" in pages[0]["note"]
    while "next_offset" in pages[-1]:
        pages.append(call("sessions", offset=pages[-1]["next_offset"], **asked))
    listed = [one["session_id"] for page in pages for one in page["sessions"]]
    assert len(listed) == len(set(listed)) == count and "more" not in pages[-1]
    assert str(count - 5) in call("search", query="what did we do recently?")["note"]
    assert str(count) in call("sessions", offset=count, **asked)["note"]
    last = command("sessions", *asked.values()).stdout.splitlines()[-1]
    assert f"{count - 10} more" in last and "--offset 10" in last
    assert command_json("sessions", *asked.values(), "--offset", "10")["sessions"] == pages[1]["sessions"]


def test_search_keeps_to_a_session_branch_or_file_and_names_it(history, palace):
    def sessions(**filters):
        return {hit.session[:2] for hit in palace.recall("ledger", **filters).results}

    assert {"s1", "s2"} <= sessions()
    assert sessions(in_session="s2") == sessions(file="hooks/retry.py") == {"s2"}
    assert sessions(branch="refunds") == {"s1"} and sessions(branch="none") == set()
    found = palace.recall("What was I doing yesterday?")
    assert ids(found) == ["s4"] and "rounded once" in found.results[0].text and not found.weak


@pytest.mark.pure
def test_a_wrong_or_ambiguous_id_says_what_to_do(history, palace):
    with pytest.raises(InvalidInput, match="Give more of it"):
        palace.work.session("s")
    with pytest.raises(NotFound, match="mempalace sessions"):
        palace.work.session("zz")
    with pytest.raises(InvalidInput, match="7d"):
        palace.work.sessions(since="last Tuesday")


@pytest.mark.pure
def test_a_hidden_request_is_no_title(history, palace):
    palace.delete(palace.recall("exponential", in_session="s2").results[0].id)
    assert "exponential" not in command("sessions").stdout


def test_a_long_session_is_handed_over_within_the_limit_with_its_ending(shop, server):
    talk = shop.session().user("Move the billing jobs from cron to the queue, and keep the old schedule.")
    for n in range(60):
        talk.user(f"Now move job number {n}. " + f'It has "quoted" détails about shard{n}. ' * 20).edit(
            f"jobs/job_{n}.py"
        )
        talk.fail(f"make test-{n}", f"error: target {'x' * n} is broken").commit(f"Move job {n}", f"{n:07}")
    talk.todos(*(f"Remove cron entry {n}" for n in range(40))).user("Stop here, and say what is left of the migration.")
    talk.assistant(
        "".join(f"Job {n} has moved, and runs on the queue. " for n in range(200)) + "Only the invoice job is left."
    )
    shop.mine()
    reply = server().call("sessions", session_id="s1")
    [found] = reply["sessions"]
    assert 3000 < len(json.dumps(reply, ensure_ascii=False)) <= 4000
    assert found["last_answer"].endswith("Only the invoice job is left.") and found["open"][0] == "Remove cron entry 0"
    assert found["requests"][0].startswith("Move the billing") and found["requests"][-1].endswith("of the migration.")
    assert command_json("session", "s1") == reply and "claude --resume s1-" in command("session", "s1").stdout


@pytest.mark.pure
def test_an_id_that_a_shell_would_read_gets_no_resume_command(shop, palace, home):
    Codex(shop.transcripts / "x.jsonl", "x; touch owned").user("Split the refunds table.").assistant("It is split.")
    shop.mine()
    assert palace.work.session("x").resume is None
