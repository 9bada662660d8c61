"""Capture keeps to its project and its settings, and one message never costs another."""

import json
import os
import shutil
import time

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mempalace_mcp import Palace
from mempalace_mcp.derive import cutting
from mempalace_mcp.ingest.messages import passages
from mempalace_mcp.store.database import Store
from tests import support
from tests.capturing import stop
from tests.support import git, repository, stored
from tests.transcripts import DECISION, FORMATS, ClaudeCode, Codex

pytestmark = pytest.mark.pure

PRIVATE = "We decided to acquire Zanzibarquux Limited in May because their patents expire."
LATER = "We decided to keep the ledger in SQLite because it needs no server."


def configure(palace, text):
    support.configure(palace.settings.path.parent, f"[worker]\nenabled = false\n{text}")


def texts(palace):
    return [drawer.text for drawer in stored(palace)]


@pytest.mark.parametrize("backend_is", ["plain", "a repository", "a repository in a repository"])
@pytest.mark.parametrize("mode", ["off", "all"])
def test_a_shell_that_wanders_into_a_subfolder_stays_in_its_project(palace, home, backend_is, mode):
    shop, backend = home / "shop", home / "shop" / "backend"
    backend.mkdir(parents=True)
    for folder in {"plain": [], "a repository": [backend]}.get(backend_is, [shop, backend]):
        repository(folder)
    configure(palace, f'[capture.projects]\nshop = "{mode}"')
    stop(palace, ClaudeCode(home / "t.jsonl", cwd=shop).user(DECISION), cwd=backend)
    assert palace.wings() == ({} if mode == "off" else {"shop": 1})


def test_off_holds_for_a_session_that_begins_below_or_goes_elsewhere(palace, home):
    shop, other = home / "shop", repository(home / "other")
    configure(palace, '[capture.projects]\nshop = "off"')
    stop(palace, ClaudeCode(home / "a.jsonl", "a", cwd=repository(shop / "backend")).user(DECISION))
    stop(palace, ClaudeCode(home / "b.jsonl", "b", cwd=shop).user(PRIVATE), cwd=other)
    stop(palace, ClaudeCode(home / "c.jsonl", "c", cwd=other).user(LATER), cwd=shop)
    palace.mining.conversations(home / "a.jsonl")
    assert texts(palace) == []


def test_a_session_that_begins_where_projects_are_kept_belongs_to_the_one_it_works_in(palace, home):
    code, api = home / "code", repository(home / "code" / "api")
    talk = ClaudeCode(home / "t.jsonl", cwd=code)
    stop(palace, talk, event="start")
    talk.user(DECISION).cwd = str(api)
    stop(palace, talk.assistant("Looking."))
    stop(palace, talk.user(LATER), cwd=code)
    assert list(palace.wings()) == ["api"] and palace.browse.session("session-1").wing == "api"
    with Palace(home / "another") as another:
        assert list(another.mining.conversations(talk, dry_run=True).wings) == ["api"]


@pytest.mark.parametrize("mode", ["all", "off"])
def test_an_edit_says_which_project_that_is_and_so_whether_it_is_captured(palace, home, folder, mode):
    repository(home / "code" / "api")
    support.configure(folder, f'[worker]\nenabled = false\n[capture.projects]\napi = "{mode}"')
    talk = ClaudeCode(home / "t.jsonl", cwd=home / "code").user(DECISION).edit("api/orders.py")
    stop(palace, talk.assistant("It is changed."))
    stop(palace, talk.user(LATER))
    palace.mining.conversations(talk)
    assert list(palace.wings()) == ["api"] * (mode == "all")
    assert [one.files for one in palace.work.sessions(wing="*").sessions] == [("orders.py",)] * (mode == "all")


def test_a_submodule_is_briefed_with_its_parents_notes_too(palace, home):
    shop = repository(home / "shop")
    git(shop, "-c", "protocol.file.allow=always", "submodule", "add", repository(home / "lib"), "vendor/lib")
    with Palace(project=shop) as parent, Palace(project=shop / "vendor" / "lib") as child:
        parent.remember(DECISION)
        assert DECISION in child.briefing()
        child.remember(LATER)
        assert DECISION in child.briefing() and LATER in child.briefing() and LATER not in parent.briefing()
    told = support.hook("SessionStart", cwd=str(shop / "vendor" / "lib"))
    assert DECISION in told["hookSpecificOutput"]["additionalContext"]
    with Palace(project=repository(shop / "unrelated")) as nested:
        assert nested.briefing() == ""


@pytest.mark.parametrize("kind", FORMATS)
def test_what_was_said_with_capture_off_stays_out_of_a_fork_and_a_mine(palace, home, kind):
    configure(palace, '[capture]\nmode = "off"')
    talk = kind(home / "talks" / "one.jsonl").user(PRIVATE).assistant("I suggest we sign the Zanzibarquux deal first.")
    stop(palace, talk)
    configure(palace, "")
    fork = kind(home / "talks" / "two.jsonl", "session-2")
    fork.path.write_text(talk.path.read_text(encoding="utf-8").replace("session-1", "session-2"), encoding="utf-8")
    stop(palace, fork.user("yes, do that").user(LATER))
    assert palace.mining.conversations(home / "talks").withheld == 4
    assert LATER in texts(palace) and support.files_holding(palace.path, "zanzibarquux") == []


def test_a_fork_that_renews_ids_and_times_brings_in_nothing_but_saying_it_again_does(palace, home):
    configure(palace, '[capture]\nmode = "off"')
    talk = Codex(home / "one.jsonl").user(PRIVATE)
    stop(palace, talk)
    configure(palace, "")
    fork = Codex(home / "two.jsonl", "session-2", start=talk.time)
    fork.record("session_meta", id="session-1")
    stop(palace, fork.user(PRIVATE))
    assert texts(palace) == []
    stop(palace, talk.user(PRIVATE))
    assert texts(palace) == [PRIVATE]


def test_what_release_1_withheld_stays_withheld(releases, folder, home):
    talk = ClaudeCode(home / "t.jsonl")
    for mode, said in (("off", PRIVATE), ("all", DECISION)):
        support.configure(folder, f'[worker]\nenabled = false\n[capture]\nmode = "{mode}"')
        pointer = {"event": "stop", "client": None, "session": "s", "transcript": str(talk.user(said)), "at": 0}
        releases("1.0").python(
            "from mempalace_mcp import Palace\nfrom mempalace_mcp.sources import capture\np = Palace()\n"
            f"capture.run_job(p.store, p.settings(), {pointer | {'cwd': os.getcwd(), 'ending': None}!r})"
        )
    with Palace() as palace:
        palace.mining.conversations(shutil.copy(talk.user(LATER), home / "copy.jsonl"))
        assert texts(palace) == [DECISION, LATER]


ODD = st.sampled_from(["\u200c\u00a0" * 300, "\n\n", "\ufeff", "\0", "\ud800", "```", "<private>", "\u2028", " " * 900])


@settings(max_examples=40)
@given(st.lists(st.one_of(ODD, st.text(max_size=60)), max_size=8).map("".join), st.sampled_from(FORMATS), st.booleans())
@example("Dear all,\n\n" + "\u200c\u00a0" * 300 + "\n\nThe launch moves to Friday.", ClaudeCode, True)
def test_any_text_in_one_turn_leaves_the_others_captured(palace, home, text, kind, by_person):
    name = f"n{time.time_ns()}"
    talk = kind(home / f"{name}.jsonl", name).user(f"The {name}first service listens on a socket.")
    (talk.user if by_person else talk.assistant)("STAND-IN").user(f"The {name}last service writes the report.")
    written = talk.path.read_text(encoding="utf-8").replace("STAND-IN", json.dumps(text)[1:-1])
    talk.path.write_text(written, encoding="utf-8")
    stop(palace, talk)
    for word in (f"{name}first", f"{name}last"):
        assert word in palace.recall(word).results[0].text
    assert not [problem for problem in palace.status().problems if "model" not in problem.lower()]


def test_a_blank_stretch_in_a_file_costs_nothing(palace, home):
    (home / "project" / "mail.md").write_text(
        "# One\n\n" + "\u200c\u00a0" * 3000 + "\n\n# Two\nKept.", encoding="utf-8"
    )
    assert palace.mining.project(".").failed == {} and "Kept." in "".join(texts(palace))


def test_a_message_that_cannot_be_cut_is_kept_and_reported_and_the_rest_is_filed(palace, home, monkeypatch):
    cut = cutting.passages_of
    monkeypatch.setattr(cutting, "passages_of", lambda one, *more: 1 / 0 if one.text == PRIVATE else cut(one, *more))
    stop(palace, ClaudeCode(home / "t.jsonl").user(DECISION).user(PRIVATE).user(LATER))
    assert texts(palace) == [DECISION, LATER]
    assert [one.text for one in palace.work.conversation("session-1").messages] == [DECISION, PRIVATE, LATER]
    assert any("cannot be searched" in problem for problem in palace.status().problems)


def test_a_long_message_is_filed_in_short_transactions_and_finished_after_a_kill(palace, home, monkeypatch):
    monkeypatch.setattr(passages, "BATCH", 5)
    paragraphs = [f"Section {n} explains how the parcel {n * 7} is weighed and sorted. " * 9 for n in range(14)]
    talk = ClaudeCode(home / "t.jsonl").user("\n\n".join(paragraphs))
    with monkeypatch.context() as killed, pytest.raises(KeyboardInterrupt):
        killed.setattr(Store, "make_way", staticmethod(lambda: (_ for _ in ()).throw(KeyboardInterrupt)))
        stop(palace, talk)
    assert len(texts(palace)) == 5
    stop(palace, talk)
    assert all(f"Section {n} " in "".join(texts(palace)) for n in range(14))
    assert {drawer.occurrences for drawer in stored(palace)} == {1}


def test_a_folder_and_then_its_parent_are_filed_once(palace, home):
    (home / "notes" / "work").mkdir(parents=True)
    (home / "notes" / "work" / "a.md").write_text(DECISION, encoding="utf-8")
    (home / "notes" / "b.md").write_text(LATER, encoding="utf-8")
    palace.mining.project(home / "notes" / "work")
    [why] = palace.mining.project(home / "notes").skipped.values()
    assert "mined on its own" in why and texts(palace) == [DECISION, LATER]


def test_mine_says_where_it_cut_a_private_span(palace, home):
    (home / "project" / "a.md").write_text("Keys rotate. <private>Zanzibarquux</private> Done.", encoding="utf-8")
    (home / "project" / "b.rs").write_text("fn load() -> PKey<Private> { rotate_monthly() }", encoding="utf-8")
    assert "<private> in 1 file (a.md)" in support.cli("mine", ".").stdout
    assert "rotate_monthly" in "".join(texts(palace)) and "Zanzibarquux" not in "".join(texts(palace))


@pytest.mark.parametrize("undone", [0, 1])
def test_undoing_one_of_two_sessions_that_share_a_sentence(palace, machine, home, undone):
    first = ClaudeCode(home / "0.jsonl", "s0").user(DECISION)
    second = ClaudeCode(home / "1.jsonl", "s1", start=first.time.replace(day=9)).user(DECISION)
    runs = [palace.mining.conversations(one).run for one in (first, second)]
    palace.mining.undo(runs[undone])
    palace.transfer.export(home / "export.jsonl")
    (other := machine("other")).transfer.load(home / "export.jsonl")
    for one in (palace, other):
        assert [len(one.working_set(f"s{n}").drawers) for n in (undone, 1 - undone)] == [0, 1]
        drawer = one.get(stored(one)[0].id)
        assert drawer.recorded_at == ["2026-03-09T09:00:02Z", "2026-03-02T09:00:01Z"][undone]
        assert [step.at for step in drawer.history] == [drawer.recorded_at]


def test_people_are_shown_their_own_day_and_json_has_it_too(palace, monkeypatch):
    palace.remember(DECISION, room="decisions", recorded_at="2026-03-02T18:30:00-08:00")
    palace.remember(LATER, room="decisions", recorded_at="2026-02-10")
    local = {"env": {"TZ": "America/Los_Angeles"}}
    for command in (["search", "PostgreSQL ledger"], ["wake-up"]):
        shown = support.cli(*command, **local).stdout
        assert "2026-03-02" in shown and "2026-03-03" not in shown and "2026-02-10" in shown
    assert support.cli_json("search", "PostgreSQL", **local)["results"][0]["date"] == "2026-03-02"
