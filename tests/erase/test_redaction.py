"""Redacting what an earlier release stored."""

import json

import pytest

from tests import support
from tests.support import cli

pytestmark = pytest.mark.pure

SECRET = "Zanzibarquux77"
FILING = f"""
import json
from mempalace_mcp import Palace
with Palace() as palace:
    old = palace.remember("Deploy by hand.").drawer_id
    leak = palace.remember("Deploy with sshpass -p {SECRET} ssh ci@host", supersedes=old, importance=300).drawer_id
    noted = palace.remember("The cache is in Redis.").drawer_id
    palace.trust.challenge(noted, "redis-cli -a {SECRET} shows nothing")
    palace.facts.add("cache", "opened_by", "redis-cli -a {SECRET}", valid_from="2026-01")
    print(json.dumps([old, leak, noted]))
"""


def test_it_previews_and_then_leaves_the_secret_nowhere_and_the_ids_resolving(releases, palace, machine, remote):
    old, leak, noted = json.loads(releases("1.0").python(FILING))
    releases("1.0").cli("sync", "init", remote)
    releases("1.0").cli("--palace", (other := machine("other")).path, "sync", "init", remote)

    palace.trust.challenge(leak)
    palace.trust.undo(leak)

    preview = cli("repair", "--redact").stdout
    assert "Would redact 3 records" in preview and "sshpass -p [REDACTED" in preview and SECRET not in preview
    assert SECRET in palace.get(leak).text

    assert "Redacted 3 records" in cli("repair", "--redact", "--yes").stdout
    other.sync.run()
    for one in (palace, other):
        assert support.files_holding(one.path, SECRET) == []
        drawer = one.get(leak)
        assert drawer.text.endswith("] ssh ci@host") and drawer.importance == 300
        assert drawer.trust_status == "current"
        assert one.get(old).superseded_by == drawer.id and one.get(noted).trust_status == "contested"
        assert [fact.valid_from for fact in one.facts.query("cache").facts] == ["2026-01"]
    assert "No secret was found" in cli("repair", "--redact").stdout
