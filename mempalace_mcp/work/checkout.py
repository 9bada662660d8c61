"""Tells whether a working tree has moved since it was linked, without loading the code that links it."""

import hashlib
import json

from mempalace_mcp.projects import Project
from mempalace_mcp.store.database import Connection, get_meta

# Branches that hold all kinds of work.
TRUNKS = ("main", "master", "trunk", "develop", "dev")


def mark(tree: str) -> str:
    """Return the key under which the palace notes how far a tree is linked. A purge finds no path in a hash."""
    return f"linked:{hashlib.sha256(json.dumps([tree]).encode()).hexdigest()[:20]}"


def has_new_commits(db: Connection, project: Project) -> bool:
    """Say whether the tree was linked before, and another commit is checked out now."""
    seen = get_meta(db, mark(project.tree)) if project.tree and project.head else None
    return seen is not None and json.loads(seen).get("head") != project.head
