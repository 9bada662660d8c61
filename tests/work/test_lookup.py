"""Search finds what only the record of work holds, and what is asked for by its id."""

import pytest

from mempalace_mcp import Palace
from mempalace_mcp.models import plain
from mempalace_mcp.work.questions import asks_for_recent_work
from tests import support
from tests.commands import command

pytestmark = pytest.mark.pure

MIGRATE = "alembic upgrade head --sql -x tenant=acme"
ERROR = "OperationalError: relation ledger_lines is locked by another writer"
SHA = "9f8e7d6c5b4a"


@pytest.fixture
def history(shop):
    talk = shop.session(branch="split-refunds").user("Split refunds into partial and full ones.")
    talk.assistant("The ledger has two tables, so I will read those tables first.").edit(
        "shop/billing/credit_notes.py"
    ).fail(MIGRATE, ERROR)
    talk.fail("./sync", "Error: 无法连接到数据库服务器").assistant(
        "The credit notes have their own module, so I will save the work:"
    )
    talk.commit("Add negative lines", SHA).assistant("Partial refunds are stored as lines with a minus sign.")
    talk = shop.session().user("Retry webhooks with exponential back-off.").run("make smoke").run("grep -r holiday .")
    talk.assistant("Webhooks are retried five times, and the writer is told of each attempt by another queue.")
    return shop.mine()


def actions_in(reply):
    return [hit for hit in reply.results if hit.form == "action"]


def test_what_a_session_did_leads_and_opens_on_its_exchange(history, palace, shop):
    for query, shown in {
        MIGRATE: "failed",
        "alembic upgrade": ERROR,
        ERROR: MIGRATE,
        f"Traceback (most recent call last):\n  File x.py, line 3\n{ERROR}": MIGRATE,
        "locked by another writer": ERROR,
        "OperationalErr": ERROR,
        "连接到数据库": "./sync",
        "why was ledger_lines a problem?": ERROR,
        "when did we run alembic upgrade head?": MIGRATE,
        "credit_notes.py": "shop/billing/credit_notes.py",
        "billing/credit_notes.py:12": "shop/billing/credit_notes.py",
        f"{shop.folder}/shop/billing/credit_notes.py": "shop/billing/credit_notes.py",
        "/another/checkout/shop/billing/credit_notes.py": "shop/billing/credit_notes.py",
        SHA[:5]: "Add negative lines",
        SHA + "0" * 28: "Add negative lines",
        f"what was {SHA[:7]} for?": "Add negative lines",
    }.items():
        reply = palace.recall(query)
        assert reply.results, query
        hit = reply.results[0]
        assert shown in hit.text and "Split refunds" in hit.text and hit.session.startswith("s1"), query
        assert not reply.weak and ("mentions" not in (reply.note or "") or "x.py" in query), (query, reply.note)
        assert "minus sign" in [one.text for one in palace.get(hit.id).exchange if not one.step][-1]
    assert len(palace.recall(MIGRATE).results) == 1
    assert any("split-refunds" in hit.text for hit in palace.recall("split-refunds").results)
    assert palace.work.sessions("make smoke").sessions[0].session_id.startswith("s2")


def test_a_word_that_a_command_holds_by_chance_answers_nothing(history, palace):
    reply = palace.recall("what is the holiday policy for webhooks contractors")
    assert not actions_in(reply) and "holiday" not in (reply.note or "")
    assert "grep -r holiday" in palace.recall("holiday").results[0].text


def test_an_id_finds_what_it_names(history, palace):
    note = palace.remember("Invoices are numbered by a sequence.").drawer_id
    for query in (note, note[2:], note[:8], f"is {note} still true?"):
        assert (reply := palace.recall(query)).results[0].id == note and not reply.weak
        assert "mentions" not in (reply.note or "")
    for query in ("s2-0123456789abcdef", "s2-01234"):
        [hit] = palace.recall(query).results
        assert "Retry webhooks" in hit.text and palace.get(hit.id).session_id == hit.session == "s2-0123456789abcdef"
    rule = palace.rules.add("Lint before you commit.").rule_id
    assert "Lint before" in palace.recall(rule).results[0].text
    fact = palace.facts.add("shop", "uses", "Stripe").triple_id
    assert [one.object for one in palace.recall(fact).facts] == ["Stripe"]
    newer = palace.remember("Invoices are numbered by the bank.", supersedes=note).drawer_id
    assert [hit.id for hit in palace.recall(note).results] == [newer]
    palace.delete(newer)
    assert newer not in [hit.id for hit in palace.recall(newer).results]
    assert palace.recall(newer, include_hidden=True).results[0].id == newer


def test_filters_and_other_projects_keep_it_out(history, palace, home):
    note = palace.remember("Seedlings are watered at dawn.", wing="garden", room="care").drawer_id
    for kept in ({"wing": "garden"}, {"room": "care"}, {"since": "2026-03-03"}, {"in_session": "s2"}, {"branch": "x"}):
        assert not any(actions_in(palace.recall(query, **kept)) for query in (MIGRATE, SHA)), kept
    assert actions_in(palace.recall(MIGRATE, before="2026-03-03", branch="split-refunds", file="credit_notes.py"))
    own = palace.recall(MIGRATE).results[0].id
    with Palace(palace.path, project=support.repository(home / "other")) as other:
        reached = {hit.wing for query in (MIGRATE, SHA, own, "s1-01234") for hit in other.recall(query).results}
        assert reached <= {"garden"}
        assert actions_in(other.recall(MIGRATE, wing="*")) and other.recall(note).results


@pytest.mark.parametrize("how", ["delete", "undo", "purge"])
def test_what_was_taken_away_stays_away(history, palace, shop, how):
    hit = palace.recall(MIGRATE).results[0]
    if how == "delete":
        palace.delete(hit.id)
    elif how == "undo":
        palace.mining.undo(history.run)
    else:
        palace.upkeep.purge(session=hit.session)
    assert not any(actions_in(palace.recall(query)) for query in (MIGRATE, ERROR, SHA, "credit_notes.py"))
    assert bool(actions_in(palace.recall("make smoke"))) == (how != "undo")


def test_show_and_the_tool_give_the_request_and_the_answer_before_any_step(history, palace):
    step = next(one.id for one in support.stored(palace) if "tables first" in one.text)
    brief, whole = command("show", step).stdout, command("show", step, "--depth", "2").stdout
    assert brief.index("Split refunds") < brief.index("minus sign") < brief.index("tables first")
    assert "save the work" not in brief and whole.index("minus sign") < whole.index("save the work")
    reply = str(plain(palace.get(step, page=12_000)))
    assert reply.index("Split refunds") < reply.index("minus sign") < reply.index("tables first")


def test_a_field_named_like_a_question_about_work_is_a_subject(shop, palace):
    talk = shop.session().user("Add a session status field to the login table.").edit("login.py")
    talk.assistant("The table now has `session_status`, which is active or expired.")
    shop.session().user("Round the totals once.").edit("totals.py").assistant("Totals are rounded after the tax.")
    shop.mine()
    for query in ("session status", "session_status", "what did we do about the session status?"):
        assert not (reply := palace.recall(query)).sessions and reply.results[0].session.startswith("s1")
        assert palace.work.sessions(query).sessions[0].session_id.startswith("s1")


def test_only_a_question_without_a_subject_asks_for_recent_work():
    recent = ["What was I doing yesterday?", "where did we leave off", "catch me up", "last session", "what changed"]
    subjects = ["status change", "last activity", "work session", "progress", "last_changed", "stop time", "work days"]
    assert [query for query in recent + subjects if asks_for_recent_work(query)] == recent


def test_an_imported_and_repaired_palace_finds_it_too(history, palace, home):
    palace.transfer.export(home / "all.jsonl")
    (home / "copy").mkdir(), support.configure(home / "copy", "[worker]\nenabled = false")
    with Palace(home / "copy") as copy:
        copy.transfer.load(home / "all.jsonl")
        assert MIGRATE in copy.recall(ERROR).results[0].text
        with copy.store.write() as db:
            db.execute("INSERT INTO action_index (action_index) VALUES ('delete-all')")
        copy.upkeep.repair()
        assert MIGRATE in copy.recall(ERROR).results[0].text


def test_a_session_with_no_conversation_is_found_by_what_it_ran(history, shop, palace):
    shop.session().fail("git diff --check", "error: new blank line at EOF")
    shop.mine()
    hit = palace.recall("new blank line at EOF").results[0]
    assert "git diff --check" in hit.text and hit.session.startswith("s3")
