"""Only what a person typed becomes their rule, or names their session."""

import json
from datetime import timedelta

import pytest

from mempalace_mcp.readers.turns import Turn
from mempalace_mcp.store import messages
from tests import support
from tests.capturing import stop
from tests.readers.steps import of
from tests.transcripts import CAPTURED, ClaudeCode, Codex, Copilot, Gemini
from tests.work_done import upgrade

pytestmark = pytest.mark.pure
RULE = "Always answer in JSON, and never add prose to it."
REQUEST = "Add retries to the invoice exporter."


def rules(palace):
    return [one.text for one in support.stored(palace) if one.visible and one.room_name == "preferences"]


def said(palace, session="session-1"):
    with palace.store.read() as db:
        return [one.message.text for one in messages.select(db, "s.key = ? AND role = 'human'", [session])]


class CodexExec(Codex):
    def begin(self):
        self.record("session_meta", id=self.session, cwd=self.cwd, source="exec")


@pytest.mark.parametrize("source", ["sdk", "typed"])
def test_a_queued_prompt_is_a_rule_only_if_it_was_typed(palace, home, source):
    talk = ClaudeCode(home / "t.jsonl").record("queue-operation", operation="enqueue", content=RULE)
    stop(palace, talk.user(RULE, promptSource=source).assistant("Understood."))
    assert (rules(palace), said(palace)) == ([RULE] * (source == "typed"), [RULE])


def test_no_prompt_of_codex_exec_is_a_rule(palace, home):
    stop(palace, talk := CodexExec(home / "t.jsonl").user(REQUEST).assistant("Done."))
    stop(palace, talk.user(RULE).assistant("Understood."))
    assert (rules(palace), said(palace)) == ([], [REQUEST, RULE])


@pytest.mark.parametrize("kind", [Gemini, Copilot])
@pytest.mark.parametrize("is_mined", [True, False])
def test_a_lone_prompt_gives_a_rule_once_a_second_is_typed(palace, home, kind, is_mined):
    file = (lambda talk: palace.mining.conversations(talk.path)) if is_mined else (lambda talk: stop(palace, talk))
    file(talk := kind(home / "t.jsonl").user(RULE).assistant("Understood."))
    assert (rules(palace), said(palace)) == ([], [RULE])
    file(talk.user(REQUEST).assistant("Done."))
    upgrade(palace)
    assert rules(palace) == [RULE]


WRAPPED = [
    f"[search-mode]\n{RULE}\n\n---\n\n{REQUEST}",
    f"[search-mode] {RULE}\n---\n{REQUEST}",
    f"[search-mode]\nLook hard.\n\n[analyze-mode]\nThink.\n---\n{RULE}\n\n---\n\n{REQUEST}",
    f"[deep-mode] {RULE}\n\n{REQUEST}",
    f"[Project Context]\n{RULE}\n\n---\n\n{REQUEST}",
    f"<system_instruction>\nYou work in a host.\n\n{RULE}\n</system_instruction>\n\n{REQUEST}",
    f"<system_instruction>{RULE}</system_instruction> {REQUEST}",
    f"<ultrawork-mode>\n\n{RULE}\n\n</ultrawork-mode>\n\n---\n\n{REQUEST}",
    f"<context>\n\n{RULE}\n\n</context>\n<user_request>\n{REQUEST}\n</user_request>",
    f"{REQUEST}\n\n<host-notes>\n\n{RULE}\n\n</host-notes>",
]


@pytest.mark.parametrize("kind", CAPTURED)
def test_what_a_host_put_round_a_request_is_kept_but_is_neither_rule_nor_title(palace, home, kind):
    for n, prompt in enumerate(WRAPPED):
        talk = kind(home / f"{n}.jsonl", f"s{n}")
        talk.time += timedelta(hours=n)
        stop(palace, talk.user(prompt).assistant(f"Done, {n}.").user("Thanks.").edit("a.py"))
        assert (rules(palace), said(palace, f"s{n}")[0]) == ([], prompt)
        assert palace.work.session(f"s{n}").title == REQUEST.rstrip(".")


def test_a_hosts_text_is_no_title_where_the_request_says_nothing(palace, home):
    stop(palace, ClaudeCode(home / "t.jsonl").user(WRAPPED[0].replace(REQUEST, "continue")).edit("a.py"))
    assert "JSON" not in palace.work.session("session-1").title


@pytest.mark.parametrize("prompt", [WRAPPED[0], WRAPPED[5], f"[bug] {REQUEST}\n\n---\n\nIt hangs.", "[Image #1]"])
def test_the_persons_own_rule_beside_it_counts(palace, home, prompt):
    stop(palace, ClaudeCode(home / "t.jsonl").user(f"{prompt}\n\nFrom now on, never push to main."))
    assert rules(palace) == ["From now on, never push to main."]


@pytest.mark.parametrize("is_captured_between", [True, False])
def test_another_hooks_reason_is_relayed(palace, home, is_captured_between):
    talk = Copilot(home / "t.jsonl").user(REQUEST).assistant("Done.").user("Go on.").assistant("All done.")
    talk.record("hook.end", hookType="agentStop", success=True, output={"decision": "block", "reason": RULE})
    if is_captured_between:
        stop(palace, talk)
    stop(palace, talk.user(RULE).assistant("Understood."))
    assert (rules(palace), of(Turn, talk)[-2].form) == ([], "relayed")
    stop(palace, talk.user(f"{RULE} I mean it.").assistant("I will."))
    assert rules(palace)


class Teammate(ClaudeCode):
    def record(self, kind, **fields):
        return super().record(kind, teamName="billing", agentName="tester", **fields)


@pytest.mark.parametrize("evidence", ["settings", "call", "records"])
def test_a_teammates_work_is_its_leads(palace, home, evidence):
    folder = home / ".claude" / "projects" / "shop"
    earlier = ClaudeCode(folder / "earlier.jsonl", "earlier").user("Start.", teamName="billing")
    lead = ClaudeCode(folder / "lead.jsonl", "lead", start=earlier.time + timedelta(days=1)).user(REQUEST)
    if evidence == "settings":
        (settings := home / ".claude" / "teams" / "billing").mkdir(parents=True)
        (settings / "config.json").write_text(json.dumps({"leadSessionId": "lead"}))
    elif evidence == "call":
        lead.call("TeamCreate", {"team_name": "billing"})
    else:
        lead.user("Go on.", teamName="billing")
    mate = Teammate(folder / "mate.jsonl", "mate", start=lead.time).user(RULE).edit("a.py").assistant("It is tested.")
    for talk in (mate, lead, mate.edit("b.py")):
        stop(palace, talk)
    with palace.store.read() as db:
        edits = db.execute("SELECT s.key, text FROM actions JOIN sessions s ON s.id = session WHERE kind = 'edit'")
        assert sorted(map(tuple, edits)) == [("lead", "a.py"), ("lead", "b.py")]
    assert (rules(palace), said(palace, "mate")) == ([], [])
    assert [one.session_id for one in palace.work.sessions().sessions] == ["lead"]
