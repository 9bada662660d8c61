import subprocess

import pytest

from mempalace_mcp.erase import erasure
from mempalace_mcp.erase import purge as purger
from mempalace_mcp.errors import InvalidInput, NotFound
from tests import support
from tests.capturing import stop
from tests.databases import counting_steps
from tests.transcripts import ClaudeCode

WORD = "zanzibarquux"
TEXT = f"We decided that the {WORD} timeout is 30 seconds because the vendor is slow."


def traces(palace):
    """Git keeps its objects compressed, where grep would not see them."""
    objects = ["git", "--git-dir", f"{palace.path}/sync/.git", "cat-file", "--batch-all-objects", "--batch"]
    in_git = WORD.encode() in subprocess.run(objects, capture_output=True).stdout
    return support.files_holding(palace.path, WORD[2:-1]) + ["git"] * in_git


def test_a_purge_leaves_the_text_in_no_file(served, server, home):
    kept = served.remember("The retry timeout is 5 seconds.", room="decisions").drawer_id
    doomed = served.remember(TEXT + " More." * 3000 + WORD, room="decisions", related_to=[kept]).drawer_id
    served.trust.challenge(doomed, f"{WORD} is faster now")
    served.consolidate()
    agent = server()
    assert doomed in agent.ids(f"{WORD} timeout")
    served.upkeep.repair()
    support.eventually(lambda: served.metrics.scorecard() and len(traces(served)) >= 2)
    agent.close()
    agent = server()
    assert agent.call("status")["total_drawers"] == 3

    assert support.cli_json("purge", doomed, "--dry-run")["drawers"] == 1 and traces(served)
    assert "Erased 1 drawer." in support.cli("purge", doomed).stdout
    assert traces(served) == []
    assert agent.ids("how long before another attempt")[0] == kept
    assert served.get(kept).related == ()
    with pytest.raises(NotFound, match="was purged"):
        served.get(doomed)
    assert len(list((home / ".mempalace-mcp" / "backups").iterdir())) == 1
    assert "Erased 0 drawers" in support.cli("purge", doomed).stdout


@pytest.mark.parametrize("by", ["source", "session", "wing"])
def test_no_mine_or_import_brings_it_back_but_filing_it_on_purpose_does(palace, home, by):
    talk = ClaudeCode(home / "talks" / "one.jsonl", session="monday").user(TEXT)
    palace.mining.conversations(talk, wing=f"wing-{WORD}" if by == "wing" else "shop")
    palace.remember("Seedlings are watered at dawn.", wing="garden")
    palace.transfer.export(home / "before.jsonl")

    chosen = {"source": "../talks", "session": "monday", "wing": f"wing-{WORD}"}[by]
    assert palace.upkeep.purge(**{by: chosen}).drawers == 1
    palace.mining.conversations(talk, wing="elsewhere")
    assert palace.transfer.load(home / "before.jsonl").purged == 3  # The drawer, its message and its branch.
    assert traces(palace) == [] and palace.wings() == {"garden": 1}

    again = palace.remember(TEXT, wing="shop")
    assert palace.remember(TEXT, wing="shop").drawer_id == again.drawer_id


def test_a_fact_can_be_purged_and_stated_again(palace):
    fact = palace.facts.add("shop", "buys_from", WORD).triple_id
    assert palace.upkeep.purge([fact]).facts == 1 and traces(palace) == []
    assert palace.facts.add("shop", "buys_from", WORD).triple_id != fact


def test_choosing_facts_that_share_a_name_takes_work_in_step_with_their_number(palace):
    def steps_after_adding(numbers):
        for n in numbers:
            palace.facts.add(f"service {n}", "runs_on", "postgres")
        with palace.store.read() as db, counting_steps(db) as steps:
            assert len(purger.choose(palace._context, db, purger.Selector(wing="project")).ids) == numbers.stop
        return len(steps)

    few = steps_after_adding(range(30))
    assert 0 < steps_after_adding(range(30, 300)) < few * 15


def test_it_reaches_the_other_machines_and_no_sync_brings_it_back(machine, remote, home):
    first, second, away = machine("first"), machine("second"), machine("away")
    doomed = first.remember(TEXT, wing="shop").drawer_id
    first.remember("Refunds take three days.", wing="shop")
    for one in (first, second, away):
        one.sync.init(remote)
    away.remember(TEXT, wing="shop")
    away.trust.challenge(doomed, f"{WORD} is faster now")
    second.trust.challenge(doomed, f"is {WORD} still our vendor?")
    second.sync.run()
    assert "git" in traces(second)

    done = first.upkeep.purge([doomed])
    assert done.synced and traces(first) == []
    for one in (away, second, first, away):
        one.sync.run()
        assert traces(one) == [] and one.wings() == {"shop": 1}
    support.git(home / "look", "clone", remote, ".")
    assert not support.files_holding(home / "look" / "wings", WORD)
    assert not support.files_holding(home / "look" / "purged", WORD)


def test_without_the_remote_it_is_erased_here_and_sent_later(machine, remote, home):
    doomed = (palace := machine("one")).remember(TEXT, wing="shop").drawer_id
    palace.sync.init(remote)
    (home / "remote.git").rename(home / "away.git")
    assert palace.upkeep.purge([doomed]).synced is False and traces(palace) == []
    (home / "away.git").rename(remote)
    assert palace.sync.run().sent.purges == 1 and traces(palace) == []


def test_the_worker_finishes_a_purge_that_was_cut_short(served):
    doomed = served.remember(TEXT).drawer_id
    served.wait_until_indexed()
    purger.record(served._context, purger.Chosen([doomed], [], [], [], 0, 0), None)
    assert served.recall(WORD, counted=False).results == ()
    support.eventually(lambda: not traces(served))


def test_it_names_other_drawers_that_hold_the_text_and_refuses_a_vague_request(palace):
    doomed, quoting = palace.remember(TEXT).drawer_id, palace.remember(f"As agreed: {TEXT}").drawer_id
    for vague in ({}, {"ids": [doomed], "wing": "project"}, {"wing": ""}, {"source": " "}):
        with pytest.raises(InvalidInput):
            palace.upkeep.purge(**vague)
    for unknown in (
        {"ids": [doomed, "d_00000000000000"]},
        {"session": "never"},
        {"source": "absent.md"},
        {"wing": "projet"},
    ):
        with pytest.raises(NotFound):
            palace.upkeep.purge(**unknown)
    assert palace.upkeep.purge([doomed]).also_in == (quoting,)


@pytest.mark.parametrize("quotation", ["{}", "As you noted, “{}” So I will wait.", "Your note says: {}", "> {}"])
def test_an_assistants_quotation_of_a_purged_note_is_not_mined(palace, machine, home, quotation):
    palace.upkeep.purge([palace.remember(f"Context first. {TEXT}").drawer_id])
    palace.transfer.export(home / "export.jsonl")
    (other := machine("other")).transfer.load(home / "export.jsonl")
    other_news = "The retry loop in client.py now backs off for 2 seconds."
    talk = ClaudeCode(home / "t.jsonl").assistant(f"{quotation.format(TEXT)}\n\n{other_news}")
    for one in (palace, other):
        one.mining.conversations(talk)
        assert traces(one) == [] and other_news in support.stored(one)[-1].text


def test_a_purged_wing_leaves_no_name_and_its_text_is_free_for_other_projects(palace, home):
    fork, shop = support.repository(home / WORD), support.repository(home / "shop")
    for project in (fork, shop):
        (project / "README.md").write_text("Parcels are weighed twice.", encoding="utf-8")
    palace.mining.init(fork)
    palace.mining.project(fork)
    stop(palace, talk := ClaudeCode(home / f"-home-{WORD}" / "t.jsonl", cwd=fork).user(TEXT))
    palace.upkeep.purge(wing=WORD)
    assert traces(palace) == []
    assert palace.mining.project(shop).passages == 1
    assert palace.mining.project(fork).passages == palace.mining.conversations(talk, wing="shop").extracted == 0


def test_a_session_that_goes_with_its_emptied_wing_leaves_the_log_of_recalls(palace, monkeypatch):
    def tidy():
        """Do what the worker may do between two of a purge's transactions."""
        with palace.store.write() as db:
            erasure.drop_empty_places(db)

    note = palace.remember("Seedlings are watered at dawn.", wing="garden", session_id=WORD).drawer_id
    palace.recall("seedlings", session_id=WORD)
    monkeypatch.setattr(palace.store, "make_way", tidy)
    palace.upkeep.purge([note])
    assert traces(palace) == []
