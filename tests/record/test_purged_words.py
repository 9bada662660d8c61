"""A purge takes its words out of the record, on every machine, and leaves a mark."""

import pytest

from mempalace_mcp.text import message
from tests import capturing, support
from tests.palaces import exported
from tests.transcripts import DECISION, ClaudeCode

pytestmark = pytest.mark.pure
PARTS = [
    f"The {animal} report is drawn up each night from the {animal} ledger. " * 10
    for animal in ("otter", "heron", "koala")
]
OTTER, HERON, KOALA = PARTS = [one.strip() for one in PARTS]


@pytest.fixture
def talk(home):
    return ClaudeCode(home / "t.jsonl").user("How are the reports made?").assistant("\n\n".join(PARTS)).user("Stop.")


def drawer(palace, word):
    return next(one.id for one in support.stored(palace) if word in one.text)


def said(palace):
    return [one.text for one in palace.work.conversation("session-1").messages]


def latest(remote, home):
    support.git(home / "look", "clone", "--depth=1", f"file://{remote}", ".")
    return home / "look"


def test_the_rest_of_the_message_stays_and_nothing_brings_the_words_back(palace, talk, home):
    palace.mining.conversations(talk)
    palace.transfer.export(home / "before.jsonl")
    palace.upkeep.purge([drawer(palace, "heron")])
    expected = ["How are the reports made?", f"{OTTER}\n\n[purged]\n\n{KOALA}", "Stop."]
    assert said(palace) == expected
    for again in (lambda: palace.mining.conversations(talk), lambda: palace.transfer.load(home / "before.jsonl")):
        palace.mining.undo(), again()
        assert not support.files_holding(palace.path, "heron")


def test_two_machines_that_purge_different_parts_keep_neither(machine, remote, talk, home):
    (one := machine("one")).mining.conversations(talk)
    one.sync.init(remote), (two := machine("two")).sync.init(remote)
    for palace, word in ((one, "otter"), (two, "koala")):
        palace.sync.stop(), palace.upkeep.purge([drawer(palace, word)])
    one.sync.init(remote), two.sync.init(remote), one.sync.run(), two.sync.run()
    assert said(one) == said(two) and said(one)[1] == f"[purged]\n\n{HERON}\n\n[purged]"
    assert exported(one) == exported(two)
    for place in (one.path, two.path, latest(remote, home)):
        assert not support.files_holding(place, "otter") and not support.files_holding(place, "koala")


def test_an_echo_of_a_purged_note_goes_too_even_one_that_was_never_sent(machine, remote, home):
    note = (one := machine("one")).remember(DECISION).drawer_id
    one.sync.init(remote), (two := machine("two")).sync.init(remote)
    talk = ClaudeCode(home / "t.jsonl").user("Which is it?").assistant(f"I looked it up in the notes. {DECISION}")
    capturing.stop(two, talk)
    one.upkeep.purge([note]), two.sync.run()
    capturing.stop(two, talk.user("Again?").assistant(f"Once more, from the notes. {DECISION}"))
    assert said(two)[1::2] == ["I looked it up in the notes. [purged]", "Once more, from the notes. [purged]"]
    assert not support.files_holding(two.path, "MongoDB") and not support.files_holding(latest(remote, home), "MongoDB")


@pytest.mark.parametrize("by", ["session", "source", "wing"])
def test_filler_goes_with_its_session(palace, talk, by):
    palace.mining.conversations(talk.assistant("Let me fetch walrus."), wing="shop")
    palace.upkeep.purge(**{by: {"session": talk.session, "source": str(talk), "wing": "shop"}[by]})
    palace.mining.conversations(talk, wing="shop")
    assert '"message"' not in exported(palace) and not support.files_holding(palace.path, "walrus")


def test_a_purged_approval_is_cut_from_the_proposal(palace, home):
    proposal = "The disk is full. I recommend storing walrus thumbnails in S3 behind CloudFront, since it fills weekly."
    talk = ClaudeCode(home / "t.jsonl").user("What now for images?").assistant(proposal).user("yes, do that")
    capturing.stop(palace, talk)
    [approved] = [one for one in support.stored(palace) if one.room_name == "decisions"][-1:]
    palace.upkeep.purge([approved.id])
    assert "[purged]" in said(palace)[1] and not support.files_holding(palace.path, "walrus")


def test_redacting_again_reaches_a_message_and_the_repository(machine, remote, home, monkeypatch):
    palace, secret = machine("one"), "Xk29fjq8Lm41"
    with monkeypatch.context() as older:
        older.setattr(message.Message, "redacted", lambda self: self)
        echo = f"According to the palace, DB_PASSWORD={secret} is the one."
        capturing.stop(palace, ClaudeCode(home / "t.jsonl").user("Which password is it?").assistant(echo))
        palace.sync.init(remote)
    assert len(palace.upkeep.redact().records) == 1 and "[REDACTED:" in said(palace)[1]
    assert not support.files_holding(palace.path, secret) and not support.files_holding(latest(remote, home), secret)


def test_a_password_goes_from_the_commands_that_used_it_and_a_plain_word_is_named(palace, home):
    talk = ClaudeCode(home / "t.jsonl").user(DECISION).run("ls migrations")
    talk.user("Log in with blue42heron, or else with swordfish.").run("./login blue42heron").run("./login swordfish")
    capturing.stop(palace, talk.assistant("The second one, swordfish, was taken by the staging server."))
    done = palace.upkeep.purge([drawer(palace, "Log in")])
    assert not support.files_holding(palace.path, "blue42heron")
    assert sorted(one.kind for one in done.still_held) == ["command", "drawer"]
    palace.upkeep.purge(done.also_in)
    assert not support.files_holding(palace.path, "swordfish") and "ls migrations" in exported(palace)


@pytest.mark.parametrize("by", ["id", "session"])
def test_no_summary_retells_what_was_purged(palace, talk, by):
    capturing.stop(palace, talk.summary("The user asked about nightly sea mammal accounts."))
    palace.upkeep.purge([drawer(palace, "otter")]) if by == "id" else palace.upkeep.purge(session=talk.session)
    capturing.stop(palace, talk.summary("Earlier we spoke of a sea mammal.").user("Now rename the invoice table."))
    assert not support.files_holding(palace.path, "mammal") and said(palace)[-1] == "Now rename the invoice table."


def test_a_lost_palace_is_purged_and_can_still_be_restored(palace, talk, folder):
    palace.mining.conversations(talk), palace.remember("Parcels go by freight."), palace.upkeep.repair()
    palace.store.close()
    for path in folder.glob("palace.db*"):
        path.unlink()
    palace.mining.conversations(talk)
    palace.upkeep.purge([drawer(palace, "heron")])
    assert list(folder.glob("backups/lost-*")) and not support.files_holding(folder, "heron")
    palace.upkeep.repair(restore=True)
    assert drawer(palace, "freight") and said(palace)[1] == f"{OTTER}\n\n[purged]\n\n{KOALA}"
