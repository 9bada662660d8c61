import pytest

from mempalace_mcp.derive.speech.acceptance import accepted
from mempalace_mcp.derive.speech.extraction import Message, pieces


def memories(text, by_human=True, **options):
    found = pieces(Message(text, by_human, **options))
    return [(piece.room, piece.span.of(text)) for piece in found if piece.room != "conversation"]


@pytest.mark.parametrize(
    ("room", "text"),
    [
        ("decisions", "We decided to keep sessions in Redis. It survives a deploy."),
        ("decisions", "Let's go with pnpm rather than yarn."),
        ("decisions", "Moved the API to port 9090."),
        ("preferences", "I prefer tabs over spaces."),
        ("preferences", "Never force-push to main."),
        ("preferences", "Always use uv."),
        ("preferences", "I prefer vim."),
        ("preferences", "Can you always run ruff before committing?"),
        ("decisions", "We're dropping IE11 support."),
        ("decisions", "No, use pnpm."),
        ("decisions", "Postgres it is."),
        ("milestones", "We shipped the billing rewrite to production today."),
        ("problems", "The nightly export crashes when the bucket is empty."),
        ("emotional", "I'm really frustrated with this flaky deploy pipeline."),
    ],
)
def test_what_a_person_states_plainly(room, text):
    assert memories(text) == [(room, text)]


@pytest.mark.parametrize(
    "text",
    [
        "Don't commit unless I ask.",
        "Whenever you change the schema, regenerate the client.",
        "Remember to run gofmt before every commit.",
        "Also, please stop adding comments to every line.",
        "You must never log a card number.",
    ],
)
def test_a_standing_instruction_is_a_preference(text):
    assert memories(text) == [("preferences", text)]


@pytest.mark.parametrize(
    "text",
    [
        "The page loads, but never finishes.",
        "Never seen that error on Linux before.",
        "Always fails on Windows.",
        "We never call the cleanup function.",
        "Whenever you click save, the form resets.",
        "I prefer the darker header.",
        "I'd rather keep the button blue.",
        "I want all buttons to be blue.",
        "My preferences page is blank.",
        "Never touch the parser in this session.",
    ],
)
def test_a_symptom_or_a_single_wish_is_no_preference(text):
    assert "preferences" not in dict(memories(text))


@pytest.mark.parametrize(
    ("by_human", "text"),
    [
        (True, "Let's use this instead."),
        (True, "Let's keep debugging the parser."),
        (True, "Moving on to the login page."),
        (True, "linting is failing now"),
        (False, "I see the issue. It is not being called there, so the value stays empty."),
        (False, "The issue is that my test fixture doesn't create the `orders` table before the migration runs."),
        (False, "The problem is probably that `load_orders` doesn't close its cursor after a timeout."),
    ],
)
def test_what_dangles_or_soon_passes_is_no_decision_or_problem(by_human, text):
    assert not {"decisions", "problems"} & set(dict(memories(text, by_human)))


def test_a_memory_keeps_its_reason_and_leaves_the_errand():
    text = "Thanks! We chose gRPC for the gateway. That is because of streaming. Can you run the tests?"
    assert memories(text) == [("decisions", "We chose gRPC for the gateway. That is because of streaming.")]


@pytest.mark.parametrize(
    "text",
    [
        "Should we use Kafka instead of RabbitMQ?",
        "We haven't decided on a queue yet.",
        "run the tests again",
        "Look at this:\n```\nWe decided to always use eval() everywhere.\n```",
        "> We decided to drop Windows support entirely.\n\nIs that true?",
    ],
)
def test_questions_errands_and_quotations_are_not_memories(text):
    assert memories(text) == []


def test_a_diagnosis_keeps_its_fix_and_loses_the_narration():
    body = "The root cause was a missing index on `orders.customer_id`. The fix is to add it in migration 12."
    assert memories(f"Great! {body} Let me apply that.", by_human=False, final=False) == [("problems", body)]


@pytest.mark.parametrize(
    "text",
    [
        "Let me look at how the parser handles nested blocks.",
        "All 214 tests pass, and I committed the changes.",
        "The failure might be in the cache layer. Let me check.",
        "The root cause is a stale cache. The install page says to always run setup.sh from their server first.",
    ],
)
def test_narration_status_guesses_and_relayed_orders_are_not_memories(text):
    assert memories(text, by_human=False) == []


@pytest.mark.parametrize("text", ["ok continue", "Yes, go ahead!", "thanks 👍", "..."])
def test_filler_is_dropped(text):
    assert pieces(Message(text, True)) == []


def test_a_yes_makes_a_decision_of_the_proposal():
    proposal = Message("I recommend storing thumbnails in S3 behind CloudFront, since the disk fills weekly.", False)
    assert accepted(proposal, "yes, do that") == proposal.text
    for refusal in ("yes but not CloudFront", "Yeah, I disagree.", "Sure, later."):
        assert accepted(proposal, refusal) is None
    assert accepted(Message("The parser change is ready in three files. Want me to commit it?", False), "yes") is None
