"""A marker is planted in every field that a user's words can reach, and then every file is searched for it."""

import random
import re
import zlib
from pathlib import Path

import pytest

from mempalace_mcp import Palace
from mempalace_mcp.store import jobs
from tests import support
from tests.transcripts import CAPTURED, ClaudeCode

# Three letters would now and then turn up by chance in compressed bytes.
MARK = "zqxj"
# These hold numbers, hashes, ids, times or our own words. Any other table or file must be seen to hold a marker.
NO_TEXT = {
    *("_sqlite_migrations", "meta", "tallies", "passages", "unembedded", "vectors", "token_vectors", "summaries"),
    *("tombstones", "withheld", "published", "recall_days", "recall_spans", "scanned_transcripts"),
    *("scanned_decisions", "re_derivations", "mined_files", "sightings", "tokens", "sync_files"),
    *("capture_settings", "caught_up", "covered", "folder_marks", "commit_reads"),
}
NO_TEXT_FILES = re.compile(
    r"config\.toml|.*\.lock|worker\.(json|sock)|told|rule-log\.jsonl|rules-(shown\.txt|changed)|windows|chroma-index|palace\.db-shm"
)


def markers(seed):
    chance = random.Random(seed)
    while True:
        yield MARK + "".join(chance.choices("bcdfghjklmnpqrstvw", k=8))


def fill(talk, m):
    """Write one of everything that a client records. `m` gives the marker for each field."""
    talk.user(f"We decided to use {m()} instead of MongoDB for invoices, with a timeout of 30 seconds.")
    talk.assistant(f"Let me see {m()}.").title(f"Move invoices to {m()}").todos(f"Document {m()}", done=[f"Find {m()}"])
    talk.edit(f"src/{m()}.py").read(f"docs/{m()}.md", m(), error=f"File {m()} does not exist.").refuse(f"rm {m()}")
    talk.run(f"cd {m()} && make {m()}", m()).fail(f"pytest {m()}", f"ModuleNotFoundError: No module named '{m()}'")
    talk.commit(f"Move invoices to {m()}\n\nThe bank asked for {m()}.").answer(f"Which of {m()}?", f"Take {m()}")
    talk.plan(f"# Split {m()}\n\nPartial refunds get the table {m()} of their own.").summary(f"We moved to {m()}.")
    if hasattr(talk, "subagent"):
        talk.time = talk.subagent().edit(f"{m()}.py").run(f"ls {m()}").time
    return talk.assistant(f"The root cause is that `{m()}` in src/app.py rounds down. The fix is to round half up.")


def capture(palace, talk):
    support.hook(talk.stop, talk, talk.client, session_id=talk.session, cwd=talk.cwd)
    palace.wait_until_indexed()


def project(home, name):
    (support.repository(folder := home / name) / "src").mkdir()
    (folder / "src" / "app.py").write_text("TIMEOUT = 30\n", encoding="utf-8")
    support.git(folder, "add", ".")
    support.git(folder, "commit", "-m", f"Begin {len(name)}")
    return folder


def tables_holding(palace):
    def text(value):
        is_packed = isinstance(value, bytes) and value.startswith(b"\x78\x9c")
        return str(zlib.decompressobj().decompress(value) if is_packed else value)

    with palace.store.read() as db:
        # A keyword index is the tables that SQLite keeps for it, whose pages the search of the files reads.
        ours = "type = 'table' AND name NOT LIKE 'sqlite%' AND name NOT GLOB '*_index*'"
        names = [row[0] for row in db.execute(f"SELECT name FROM sqlite_master WHERE {ours}")]
        rows = {name: db.execute(f"SELECT * FROM {name}").fetchall() for name in names}
    return {name: [text(value) for row in rows[name] for value in row if MARK in text(value)] for name in names}


def holding(palace, remote):
    """List the tables, files and git objects that hold any marker, even in a file's name."""
    in_git = re.findall(rb".{0,60}zqxj.{8}", support.git_objects(remote))
    named = [path for path in Path(palace.path).rglob("*") if MARK in str(path.relative_to(palace.path))]
    tables = [f"{name}: {held[0]}" for name, held in tables_holding(palace).items() if held]
    return [*tables, *support.files_holding(palace.path, MARK), *named, *in_git]


@pytest.fixture
def synced(served, remote):
    served.remember("Seedlings are watered at dawn.", wing="garden")
    served.sync.init(remote)
    return served


def sessions_in(folder, home, m):
    return [
        fill(writer(home / "talks" / writer.client / "chats" / f"{m()}.jsonl", m(), folder, branch=m()), m)
        for writer in CAPTURED
    ]


@pytest.mark.parametrize("by", ["ids", "session", "source", "wing"])
def test_a_purge_leaves_no_marker(synced, machine, remote, home, server, by):
    m = markers(1).__next__
    talks = sessions_in(folder := project(home, m()), home, m)
    for talk in talks:
        capture(synced, talk)
    server(cwd=folder).call("search", query=f"why {m()}")
    if by == "wing":
        everything_else(synced, folder, m)
    with synced.store.write() as db:
        jobs.enqueue(db, "link", m(), {"folder": str(folder)}, jobs.BACKGROUND, delay=3600)
    synced.upkeep.repair(), synced.sync.run()
    (away := machine("away")).sync.init(remote)
    # The backups of a database that was lost.
    for backup in Path(synced.path, "backups").glob("palace-*"):
        backup.with_name(f"lost-{backup.name}").write_bytes(backup.read_bytes())
    if by == "wing":
        unplanted = {name for name, held in tables_holding(synced).items() if not held} - NO_TEXT
        assert not unplanted, f"Plant a marker in {sorted(unplanted)}, or say that it holds no text."
        files = {path for path in Path(synced.path).iterdir() if not NO_TEXT_FILES.fullmatch(path.name)}
        files -= {path for path in files if path.is_dir() and not any(path.iterdir())}
        assert [path.name for path in files if not support.files_holding(path, MARK)] == []

    if by == "session":
        for talk in talks:
            synced.upkeep.purge(session=talk.session)
    else:
        ids = [one.id for one in support.stored(synced) if one.wing_name != "garden"]
        synced.upkeep.purge(**{by: {"ids": ids, "source": str(home / "talks"), "wing": folder.name}[by]})
    away.remember("Written while it was away.", wing="garden"), away.sync.run(), synced.sync.run()
    assert not (left := holding(synced, remote) + holding(away, remote)), "\n".join(map(str, left))
    assert synced.wings() == {"garden": 2}


def everything_else(palace, folder, m):
    """Fill the tables that no transcript reaches."""
    (folder / m()).mkdir()
    (folder / "src" / f"{m()}.md").write_text(f"# Notes\n\nThe module {m()} parses dates.\n", encoding="utf-8")
    decided = f"The {m()} timeout in `src/app.py` is set to 30 seconds for every invoice."
    support.git(folder, "add", "."), support.git(folder, "commit", "-m", f"Parse {m()}", f"--author={m()} <a@b.c>")
    with Palace(palace.path, project=folder) as there:
        there.mining.init(folder, rooms={"src": m()}), there.mining.project(folder)
        note = there.remember(decided, room=m(), source_file=m(), session_id=(session := m())).drawer_id
        there.rules.add(f"Tell {m()}.", before_command=m(), path=m(), on_error=m())
        there.trust.challenge(note, f"It is {m()} now."), there.facts.add(m(), "uses", m())
        there.remember(f"The {m()} retries are 3.", wing=(other := m())), there.upkeep.merge_wings(other, folder.name)
        there.recall(decided, session_id=session)
    echoing = ClaudeCode(folder.parent / "talks" / f"{m()}.jsonl", m(), folder).user("How long?").assistant(decided)
    capture(palace, echoing)
    with palace.store.write() as db:
        jobs.note_problem(db, f"{m()} could not be read.")
    for name in ("worker.log", "hook-failure.txt"):
        Path(palace.path, name).write_text(m(), encoding="utf-8")


def test_with_capture_off_nothing_is_written(folder, remote, home, server, request):
    m = markers(2).__next__
    support.configure(folder, '[capture.projects]\n"~/clients" = "off"')
    palace, client = request.getfixturevalue("synced"), project(home, f"clients/{m()}")
    elsewhere = ClaudeCode(home / "else.jsonl", "elsewhere", project(home, "shop")).user("Send the bill, please.")
    elsewhere.fail(f"cd {client} && ./{m()}", f"Error: {m()} is not found").edit(client / f"{m()}.py")
    for talk in [*sessions_in(client, home, m), elsewhere]:
        support.hook("SessionStart", talk, talk.client, session_id=talk.session, cwd=talk.cwd)
        capture(palace, talk)
    server(cwd=client).call("search", query=f"why {m()}")
    palace.mining.conversations(home / "talks"), palace.upkeep.repair(), palace.sync.run()
    assert holding(palace, remote) == [] and set(palace.wings()) == {"garden", "shop"}


def test_a_private_span_is_nowhere(synced, remote, home):
    shop = project(home, "shop")
    for writer, name in zip(CAPTURED, markers(3), strict=False):
        talk = writer(home / "talks" / writer.client / "chats" / "a.jsonl", writer.client, shop, branch=f"fix-{name}")
        capture(synced, talk.user(f"Look up <private>{name}</private> in the ledger, please.").assistant("I will."))
        capture(synced, fill(talk, lambda name=name: name))
    synced.upkeep.repair(), synced.sync.run()
    assert holding(synced, remote) == [] and synced.wings()["shop"] > 5
