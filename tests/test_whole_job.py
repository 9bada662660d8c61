"""From a transcript, through the Stop hook, to a search by the official MCP client in another process."""

import json
import os
import subprocess

import anyio
from mcp import Client, StdioServerParameters

from tests.support import BIN, ROOT, hook


def search(*queries):
    async def ask():
        server = StdioServerParameters(command=str(BIN / "mempalace-mcp"), env=dict(os.environ))
        async with Client(server) as client:
            replies = [await client.call_tool("mempalace_search", {"query": query, "wing": "*"}) for query in queries]
        return [json.loads(reply.content[0].text)["results"] for reply in replies]

    return anyio.run(ask)


def test_the_readme_example():
    event = (ROOT / "examples" / "stop-event.json").read_bytes()
    done = subprocess.run(
        [BIN / "mempalace", "hook", "--client", "claude-code"], input=event, cwd=ROOT, capture_output=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"{}\n", b"")

    by_meaning, by_name = search("which database did we pick?", "ROUND_HALF_UP")

    assert by_meaning[0]["text"].startswith("We decided to use PostgreSQL instead of MongoDB")
    assert (by_meaning[0]["room"], by_meaning[0]["origin"]) == ("decisions", "human")
    assert "ROUND_HALF_UP" in by_name[0]["text"]


def test_a_real_claude_code_transcript(shared):
    assert hook("Stop", shared / "clients/fixtures/claude-code/transcript.jsonl") == {}

    by_meaning, by_name = search("which relational store did we choose for billing?", "totals.py")

    assert "PostgreSQL" in by_meaning[0]["text"]
    assert "caused by converting prices to float" in by_name[0]["text"]
