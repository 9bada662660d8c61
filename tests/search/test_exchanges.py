"""One hit for each exchange, with the part that answers, and no hit that adds nothing."""

from mempalace_mcp.worker.client import WorkerClient
from tests.search.test_answers import mine, paragraph, session
from tests.support import texts


def test_the_passages_of_one_exchange_are_one_hit(palace, home):
    talk = session(home, "retries").user("Explain the delivery queue.")
    first = "The webhook retry uses exponential back-off, because partners throttle bursts. " + paragraph("courier")
    second = "A webhook retry gives up after nine attempts, since a dead partner never answers. " + paragraph("depot")
    talk.assistant(f"{first}\n\n{paragraph('bakery')}\n\n{second}")
    session(home, "other", 3).user("Is there an alert?").assistant("A failed webhook retry pages nobody, by design.")
    mine(palace, home)
    hits = palace.recall("webhook retry").results
    assert sorted(hit.session for hit in hits) == ["other", "retries"]
    [text] = [hit.text for hit in hits if hit.session == "retries"]
    assert "exponential back-off" in text and "nine attempts" in text and "bakery" not in text


def test_the_conclusion_leads_the_guess_that_it_replaced(palace, home):
    guess = "The stale prices are probably caused by the Redis cache TTL, so I will look at the price cache."
    talk = session(home, "prices").user("Customers complain.").assistant(guess).tool("…")
    talk.assistant("It was not that. The replica lags by ten minutes, and I moved those reads to the primary.")
    talk.user("Now rename the template.").assistant("It is called statement.html now.")
    mine(palace, home)
    text = palace.recall("what caused the stale prices?").results[0].text
    assert text.startswith("It was not that. The replica lags") and "statement.html" not in text


def test_a_hit_with_both_sides_says_who_said_what(palace, home):
    asked = "Invoices must keep their old numbers after the migration, because auditors cite them."
    said = "The migration keeps the old invoice numbers in `legacy_number`, because the new sequence starts at one."
    session(home, "numbers").user(asked).assistant(said)
    mine(palace, home)
    [hit] = palace.recall("do invoices keep their old numbers after the migration?").results
    assert (hit.text, hit.origin) == (f"User: {asked}\n\nAgent: {said}", "both")


def test_a_hit_goes_on_past_a_heading(palace, home):
    opening = f"{paragraph('zeppelin')}\n\n**Why the zeppelin ledger drifted:**"
    answer = "Two clerks rounded the same refund, one of them downwards, on each of the last forty working days. " * 7
    session(home, "drift").user("Look into it.").assistant(f"{opening}\n\n{answer}\n\n## Next steps")
    mine(palace, home)
    text = palace.recall("why did the zeppelin ledger drift?").results[0].text
    assert "Two clerks rounded" in text and not text.endswith("Next steps")


def test_hits_that_add_nothing_are_dropped_and_equal_ones_are_not(palace, home):
    for day, trade in enumerate(("bakery", "brewery", "foundry", "tannery", "cannery", "mill"), start=1):
        session(home, trade, day).user(f"And the {trade}?").assistant(f"The {trade} shuts its books on day {day}.")
    said = "We chose Adyen as the payment provider, because its fees for refunds are lower."
    session(home, "pay", 9).user("Pick one.").assistant(said)
    mine(palace, home)
    assert texts(palace.recall("which payment provider did we choose?")) == [said]
    assert len(palace.recall("when are the books closed?").results) == 5
    assert len(palace.recall("when are the books closed?", limit=10).results) == 6


def test_a_search_asks_the_worker_once(served, monkeypatch):
    served.remember("Invoices are due monthly.")
    served.wait_until_indexed()
    asked, call = [], WorkerClient.call
    monkeypatch.setattr(WorkerClient, "call", lambda self, op, **rest: asked.append(op) or call(self, op, **rest))
    assert served.recall("when must bills be paid?").results[0].similarity > 0.3
    assert asked == ["rank"]


def test_an_approved_proposal_is_the_text_of_its_own_hit(palace, home):
    proposal = "I recommend we use SQS for the billing queue, because it needs no broker. Shall I go ahead?"
    talk = session(home, "queue").user("Which queue for billing?").assistant(proposal)
    talk.user("yes").assistant("The billing queue is set up, and its first message went through.")
    mine(palace, home)
    hits = palace.recall("billing queue SQS").results
    assert "SQS" in hits[0].text and all(palace.get(hit.id).text in hit.text for hit in hits)


def test_a_question_about_recent_work_gets_what_came_of_each_session(palace, home):
    for day, trade in enumerate(("bakery", "brewery", "foundry", "tannery", "cannery"), start=1):
        session(home, trade, day).user(f"Audit the {trade}.").assistant(f"The {trade} owes us {day}00 euros in all.")
    mine(palace, home)
    found = palace.recall("what did we do recently?")
    assert [hit.session for hit in found.results] == [one.session_id for one in found.sessions]
    assert len(found.results) == 5
