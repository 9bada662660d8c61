"""Lists every parser of ours that takes text, and the pieces that hostile text is made of."""

import importlib
import pkgutil
import random
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import mempalace_mcp
from mempalace_mcp import config
from mempalace_mcp.derive import calls, cutting, failures, shapes, triggers
from mempalace_mcp.derive import commands as stored_commands
from mempalace_mcp.derive.claims import choices, numeric
from mempalace_mcp.derive.speech import commit_messages, constraints, gists
from mempalace_mcp.errors import PalaceError
from mempalace_mcp.graph import periods
from mempalace_mcp.ingest import speech
from mempalace_mcp.install import launch
from mempalace_mcp.metrics.usefulness import evidence
from mempalace_mcp.readers.agents import commands
from mempalace_mcp.readers.agents.claude_code.reader import ClaudeCodeReader
from mempalace_mcp.readers.agents.codex.reader import CodexReader
from mempalace_mcp.readers.agents.copilot import CopilotReader
from mempalace_mcp.readers.agents.cursor import CursorReader
from mempalace_mcp.readers.agents.gemini.reader import GeminiReader
from mempalace_mcp.readers.agents.opencode import OpenCodeReader
from mempalace_mcp.readers.chats import chatgpt, claude_ai, plain_text, slack
from mempalace_mcp.readers.source import Source
from mempalace_mcp.readers.turns import PLAN, Reader, Record, State, Turn
from mempalace_mcp.search import query
from mempalace_mcp.staleness import citations, mentions
from mempalace_mcp.staleness.code import line_patterns, literals
from mempalace_mcp.store import fulltext
from mempalace_mcp.sync import repository
from mempalace_mcp.text import jsonc, lazy, secrets, sections, times, validate
from mempalace_mcp.text.passages import Span
from mempalace_mcp.text.secrets import outputs, repeats
from mempalace_mcp.web import highlight

NOW = datetime(2026, 3, 1, tzinfo=UTC)
MARKS = [*" \t\n.,:;-_/\\=\"'`*#@$%&|!?+~^<>()[]{}", "\n\n", "```", "://", "**", "\r", "\u200b", "\u0301", "。"]
LETTERS = ["a", "A", "Ab", "1", "0", "9" * 20, "f", "é", "İ", "ß", "中", "٣", "²", "🐟"]
_SHAPES = ["1.", "1,000", "a.b", "a_b", "a/b.py", "v1.2", "2026-01-", "12:30", "<private>", "<a>", "-----BEGIN ", "1e9"]
_SHAPES += ['"""', "'" * 3, "\n# ", "\n$ ", "\nOption A: "]

# Redaction compiles its patterns on first use, so `cue_words` cannot find their words.
SECRET_LEADS = [
    *[
        "password",
        "PASSWORD=",
        "password: ",
        'password="',
        "--password ",
        "password is ",
        "api_key=",
        "token:\n",
        "key",
    ],
    *["secret>", "пароль ", "密码", "curl -u ", "mysql -p", "sshpass -p ", "htpasswd -b ", "openssl passwd ", "echo '"],
    *["| sudo ", "create secret ", "login(", "login ", "machine a ", "a:5432:", "Cookie: a=", "Bearer ", "http://a:"],
    *["kind: Secret\ndata:\n", " data:\n", "sk-", "re_", "eyJ", "a1B2", "</private>", "-----BEGIN PRIVATE KEY-----"],
    *["[REDACTED:secret]", "Authorization: ", "@tcp(", "sqlplus ", "put-parameter ", "vault login "],
]
# A reader looks further into a message, a shell line or an output only if it starts in one of these ways.
READER_LEADS = [
    *["<command-args>", '<pasted_content id="a">', '<channel source="a">', "Implement the following plan:", "<skill>"],
    *["This session is being continued from a previous\n", "<task-notification>", "<heartbeat>", "<proposed_plan>"],
    *["# Diff comments:\n", "# Context from my IDE setup:\n", "## My request:\n", "\nComment:", "<state_snapshot>"],
    *["The user doesn't want to go on, the user said: The user wants to clarify these questions\n", '- "a"\n'],
    *["git commit -m a;", 'git commit -m "$(cat <<E\n', "cd a;", "git -C a ", "bash -c ", "apply_patch <<E\n", "<<E "],
    *["<user_query>", "<timestamp>Monday, Mar 2, ", "<shellId: ", "<command started in ", "<shell_metadata>"],
    *["*** Add File: a\n", "[main abc1234] a\n", "Output: \nExit Code: 1", "\x1b[", "tools.update_plan(", 'step: "'],
    *["\ue200", "\ue200entity\ue202[", 'entity["a", "', "turn0image1", "<antArtifact "],
    *[
        "error: ",
        "a.py:1:1: ",
        "/a/",
        "npm run ",
        "make -j ",
        "uv run -q ",
        "echo '",
        "git push ",
        "I added ",
        "Don't ",
    ],
]


def _passages(turn, previous):
    return cutting.passages_of(speech.message_of(turn), previous and speech.message_of(previous))


def _speech(role: str) -> Callable[[str], object]:
    return lambda text: _passages(Turn("key", role, text, NOW, None, None), None)


def _approval(text: str) -> object:
    proposal = Turn("1", "assistant", text, NOW, None, None)
    return [_passages(Turn("2", "human", reply, NOW, None, None), proposal) for reply in ("Yes, do that.", "A")]


def _plan(text: str) -> object:
    return _passages(Turn("key", "assistant", text, NOW, None, None, form=PLAN, approved=True), None)


def _answer(text: str) -> object:
    pair = (Span(0, len(text) // 2), Span(len(text) // 2, len(text)))
    return _passages(Turn("key", "human", text, NOW, None, None, answered=(pair,)), None)


def _clients(text: str) -> object:
    blocks = [{"type": "text", "text": text}, {"type": "tool_result", "content": text}]
    said = [
        (ClaudeCodeReader(State()), {"type": "user", "message": {"role": "user", "content": blocks}}),
        (CodexReader(State()), {"type": "event_msg", "payload": {"type": "user_message", "message": text}}),
        (GeminiReader(State()), {"type": "user", "id": "1", "content": text}),
        (CopilotReader(State()), {"type": "user.message", "data": {"content": text}}),
        (OpenCodeReader(State(mode="scripted")), {"info": {"role": "user"}, "parts": blocks}),
        (CursorReader(State()), {"role": "user", "message": {"content": blocks}}),
        (slack.Slack(Source(Path("general/2026-01-01.json"), NOW), {}), {"type": "message", "ts": "1", "text": text}),
    ]
    return [list(reader.read(record)) for reader, record in said]


def _chats(text: str) -> object:
    message = {"author": {"role": "assistant"}, "content": {"parts": [text]}}
    return [
        *chatgpt.ChatGPT(State()).read({"mapping": {"a": {"message": message}}}),
        *claude_ai.ClaudeAi(State()).read({"chat_messages": [{"sender": "assistant", "text": text}]}),
    ]


def _tools(text: str) -> object:
    """Read the text as what each client's tools were given, and as what they returned."""
    claude, rollout, chat = (
        ClaudeCodeReader(State()),
        CodexReader(State()),
        GeminiReader(State()),
    )
    given = {"command": "make", "file_path": text, "content": text, "plan": text}
    said: list[tuple[Reader, Record]] = []
    for tool in ("Bash", "Write", "ExitPlanMode"):
        call = {"type": "tool_use", "id": tool, "name": tool, "input": given}
        result = {"type": "tool_result", "tool_use_id": tool, "content": text, "is_error": tool == "Bash"}
        said += [
            (claude, {"type": kind, "message": {"content": [part]}})
            for kind, part in [("assistant", call), ("user", result)]
        ]
    for tool in ("exec", "shell", "apply_patch"):
        call = {"type": "custom_tool_call", "call_id": tool, "name": tool, "input": text}
        result = {"type": "custom_tool_call_output", "call_id": tool, "output": f"Exit code: 0\n{text}"}
        said += [(rollout, {"type": "response_item", "payload": item}) for item in (call, result)]
    returned = [{"functionResponse": {"response": {"output": text}}}]
    calls = [{"id": tool, "name": tool, "args": given, "result": returned} for tool in ("run_shell_command", "replace")]
    said.append((chat, {"type": "gemini", "toolCalls": calls}))
    events, given = CopilotReader(State()), given | {"path": text, "filePath": text, "patchText": text}
    for tool in ("bash", "ask_user", "apply_patch"):
        data = {"toolName": tool, "arguments": given, "success": True, "result": {"content": text}}
        said += [(events, {"type": f"tool.execution_{kind}", "data": data}) for kind in ("start", "complete")]
        state = {"status": "completed", "input": given, "output": text, "metadata": {"exit": 1}}
        parts = [{"type": "tool", "tool": tool, "state": state}]
        said.append((OpenCodeReader(State()), {"info": {"role": "assistant"}, "parts": parts}))
    return [list(reader.read(record)) for reader, record in said]


def _errors(text: str) -> object:
    """Read the text as a command's output. Each line is cut short before any other pattern sees it."""
    return [(failures.signature(line), failures.source_of(line)) for line in (*failures.described(text), text)]


def _stored_command(text: str) -> object:
    kept = stored_commands.kept(text)
    judged = calls.judge(calls.COMMAND, kept, None, "0", True), [shapes.spelled(one) for one in shapes.acts(kept, ".")]
    return judged, stored_commands.brief(kept)


def _triggers(text: str) -> object:
    found = [(one.matches("git push --force"), one.written) for one in triggers.commands(text)]
    return found, triggers.matches_path("**/a*b/**/*.py", text), triggers.words_of(text[:200])


def _gists(text: str) -> object:
    return gists.heading(text), gists.answer(text, 200), gists.is_narration(text), list(constraints.stated(text))


def _refusing(parser: Callable[[str], object], *refusals: type[Exception]) -> Callable[[str], object]:
    def parse(text: str) -> object:
        with suppress(PalaceError, *refusals):
            return parser(text)

    return parse


PARSERS: dict[str, Callable[[str], object]] = {
    "secrets": secrets.redact,
    "a command and its output": lambda text: outputs.cleaned(text, text),
    "a private span's repeats": lambda text: repeats.PrivateSpans([text]).cut(text),
    "a person's speech": _speech("human"),
    "an assistant's speech": _speech("assistant"),
    "an approval": _approval,
    "a plan": _plan,
    "an answer to a question": _answer,
    "the clients' messages": _clients,
    "the clients' tools": _tools,
    "shell lines and their output": lambda text: list(commands.steps(f"{text}\ngit commit", "/a", "0", text)),
    "error output": _errors,
    "stored commands": _stored_command,
    "a rule's triggers": _triggers,
    "titles and constraints": _gists,
    "commit messages": commit_messages.without_trailers,
    "chat exports": _chats,
    "plain dialogues": plain_text.turns,
    "passages and keywords": fulltext.entries,
    "quantities": numeric.find,
    "statements": choices.read,
    "queries": lambda text: query.parse(text, NOW),
    "dates": _refusing(lambda text: (times.from_file(text), times.is_ambiguous(text), periods.normalise("x", text))),
    "names": lambda text: validate.folded(validate.as_name(text)),
    "sections of prose": lambda text: sections.cut(text, True),
    "sections of code": lambda text: sections.cut(text, False),
    "mentions of code": mentions.find,
    "definitions": lambda text: [
        (line_patterns.opening(text, kind), line_patterns.defining(text, kind, "a")) for kind in ("py", "c")
    ],
    "constants": lambda text: literals.read("a", text, True),
    "citations": citations.load,
    "highlights": lambda text: (highlight.matches(text, "a 1 a_b"), highlight.values(text, "1"), highlight.ids(text)),
    "evidence of use": evidence._stemmed,
    "hook lines": lambda text: launch.is_our_hook({"command": text}),
    "remote addresses": repository.shown,
    "settings": _refusing(lambda text: config.parse(text, Path("config.toml"))),
    "agents' settings": _refusing(jsonc.Document, ValueError),
}


@cache
def cue_words() -> list[str]:
    """Return the words in our own patterns, which are the ones that lead a pattern on."""
    found = {*SECRET_LEADS, *READER_LEADS}
    for about in pkgutil.walk_packages(mempalace_mcp.__path__, "mempalace_mcp."):
        if about.name.split(".")[1] in ("text", "derive", "readers", "search"):
            for value in vars(importlib.import_module(about.name)).values():
                for pattern in _patterns(value):
                    found.update(re.findall(r"(?<![\\\w])<?[A-Za-z][A-Za-z_'-]+>?", str(pattern.pattern)))
    return sorted(found)


def pieces() -> list[str]:
    return [*MARKS, *LETTERS, *_SHAPES]


def lines(chance: random.Random) -> Iterator[tuple[str, str, str]]:
    """Yield (start, unit, end), whose unit is to be repeated: each piece alone, and then mixtures without end."""
    yield from (("a", piece, "!") for piece in pieces())
    yield from [("extension", " ", "!"), ("", "env", ""), ("", "mempalace", "")]  # Each was quadratic once.

    yield from ((lead, unit, "!") for lead in [*SECRET_LEADS, *READER_LEADS] for unit in (lead, " ", "a"))

    def some(most: int) -> str:
        sources = (pieces(), pieces(), [f"{word} " for word in cue_words()], cue_words())
        return "".join(chance.choice(chance.choice(sources)) for _ in range(chance.randint(1, most)))

    while True:
        yield some(3), some(chance.choice([1, 2, 4])), some(1)


def _patterns(value: object) -> Iterator[re.Pattern[str]]:
    if isinstance(value, re.Pattern | lazy.Pattern):
        yield value
    elif isinstance(value, list | tuple | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _patterns(inner)
