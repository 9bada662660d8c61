"""Numbers the rules whose results are stored.

Raise a number whenever a change makes its rules give another result, and the stored past is worked out again.
Titles, gists, handoffs and pitfalls need none, since they are worked out when they are asked for.
"""

# cutting.py: how a message is cut into passages, with their rooms and forms, and without filler and echoes.
PASSAGES = 1
# These are worked out for a whole table, row by row.
TABLES = {
    # claims/: the quantities that a memory states.
    "claims": 1,
    # calls.py: whether a command failed, which checks it ran, and its error's signature.
    "calls": 2,
}
