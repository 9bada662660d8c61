"""Holds the English wordings that several judgements share. It compiles no pattern, so the hook can afford it."""

from mempalace_mcp.text.words import keywords

# These are alternatives for a regular expression. "Since" may also speak of time, so some callers leave it out.
BECAUSE = "because|so that"
REASON = f"{BECAUSE}|since"
PURPOSE = "to (?:avoid|prevent|ensure)"
CAUSE = "caus(?:es|ed|ing)"
CONTRAST = "instead of|rather than"
FIXED = "fix(?:ed|es)?|resolved|solved|solution|workaround|now (?:works|passes)|no longer"
RETIRED = "removed|dropped|renamed|replaced"

MONTHS = "january february march april may june july august september october november december"
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"

# Acknowledgements. A short message with no other words says nothing by itself.
_FILLER = """
ok okay k kk yes yeah yep yup nope sure thanks thank thx ty please pls great good nice cool perfect excellent awesome
fine right done go ahead continue proceed keep going carry next try retry run hi hello hey hmm oh ah sounds looks
lgtm got see understood noted understand let lets back works worked fixed wait stop sorry well alright agreed
makes sense exactly correct absolutely question catch point find check look one last time yet still welcome
"""
# Words of everyday requests, such as "commit and push", which do not tell one session from another.
_ROUTINE = """
commit push pull pr prs branch main merge rebase lint linting linter test tests testing run ci build fix check look take
review code changes change comments comment continue go ahead yes yeah sure thanks try again make update file files new
current create open draft status done work working need want think let lets s ok okay please help start use get see add
failing fail failed error errors issue issues latest git bit thing things one two us know right good implement plan next
fixed added updated verify works correctly properly successfully suggestions
address feedback resolve conflict conflicts errors failures fails cleanup minor wip typo format formatting
"""
# Words that announce a statement, or that could be said of anything, and so name no subject.
_VAGUE = """
let lets use using keep switch drop move remove rename make call name store put skip change replace add go going stick
decided decide decision chose picked agreed want need like prefer rather instead always never think maybe please ok
okay yes yeah issue problem bug cause root fix fixed found see error thing things stuff way work works working still
broken caused code much doing failing fails failed actually really completely right good fine simple first everything
something real
"""
FILLER, ROUTINE, VAGUE = (frozenset(words.split()) for words in (_FILLER, _ROUTINE, _VAGUE))


def is_filler(text: str) -> bool:
    return len(text) < 120 and all(word in FILLER or word.startswith("emoji") for word in keywords(text))
