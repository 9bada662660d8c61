"""Works out again the stored keys whose form changed in format 2: the claims, and the names in facts."""

import time

from sqlite_utils import Database

from mempalace_mcp.derive.claims import numeric
from mempalace_mcp.text import fact_names

# `jobs.UPGRADING`, which cannot be imported from here.
_UPGRADING = 4


def apply(db: Database) -> None:
    _restate_claims(db)
    for row in list(db.query("SELECT n, subject, object FROM facts")):
        folded = {f"{end}_folded": fact_names.entity(row[end]) for end in ("subject", "object")}
        db.table("facts").update(row["n"], folded)
    # The keyword indexes take too long for one transaction. They serve as they are until the worker has rebuilt them.
    if db.table("wings").count:
        job = {"kind": "upgrade", "key": "2", "payload": "{}", "priority": _UPGRADING, "run_after": time.time()}
        db.table("jobs").insert(job)


def _restate_claims(db: Database) -> None:
    """Read every memory again, since a measurement is no longer a claim, and some other wordings now are."""
    stating = (
        "SELECT n, wing, recorded_at, clock, text FROM drawers JOIN texts ON drawer = n"
        " WHERE kind IN ('note', 'extracted')"
    )
    rows = []
    for drawer in list(db.query(stating)):
        stated = numeric.find(drawer.pop("text"))
        shared = {"drawer": drawer.pop("n"), "says_more": stated.says_more, **drawer}
        rows += [
            shared | {"key": one.key, "term": one.term, "value": one.value, "shown": one.shown} for one in stated.claims
        ]
    db.execute("DELETE FROM claims")
    db.table("claims").insert_all(rows)
