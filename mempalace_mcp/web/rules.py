"""Shows the rules, and carries out what their forms ask."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response

from mempalace_mcp.errors import InvalidInput, StorageError
from mempalace_mcp.palace import Palace
from mempalace_mcp.rules.results import Added
from mempalace_mcp.store.rules import TRIGGERS
from mempalace_mcp.store.wings.reach import ALL
from mempalace_mcp.web import pages
from mempalace_mcp.web.actions import BY
from mempalace_mcp.web.render import address, render
from mempalace_mcp.web.request import Asked

_TEXTS, _FLAGS = ("text", *TRIGGERS), ("block", "everywhere")


def listing(palace: Palace, asked: Asked, problem: str | None = None, tried: Added | None = None) -> Response:
    wing = asked.text("wing")
    return render(
        "rules.html",
        400 if problem else 200,
        rules=palace.rules.listed(wing, removed=True),
        crowded=palace.rules.problem(wing),
        here=palace.status().current_wing,
        projects=list(palace.wings())[: pages.SUGGESTED],
        **_form(asked, {}, problem, tried),
    )


def one(palace: Palace, asked: Asked, problem: str | None = None, tried: Added | None = None) -> Response:
    found = palace.rules.get(asked.required("id"))
    rule = next((one for one in palace.rules.listed(found.wing) if one.id == found.id), found)
    stored = vars(rule) | {"block": rule.strength == "block"}
    return render(
        "rule.html",
        400 if problem else 200,
        rule=rule,
        replay=palace.rules.replay(rule.id),
        related=palace.rules.related(rule.id),
        **_form(asked, stored, problem, tried),
    )


def save(palace: Palace, asked: Asked) -> Response:
    """Add a rule or a new version of one. To try it, or if it is refused, the form comes back as it was typed."""
    again, wing = one if asked.text("id") else listing, asked.text("wing")
    triggers: dict[str, Any] = {name: asked.text(name) for name in TRIGGERS}
    try:
        added = palace.rules.add(
            asked.text("text") or "",
            **triggers,
            block=asked.flag("block"),
            everywhere=asked.flag("everywhere"),
            supersedes=asked.text("id"),
            wing=None if wing == ALL else wing,
            by=BY,
            dry_run=asked.flag("try"),
        )
    except (InvalidInput, StorageError) as error:
        return again(palace, asked, str(error))
    if added.dry_run:
        return again(palace, asked, tried=added)
    # Without a fragment of its own, the browser keeps the form's, and scrolls past the notice.
    saved = address(f"/rules/{added.rule_id}", done="known" if added.duplicate else "saved")
    return RedirectResponse(f"{saved}#top", 303)


def change(palace: Palace, asked: Asked) -> Response:
    changes = {"accept": palace.rules.accept, "remove": palace.rules.remove, "undo": palace.rules.undo}
    if (action := asked.required("action")) not in changes:
        raise HTTPException(404)
    return RedirectResponse(address(f"/rules/{changes[action](asked.required('id'), by=BY).id}", done=action), 303)


def _form(asked: Asked, stored: dict[str, object], problem: str | None, tried: Added | None) -> dict[str, object]:
    typed = {name: asked.text(name) for name in _TEXTS} | {name: asked.flag(name) for name in _FLAGS}
    return {"form": typed if problem or tried else stored, "problem": problem, "tried": tried, "asked": asked}
