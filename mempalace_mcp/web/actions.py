"""Carries out what the buttons ask. Each ends in a redirect that names what was done, so a reload repeats nothing."""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response

from mempalace_mcp.errors import InvalidInput, NotFound, StorageError
from mempalace_mcp.palace import Palace
from mempalace_mcp.text import validate
from mempalace_mcp.web import pages
from mempalace_mcp.web.render import address, render
from mempalace_mcp.web.request import Asked

# As the commands sign their changes.
BY = "user"
_REMEMBERED = 200
_MARKS = {"true": True, "false": False, "none": None}


class Done(NamedTuple):
    """Names what was done. `what` picks the page's message, and `drawer` is the one to look at next."""

    what: str
    drawer: str


class SentForms:
    """Remembers the forms that were carried out, so that a double click does a thing once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._led_to: dict[bytes, str] = {}

    def answer(self, view: Callable[[Palace, Asked], Response], palace: Palace, asked: Asked) -> Response:
        if (form := asked.fingerprint) is None:
            return view(palace, asked)
        with self._lock:
            if form in self._led_to:
                return RedirectResponse(self._led_to[form], 303)
            reply = view(palace, asked)
            if reply.status_code == 303:
                self._led_to = dict([*self._led_to.items(), (form, reply.headers["Location"])][-_REMEMBERED:])
            return reply


def on_a_case(view: Callable[[Palace, Asked], Response]) -> Callable[[Palace, Asked], Response]:
    """Lead back to the review if a case has been closed meanwhile. Its form names its drawers in `about`."""

    def answer(palace: Palace, asked: Asked) -> Response:
        try:
            return view(palace, asked)
        except (InvalidInput, NotFound):
            if not (about := asked.text("about")):
                raise
            return _to_list(asked.back or "/review", done="closed", about=about)

    return answer


@on_a_case
def change(palace: Palace, asked: Asked) -> Response:
    action = _ACTIONS.get(asked.required("action"))
    if action is None:
        raise HTTPException(404)
    try:
        done = action(palace, asked.required("id"), asked)
    except (InvalidInput, StorageError) as error:
        if isinstance(error, InvalidInput) and asked.text("about"):
            raise
        return pages.drawer(palace, asked, str(error))
    return _onward(palace, asked, done) if isinstance(done, Done) else done


@on_a_case
def settle(palace: Palace, asked: Asked) -> Response:
    settled = palace.trust.settle(asked.required("id"), by=BY, whole_case=True)
    return _onward(palace, asked, Done("settled", settled.newer))


@on_a_case
def reopen(palace: Palace, asked: Asked) -> Response:
    return _onward(palace, asked, Done("reopened", palace.trust.reopen(asked.required("id"), by=BY).newer))


@on_a_case
def change_group(palace: Palace, asked: Asked) -> Response:
    """Verify or archive a group of stale memories, or undo that, in which case the id is one of its drawers'."""
    group, action, back = asked.required("id"), asked.required("action"), asked.back or "/review?tab=stale"
    if action == "undo":
        palace.trust.undo_group(group, asked.required("at"), by=BY)
        return _to_list(back, done="undone")
    if action == "verify":
        done = palace.trust.verify_stale(group, by=BY)
    elif action == "archive":
        hidden = palace.trust.archive_stale(group, dry_run=True).drawer_ids
        if question := _ask_first(palace, asked, hidden, under="/stale/"):
            return question
        done = palace.trust.archive_stale(group, by=BY)
    else:
        raise HTTPException(404)
    last = palace.trust.last_change(done.drawer_ids[0])
    what = "group archived" if done.batch else "group partly verified" if done.still_stale else "group verified"
    return _to_list(back, done=what, drawer=done.drawer_ids[0], at=last and last.at)


def scan(palace: Palace, asked: Asked) -> Response:
    """Scan the longest period that has a tab, or the one that is shown if it is longer still."""
    periods = (asked.text("since") or pages.PERIOD, pages.LONGEST_PERIOD)
    palace.metrics.scan(min(periods, key=lambda one: palace.metrics.re_derivations(one).since), weeks=pages.WEEKS)
    return RedirectResponse(address("/pulse", since=asked.text("since"), done="scanned"), 303)


def mark(palace: Palace, asked: Asked) -> Response:
    """Mark a pair. The form says what the mark `was`, so that the page can offer to undo it."""
    verdict, was = _MARKS[validate.choice("mark", asked.required("mark"), tuple(_MARKS))], asked.text("was")
    pair = palace.metrics.mark(asked.required("id"), verdict, by=BY)
    back = asked.back or address("/pulse", since=asked.text("since"))
    return _to_list(back, done="undone" if asked.flag("undo") else "marked", item=pair.id, was=was)


def _onward(palace: Palace, asked: Asked, done: Done) -> Response:
    """Go back to the review queue if that is where the person came from, and else to the drawer."""
    last = palace.trust.last_change(done.drawer)
    told = {"done": done.what, "drawer": done.drawer, "at": last and last.at}
    if tab := asked.text("tab"):
        return _to_list(address("/review", tab=tab, wing=asked.text("wing"), page=asked.text("page")), **told)
    if asked.back and asked.back.startswith("/review"):
        return _to_list(asked.back, **told)
    return RedirectResponse(address(f"/drawers/{done.drawer}", **told, **pages.whence(asked)), 303)


def _to_list(back: str, **told: object) -> Response:
    """Go to the same place in a list, where the page will say what was done."""
    parts = urlsplit(back)
    target = address(parts.path, **dict(parse_qsl(parts.query)) | told | {"place": parts.fragment})
    return RedirectResponse(target + ("#told" if parts.fragment else ""), 303)


def _ask_first(
    palace: Palace, asked: Asked, hidden: Sequence[str], under: str = "/drawers/", **fields: object
) -> Response | None:
    """Show all that a change will hide, unless the form's `shown` says that its page did."""
    if (shown := asked.text("shown")) is None or set(hidden) <= set(shown.split()):
        return None
    cards = list(palace.browse.cards(hidden, whole=True).values())
    fields |= pages.whence(asked) | {"shown": " ".join(hidden), "about": asked.text("about")}
    return render("confirm.html", cards=cards, fields=fields, asked=asked, path=under + asked.required("id"))


def _verify(palace: Palace, drawer: str, asked: Asked) -> Done:
    return Done("verified", palace.trust.verify(drawer, by=BY).drawer_id)


def _challenge(palace: Palace, drawer: str, asked: Asked) -> Done:
    return Done("challenged", palace.trust.challenge(drawer, asked.text("reason"), by=BY).drawer_id)


def _supersede(palace: Palace, drawer: str, asked: Asked) -> Done:
    old, text = palace.get(drawer, depth=0), (asked.text("content") or "").strip()
    if text == old.text.replace("\r\n", "\n").strip():
        raise InvalidInput("The text is unchanged. Edit it to say what is true now.")
    filed = palace.remember(text, wing=old.wing, room=old.room, added_by=BY, supersedes=old.id)
    return Done("redacted" if filed.redacted else "superseded", filed.drawer_id)


def _rate(palace: Palace, drawer: str, asked: Asked) -> Done:
    return Done("rated", palace.rate(drawer, importance=asked.number("importance"), by=BY).id)


def _archive(palace: Palace, drawer: str, asked: Asked) -> Done:
    done = palace.trust.archive(drawer, by=BY, hide_both=asked.flag("both"))
    return Done("withdrawn" if done.brought_back else "archived", done.drawer_id)


def _restore(palace: Palace, drawer: str, asked: Asked) -> Done | Response:
    ids, both = [palace.get(drawer, depth=0).id], asked.flag("both")
    if question := _ask_first(palace, asked, palace.trust.restore(ids, dry_run=True, keep_both=both)[0].hid):
        return question
    [done] = palace.trust.restore(ids, by=BY, keep_both=both)
    return Done("overruled" if done.conflict else "swapped" if done.hid else "restored", done.drawer_id)


def _resolve(palace: Palace, drawer: str, asked: Asked) -> Done | Response:
    winner = asked.required("winner")
    plan = palace.trust.resolve(drawer, winner, dry_run=True)
    if plan.loser and (question := _ask_first(palace, asked, [plan.loser, *plan.also_superseded], winner=winner)):
        return question
    result = palace.trust.resolve(drawer, winner, by=BY)
    if not result.loser:
        return Done("upheld", result.winner)
    return Done("lost, challenged" if palace.trust.challenges(result.winner) else "lost", result.loser)


def _uphold(palace: Palace, drawer: str, asked: Asked) -> Done:
    return Done("upheld", palace.trust.uphold(drawer, by=BY).drawer_id)


def _undo(palace: Palace, drawer: str, asked: Asked) -> Done:
    done = palace.trust.undo(drawer, at=asked.required("at"), by=BY)
    # From a correction that is taken back, go on to the drawer that answers now.
    return Done("undone", done.brought_back[0] if done.drawer_id in done.hid and done.brought_back else done.drawer_id)


_ACTIONS: dict[str, Callable[[Palace, str, Asked], Done | Response]] = {
    "verify": _verify,
    "challenge": _challenge,
    "supersede": _supersede,
    "importance": _rate,
    "archive": _archive,
    "restore": _restore,
    "resolve": _resolve,
    "uphold": _uphold,
    "undo": _undo,
}
