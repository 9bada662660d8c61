"""Check each part that a working memory depends on. Every failure comes with its fix."""

import os
import shlex
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mempalace_mcp import clients, home
from mempalace_mcp.errors import ModelUnavailable, PalaceError
from mempalace_mcp.install import plugins
from mempalace_mcp.install.agents import AGENTS, Agent
from mempalace_mcp.install.launch import is_our_server, program_of
from mempalace_mcp.palace import Palace
from mempalace_mcp.readers import drift
from mempalace_mcp.readers.palaces import locate
from mempalace_mcp.store import backups, embeddings, jobs, spool
from mempalace_mcp.store.drawers import OLD_ID
from mempalace_mcp.store.wings import gate
from mempalace_mcp.text import times
from mempalace_mcp.vectors import model_files
from mempalace_mcp.worker import health

OK, WARNING, FAILED = "ok", "warning", "failed"
_INSTALL_PROGRAM = "In a clone of mempalace-mcp, run: uv tool install ."


@dataclass(frozen=True)
class Check:
    name: str
    state: str
    detail: str


def examine(folder: str | None, fetch_models: bool, retry: bool) -> Iterator[Check]:
    try:
        palace = Palace(folder)
    except PalaceError as error:
        yield Check("palace", FAILED, str(error))
        return
    with palace:
        yield (database := _attempt("palace", lambda: _database(palace, retry)))
        yield (model := _attempt("model", lambda: _model(palace, fetch_models)))
        missed: dict[str, str] = {}
        if database.state != FAILED:
            yield (index := _attempt("index", lambda: _index(palace)))
            yield _attempt("worker", lambda: _worker(palace, model.state == OK, index.state == FAILED))
            with suppress(PalaceError):  # The next check meets the same, and reports it.
                palace.worker.await_capture()
                missed = health.missed(palace.store, palace.settings())[1]
            yield _attempt("capture", lambda: _capture(palace, missed.values()))
            if problem := palace.rules.problem():
                yield Check("rules", WARNING, problem)
            if palace.settings().sync.url:
                yield _attempt("sync", lambda: _sync(palace))
            if other := locate.of_this_user():
                yield _attempt("import", lambda: _importable(palace, other))
        for agent in (kind() for kind in AGENTS.values()):
            if agent.present or agent.name in missed:
                yield _attempt(agent.name, partial(_client, agent, palace.path, missed.get(agent.name)))


def _attempt(name: str, check: Callable[[], tuple[str, str]]) -> Check:
    try:
        return Check(name, *check())
    except PalaceError as error:
        return Check(name, FAILED, str(error))


def _database(palace: Palace, retry: bool) -> tuple[str, str]:
    if flaw := backups.first_flaw(palace.store):
        raise palace.store.damaged(flaw)
    if found := backups.problems(palace.store):
        return FAILED, " ".join(found)
    with palace.store.write(wait=3) as db:
        if retry:
            jobs.revive(db)
            jobs.clear_problems(db)
            embeddings.revive(db)
            spool.clear_failure(palace.path)
    if os.name != "nt" and os.stat(palace.path).st_mode & 0o077:
        return WARNING, f"Other users can look into {palace.path}. Run: chmod 700 {shlex.quote(palace.path)}"
    return OK, f"{palace.path} is sound. Drawers: {sum(palace.wings().values()):,}."


def _model(palace: Palace, fetch: bool) -> tuple[str, str]:
    from mempalace_mcp.vectors.endpoint_embedder import EndpointEmbedder
    from mempalace_mcp.vectors.onnx_embedder import OnnxEmbedder

    settings = palace.settings().embedding
    if settings.endpoint:
        EndpointEmbedder(settings)
        return OK, f"{settings.model} answers at {settings.endpoint}."
    found = model_files.complete(settings, palace.path) if fetch else model_files.on_disk(settings, palace.path)
    if found is None:
        return (
            WARNING,
            f"{settings.model} is not on disk, so search is by keyword. Run: mempalace doctor --fetch-models",
        )
    OnnxEmbedder(found, settings)
    return OK, f"{settings.model} is on disk and loads."


def _worker(palace: Palace, has_model: bool, index_is_down: bool) -> tuple[str, str]:
    from mempalace_mcp.vectors.chroma.remote import MEANWHILE

    if not palace.settings().worker.enabled:
        return OK, "It is turned off in config.toml, so each process embeds for itself."
    if not has_model and not palace.worker.health():
        return OK, "It is not running, and starts on demand."
    palace.worker.wake(surely=True)
    try:
        palace.worker.vector("is there a model")
    except ModelUnavailable as error:
        return WARNING, str(error)
    if problems := [one for one in palace.worker.problems() if not (index_is_down and one.endswith(MEANWHILE))]:
        return FAILED, " ".join(problems)
    return OK, f"It answers, with {palace.worker.pending():,} items of work waiting."


def _index(palace: Palace) -> tuple[str, str]:
    from mempalace_mcp.vectors.chroma import health as index_health

    settings = palace.settings()
    if settings.index.url and not settings.worker.enabled:
        return WARNING, "[index] url is not used while the worker is off. Turn the worker on, or remove the setting."
    detail = index_health.check(settings.index) if settings.index.url else "It is in the palace's own folder."
    left = index_health.leftovers(palace.store, settings.index)
    return (WARNING, " ".join(left)) if left else (OK, detail)


def _sync(palace: Palace) -> tuple[str, str]:
    status = palace.sync.status()
    if status.last_error:
        return WARNING, status.last_error
    return OK, f"The last sync with {status.url} was at {status.last_synced or 'no time yet'}."


def _importable(palace: Palace, other: Path) -> tuple[str, str]:
    with palace.store.read() as db:
        done = db.execute("SELECT 1 FROM standing WHERE source_key GLOB ?", [f"{OLD_ID}*"]).fetchone()
    advice = "what it has gained since your import" if done else "it"
    return OK, f"{other} is another MemPalace's palace. To copy {advice}: mempalace import {shlex.quote(str(other))}"


def _capture(palace: Palace, of_clients: Iterable[str] = ()) -> tuple[str, str]:
    """Check capture as a whole, but for the problems that each client's own line gives."""
    palace.worker.await_capture()
    reported = [*palace.worker.problems(), palace.sync.status().last_error, *of_clients]
    if problems := [problem for problem in palace.status().problems if problem not in reported]:
        return FAILED, " ".join(problems) + " Once that is put right, run: mempalace doctor --retry"
    with palace.store.read() as db:
        last = db.execute("SELECT path, read_at FROM cursors ORDER BY read_at DESC LIMIT 1").fetchone()
        unmatched = ", ".join(f'"{key}"' for key in gate.unmatched(db, palace.settings()))
    if unmatched:
        return WARNING, (
            f"Under [capture.projects] in config.toml, no folder and no known project matches {unmatched}. "
            "If it was renamed, put its new name there. Until then, what it was seen to cover stays covered."
        )
    if palace.settings().capture.mode == "off":
        return OK, "It is turned off in config.toml."
    if last is None:
        return (
            WARNING,
            "No hook has captured anything yet. After 'mempalace install', finish a turn in an agent.",
        )
    return OK, f"The last capture was at {times.second(last['read_at'])}, from {last['path']}."


def _client(agent: Agent, palace: str, missed: str | None) -> tuple[str, str]:
    """Check a client's wiring, then what came of it, and then whether its version is one that we know."""
    state, detail = _wiring(agent, palace)
    if missed:
        return FAILED, missed if state == OK else f"{detail} {missed}"
    client = agent.client
    if not (version := drift.installed_version(client) if client.tested else None):
        return state, detail
    if refusal := agent.refusal(drift.major(version)):
        return FAILED, f"{client.title} {version} {refusal} Run: mempalace install {agent.name}"
    if state == OK and drift.major(version) > drift.major(client.tested):
        return WARNING, (
            f"It is wired, but {client.title} {version} is a later major version than this release was tried with "
            f"({client.tested}), so it may not run our hooks or be readable. Update mempalace."
        )
    return state, f"{detail} Its version is {version}." if state == OK else detail


def _wiring(agent: Agent, palace: str) -> tuple[str, str]:
    entry, hooks = agent.server_entry(), agent.hooks()
    fix = f"Run: mempalace install {agent.name}"
    if entry is not None and not is_our_server(entry):
        return WARNING, f"Its server named mempalace is another installation's. {fix} --replace"
    if has_plugin := plugins.is_enabled(agent):
        if not shutil.which(plugins.PROGRAM):
            return FAILED, f"Its plugin runs {plugins.PROGRAM}, which is not on the PATH. {_INSTALL_PROGRAM}"
        if entry is None or not hooks:
            return _plugin(agent, palace)
    if entry is None:
        return WARNING, f"{agent.why_unregistered()} {fix}"
    programs = [str(entry.get("command")), *(program_of(hook) for _, hook in hooks)]
    if gone := [program for program in programs if not shutil.which(program)]:
        return FAILED, f"It is set to run {gone[0]}, which is not there. {fix}"
    if missing := [event for event in agent.events if event not in {path[1] for path, _ in hooks}]:
        has_no_holds = any(agent.client.events[event][0] == clients.BEFORE for event in missing)
        cost = ", so no rule can hold a call" if has_no_holds else ""
        return WARNING, f"These hooks are missing{cost}: {', '.join(missing)}. {fix}"
    if os.name == "nt" and any("||" in str(hook["command"]) for _, hook in hooks):
        return WARNING, f"Its hooks are written for another shell than PowerShell. {fix}"
    arguments = [str(word) for word in entry.get("args") or []]
    used = arguments[arguments.index("--palace") + 1 :][:1] if "--palace" in arguments else [home.default()]
    if used != [palace]:
        return WARNING, f"It uses another palace, {''.join(used)}. To use this one, {fix[0].lower()}{fix[1:]}"
    if obstacle := agent.obstacle():
        return WARNING, obstacle
    if has_plugin:
        return OK, "The server and the hooks are wired, so its plugin stands down."
    return OK, "The server and the hooks are wired." if agent.events else "The server is registered."


def _plugin(agent: Agent, palace: str) -> tuple[str, str]:
    if (used := home.locate()) != palace:
        return WARNING, f"Its plugin uses another palace, {used}. To use this one, run: mempalace install {agent.name}"
    if obstacle := agent.obstacle() or plugins.obstacle(agent):
        return WARNING, obstacle
    return OK, "It is wired by its plugin."
