"""Nothing about a project that is off is written, however it is reached."""

import shutil
from datetime import UTC, datetime

import pytest

from mempalace_mcp import Palace
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.install import doctor
from mempalace_mcp.store import spool
from tests import support
from tests.capturing import stop
from tests.support import eventually, files_holding, git, repository, stored
from tests.transcripts import CAPTURED, DECISION, ClaudeCode, Codex

pytestmark = pytest.mark.pure

PRIVATE = "We decided to acquire Zanzibarquux Limited in May because their patents expire."
OFF = '[capture.projects]\n"~/clients" = "off"'


def configure(palace, text):
    support.configure(palace.settings.path.parent, f"[worker]\nenabled = false\n{text}")


def commands(palace):
    with palace.store.read() as db:
        return [row[0] for row in db.execute("SELECT text FROM actions WHERE kind != 'branch' ORDER BY n")]


def traces(palace, *words):
    found = (one for word in ("zanzibarquux", *words) for one in files_holding(palace.path, word))
    return [one for one in found if not one.endswith("config.toml")]


@pytest.fixture
def acme(palace, home):
    configure(palace, OFF)
    return repository(home / "clients" / "acmequux")


@pytest.mark.parametrize("kind", [ClaudeCode, Codex])
def test_a_session_elsewhere_keeps_no_command_that_reaches_into_it(palace, home, acme, kind):
    talk = kind(home / "talks" / "t.jsonl", cwd=repository(home / "shop")).user(DECISION)
    for line in (
        "cd ~/clients/acmequux && ./bill",
        f'(cd "{acme}"; make); echo done',
        "git -C ../clients/acmequux log",
        "cd .. && cd clients && cd acmequux && ./bill",
        "cat $HOME/clients/acmequux/rates.csv",
        "bash -c 'pushd ${HOME}/clients/acmequux; ./bill'",
        "echo $(ls ../clients/acmequux)",
        "pytest --rootdir=../clients/acmequux",
        "sort prices.csv >../clients/acmequux/out.csv",
        f"python - <<EOF\nopen('{acme}/rates.csv')\nEOF",
        "cd ~ && make -C clients all",
    ):
        talk.fail(line, "Error: Zanzibarquux owes nothing")
    talk.fail("./sync-all", f"Error: cannot open {acme}/zanzibarquux.csv").edit(acme / "zanzibarquux.py")
    stop(palace, talk.run("cat docs/clients/list.md").run("cd /tmp && ls"))
    configure(palace, "")
    palace.mining.conversations(talk)
    assert commands(palace) == ["cat docs/clients/list.md", "cd /tmp && ls"] and traces(palace, "acmequux") == []


def test_a_shell_that_went_there_leaves_no_folder_and_no_branch(palace, home, acme):
    shop = repository(home / "shop")
    talk = ClaudeCode(home / "t.jsonl", cwd=shop, branch="main").user(DECISION)
    talk.cwd, talk.branch = str(acme), "zanzibarquux-deal"
    stop(palace, talk.run("./bill").read("rates.csv"), cwd=shop)
    assert commands(palace) == [] and traces(palace, "acmequux") == []


def test_a_folder_inside_a_repository_can_be_off(palace, home):
    (repository(home / "shop") / "deals").mkdir()
    configure(palace, '[capture.projects]\n"~/shop/deals" = "off"')
    stop(palace, ClaudeCode(home / "a.jsonl", "a", cwd=home / "shop" / "deals").user(PRIVATE))
    talk = ClaudeCode(home / "b.jsonl", "b", cwd=home / "shop").user(DECISION)
    stop(palace, talk.edit("deals/zanzibarquux.md").run("wc deals/zanzibarquux.md").run("ls"))
    assert commands(palace) == ["ls"] and traces(palace) == []


def test_mining_a_folder_above_it_passes_it_over_but_naming_it_does_not(palace, home):
    configure(palace, '[capture.projects]\n"~/code/acme" = "off"')
    (repository(home / "code" / "acme") / "deal.md").write_text(PRIVATE, encoding="utf-8")
    (home / "code" / "notes.md").write_text(DECISION, encoding="utf-8")
    assert palace.mining.project(home / "code").files == 1 and traces(palace) == []
    assert palace.mining.project(home / "code" / "acme").files == 1


def test_the_hook_writes_nothing_of_it_and_still_captures_the_rest(palace, home, acme):
    talk = ClaudeCode(home / "acmequux" / "t.jsonl", "zanzibarquux-1", cwd=acme, branch="zanzibarquux-deal")
    for event in ("SessionStart", "UserPromptSubmit", "Stop", "SessionEnd"):
        support.hook(event, talk.user(PRIVATE), cwd=str(acme), session_id=talk.session, prompt=PRIVATE)
        assert traces(palace, "acmequux") == []
    support.hook("Stop", ClaudeCode(home / "other.jsonl").user(DECISION))
    eventually(lambda: not spool.waiting(palace.path) and stored(palace))
    configure(palace, "")
    palace.mining.conversations(talk)
    assert [one.text for one in stored(palace)] == [DECISION] and files_holding(palace.path, "acquire") == []


def test_an_agent_can_search_there_but_leaves_no_query_and_saves_no_note(palace, home, acme):
    for folder in (acme, home):
        with Palace(project=folder, agent=True) as agent:
            agent.recall("what does Zanzibarquux pay")
    with Palace(project=acme, agent=True) as agent:
        for write in (agent.remember, lambda text: agent.diary.write("me", text)):
            with pytest.raises(InvalidInput, match="~/clients"):
                write(PRIVATE)
    with Palace(project=repository(home / "shop"), agent=True) as agent:
        agent.recall("what does Shopquux pay")
        assert traces(palace, "acmequux") == [] and files_holding(palace.path, "shopquux")
        with Palace(project=acme) as person:
            assert person.remember(DECISION).wing == "acmequux"
        with pytest.raises(InvalidInput, match="~/clients"):
            agent.remember(PRIVATE, wing="acmequux")


@pytest.mark.parametrize("how", ["renamed", "moved out", "without git", "cloned"])
def test_it_stays_off_under_another_name(palace, home, acme, how):
    git(acme, "remote", "add", "origin", "git@example.com:us/acmequux.git")
    (home / "clients" / "plain").mkdir()
    palace.status()
    if how == "cloned":
        git(now := repository(home / "copy"), "remote", "add", "origin", "https://example.com/us/acmequux")
    elif how == "renamed":
        now = (home / "clients").rename(home / "customers") / "acmequux"
    else:
        now = (acme if how == "moved out" else home / "clients" / "plain").rename(home / "elsewhere")
    stop(palace, ClaudeCode(home / "a.jsonl", "a", cwd=now).user(PRIVATE))
    stop(palace, ClaudeCode(home / "b.jsonl", "b", cwd=repository(home / "shop")).user(DECISION))
    assert list(palace.wings()) == ["shop"] and traces(palace, "acmequux") == []
    state, detail = doctor._capture(palace)
    assert (state == doctor.WARNING and "~/clients" in detail) == (how == "renamed")
    configure(palace, f'{OFF}\n"{now}" = "all"')
    stop(palace, ClaudeCode(home / "c.jsonl", "c", cwd=now).user("We decided to bill monthly because it is simple."))
    assert len(palace.wings()) == 2


@pytest.mark.parametrize("place", ["acmequux-fix", ".codex/worktrees/1f/acmequux"])
def test_a_removed_worktree_of_it_is_off(palace, home, acme, place):
    git(acme, "worktree", "add", "-b", "fix", home / place)
    talk = ClaudeCode(home / "t.jsonl", cwd=home / place, branch="fix").user(PRIVATE)
    git(acme, "worktree", "remove", home / place)
    palace.mining.conversations(talk)
    stop(palace, talk)
    assert traces(palace, "acmequux") == []


@pytest.mark.parametrize("kind", CAPTURED)
def test_an_interrupted_prompt_is_never_stored(palace, home, kind):
    configure(palace, '[capture]\nmode = "off"')
    talk = kind(home / "talks" / "t.jsonl")
    support.hook("UserPromptSubmit", talk, session_id=talk.session, prompt=PRIVATE)
    configure(palace, "")
    talk.user(PRIVATE).run("grep Zanzibarquux deals.txt").assistant("Zanzibarquux is").user(DECISION)
    eventually(lambda: not spool.waiting(palace.path))
    stop(palace, talk.assistant("Noted."))
    assert DECISION in [one.text for one in stored(palace)] and traces(palace) == []


def test_what_is_dated_while_it_was_off_stays_out_although_no_hook_ran(palace, home, acme):
    class Live(ClaudeCode):
        def stamp(self):
            return datetime.now(UTC).isoformat()

    palace.status()
    talk = Live(home / "t.jsonl", cwd=acme).user(PRIVATE).assistant("Zanzibarquux it is.").title("Buy Zanzibarquux")
    repository(home / "shop")  # A file's time is coarser than a transcript's.
    configure(palace, "")
    shutil.rmtree(repository(home / "scratch"))
    stop(palace, talk.user(DECISION))
    assert [one.text for one in stored(palace)] == [DECISION] and traces(palace) == []
