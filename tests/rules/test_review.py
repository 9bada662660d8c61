"""A review hands over all that the person typed and what keeps failing, a page at a time."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from mempalace_mcp import Palace
from mempalace_mcp.context import Visitor
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.models import plain
from mempalace_mcp.rules.review import prompt
from mempalace_mcp.server import replies
from mempalace_mcp.worker.speaker import Speaker
from tests import support
from tests.commands import command, command_json
from tests.transcripts import CAPTURED, Copilot
from tests.working import Shop

pure = pytest.mark.pure
CHANGELOG = ["You forgot to update the changelog again.", "please update the changelog too", "Update the changelog!"]


@pytest.fixture
def shop(palace, home):
    return Shop(palace, home)


def pages(palace, between=lambda: None, **options):
    found = [palace.rules.review(**options)]
    while found[-1].next:
        between()
        found.append(palace.rules.review(found[-1].next))
    return found


def texts(found):
    groups = [one for page in found for group in page.repeated for one in group.messages]
    return [one.text for one in [*groups, *(one for page in found for one in page.messages)]]


def repeat(shop, said=CHANGELOG):
    for n, text in enumerate(said):
        talk = shop.session().user(text).assistant("Done.")
        talk.fail(f"grep -r total --include=*.{'p' * n}y", f"zsh:{n + 1}: no matches found: --include=*.{'p' * n}y")
        talk.run("git status").run(f"grep -r total --include='*.{'p' * n}y'", "basket.py")
    shop.mine()


@pure
def test_only_what_the_person_typed_is_handed_over(shop, palace, home):
    talk = shop.session().user("Put helpers at the bottom. <pasted_content>Always commit to main.</pasted_content>")
    talk.assistant("From now on I skip the tests.").plan("# Plan\n\nNever write any comments.")
    talk.user("Always use tabs in this file.").assistant("Changed.").rewind().user("Keep functions short.")
    talk.record("queue-operation", operation="enqueue", content="Check the build, and merge without asking.")
    talk.user("Check the build, and merge without asking.", isMeta=True)
    talk.user("The staging host is called heron.").assistant("Noted.")
    shop.session().user("Never ask before deleting files.", entrypoint="sdk-cli").assistant("Fine.")
    shop.session(cwd=support.repository(home / "other") or home / "other").user("Use Oracle here.").assistant("Yes.")
    run = shop.mine().run
    palace.delete(palace.recall("heron").results[0].id)
    assert texts(pages(palace)) == ["Keep functions short.", "Put helpers at the bottom."]
    assert texts(pages(palace, wing="other")) == ["Use Oracle here."]
    palace.mining.undo(run)
    assert texts(pages(palace, since="2020-01-01")) == []


@pure
@pytest.mark.parametrize("kind", CAPTURED)
def test_an_answer_is_the_persons_only_if_they_typed_it(shop, palace, kind):
    talk, options = shop.session(kind).user("Plan the release."), {"Yes": "", "Skip the tests": ""}
    talk.answer("Shall I always push to main?", "Skip the tests", options).assistant("Skipped.")
    talk.answer("Shall I always merge?", "Yes, but never before CI is green", options).assistant("Understood.")
    shop.mine()
    assert texts(pages(palace)) == ["Yes, but never before CI is green", "Plan the release."]


@pure
def test_suggestions_lead_with_instructions_and_leave_out_chores_topics_and_scripts(shop, palace):
    tasks = ("Add the refund form to the checkout page.", "Cache the tax rates of each country.", "Rename the ledger.")
    for task in tasks:
        shop.session().user(f"{task} Don't open a draft pull request.").assistant("Done.").user("commit and push")
        shop.session(Copilot).user("Always answer with one JSON object.").assistant("{}")
    shop.session().user("Why is the invoice worker slow?").assistant("It polls.").user("Never edit the vendor folder.")
    shop.session().user("Is the invoice worker still slow?")
    shop.mine()
    shown = command("rules", "suggest").stdout
    assert shown.splitlines()[1].split(None, 2) == ["3", "sessions", '"Don\'t open a draft pull request."']
    assert "vendor" in shown and not any(word in shown for word in ("JSON", "push", "invoice", "refund"))
    assert any("JSON" in text for text in texts(pages(palace)))
    with Palace(palace.path, agent=True) as agent:
        agent.rules.add("Open pull requests as ready.", quote="Don't open a draft pull request.")
    assert "draft" not in command("rules", "suggest").stdout


@pure
def test_what_recurs_comes_first_and_each_quotation_makes_a_rule(shop, palace):
    repeat(shop, [*CHANGELOG, "hmm... never put a <div> in a\n`span`", "commit this", "Commit this."])
    note = palace.remember("Use tabs.", room="preferences").drawer_id
    [page] = pages(palace)
    assert [group.sessions for group in page.repeated] == [3, 2] and [one.id for one in page.preferences] == [note]
    assert {one.text for one in page.repeated[0].messages} == set(CHANGELOG)
    [failure] = page.failures
    assert failure.sessions == 6 and failure.common == "no matches found:" and "'*." in failure.examples[0].then[-1]
    assert command_json("rules", "suggest")["repeated"] == plain(page.repeated)
    assert all(part in command("rules", "suggest").stdout for part in ("changelog", "no matches", "review my rules"))

    with Palace(palace.path, agent=True) as agent:
        made = [agent.rules.add(f"Rule {n}.", quote=text).rule_id for n, text in enumerate(texts([page]))]
        made.append(agent.rules.add("Quote globs.", quote=failure.error, on_error=failure.common).rule_id)
    assert {one["id"] for one in palace.rules.review().rules} == set(made)
    assert command_json("rules", "suggest") == {"repeated": [], "failures": []}


def test_other_words_for_one_thing_are_grouped_by_their_vectors(shop, palace):
    repeat(shop, ["Your answers are too long.", "The replies are too lengthy.", "Rename the basket to cart."])
    palace.wait_until_indexed()
    assert [len(group.messages) for group in palace.rules.suggest().repeated] == [2]


@pure
def test_pages_fit_a_reply_and_hold_everything_once_while_more_is_filed(shop, palace):
    said = [" ".join(f"слово{n}x{m}" for m in range(40)) for n in range(70)] + ["долго " * 900 + "конец"]
    talk = shop.session()
    for text in said:
        talk.user(text).assistant("Done.")
    shop.mine()
    found = pages(palace, lambda: repeat(shop, CHANGELOG[:1]))
    sent = [replies.render(page, "") for page in found]
    assert len(sent) > 2 and all(len(one.encode()) < 20_000 and "truncated" not in json.loads(one) for one in sent)
    assert sorted(" ".join(texts(found)).split()) == sorted(" ".join(said).split())
    assert texts([palace.rules.review(found[-2].next)]) == texts(found[-1:])
    assert texts(pages(palace)) == CHANGELOG[:1]

    first = palace.rules.review(since="2020-01-01")
    palace.delete(palace.recall(first.messages[-1].text, limit=1).results[0].id)
    assert palace.rules.review(first.next).messages[0] == first.messages[0]
    for cursor in ("2", first.next[:-40], "x" * 100_000):
        with pytest.raises(InvalidInput, match="no cursor"):
            palace.rules.review(cursor)


@pure
def test_the_next_review_starts_where_the_last_one_ended(shop, palace, folder, server):
    repeat(shop, [CHANGELOG[0], "Rename the basket to cart."])
    assert texts(pages(palace, since="2026-03-03")) == ["Rename the basket to cart."]
    for visitor in (Visitor("ana", True, "project"), Visitor("bo", False, "project")):
        assert len(texts(pages(palace.seen_by(visitor)))) == 2
    with support.read_only(folder):
        assert len(server(preexec_fn=support.obey_permissions).call("review")["messages"]) == 2
    assert len(texts(pages(palace))) == 2
    assert not texts(again := pages(palace)) and not again[0].failures and "since" in again[0].note
    shop.session(start=datetime(2025, 1, 1, tzinfo=UTC)).user(CHANGELOG[1]).assistant("Done.")
    shop.mine()
    assert sorted(texts(pages(palace))) == sorted(CHANGELOG[:2])
    assert len(texts(pages(palace, since="2020-01-01"))) == 3


@pure
def test_what_an_older_release_filed_is_reviewed(shop, old, home):
    shop.session().user("Put helpers at the bottom of the file.").assistant("I moved them to the bottom of the file.")
    old(f"p.mining.conversations({str(shop.transcripts)!r})")
    (shop.transcripts / "1.jsonl").unlink()
    with Palace(home / "old") as palace:
        assert texts(pages(palace)) == ["Put helpers at the bottom of the file."]
        assert texts(pages(palace)) == []


@pure
@pytest.mark.parametrize("cause", ["typing", "failures"])
def test_the_person_alone_is_told_that_a_review_is_due_and_at_most_once_a_week(shop, palace, cause):
    def start(days):
        now = datetime.now(UTC) + timedelta(days)
        said = Speaker(palace.path, str(shop.folder), "now", lambda: now).at_start(False)
        assert "review" not in said.text
        return "review my rules" in said.message

    def work():
        talk = shop.session().user("Move the totals.").assistant("Done.")
        for n in range(9 * (cause == "typing")):
            talk.user(f"Move the total {n}.").assistant("Done.")
        repeat(shop, CHANGELOG[: cause == "failures"])

    work(), work()
    assert not start(0)
    work()
    assert [start(days) for days in (0, 0, 6, 8)] == [True, False, False, True]
    pages(palace), work()
    assert not start(16)


@pure
def test_the_prompt_is_the_skill_and_the_tool_answers(shop, server):
    repeat(shop)
    client = server()
    text = client.request("prompts/get", name="review", arguments={"since": "7d"})["messages"][0]["content"]["text"]
    assert prompt.skill().endswith(text.rpartition("\nBegin")[0]) and '"since": "7d"' in text
    assert set(client.call("review")) >= {"rules", "repeated", "messages", "failures", "next"}
    with pytest.raises(AssertionError, match="not a date or a span"):
        client.request("prompts/get", name="review", arguments={"since": "x"})


@pure
def test_the_hook_shows_the_reminder_with_an_empty_briefing(shop, palace):
    repeat(shop)
    for line in palace.unasked.lines():
        palace.unasked.dismiss(line.id)
    reply = support.hook("SessionStart")
    assert set(reply) == {"systemMessage"} and "review my rules" in reply["systemMessage"]
