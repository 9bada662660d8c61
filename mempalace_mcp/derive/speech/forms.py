"""Names the forms that a passage can have when it is not plain speech."""

# A person brought it into their message, but did not write it there.
PASTED = "pasted"
# A program or another person sent it in the user's place.
RELAYED = "relayed"
# A plugin or a host application put it round the person's request.
INJECTED = "injected"
# It is a part of something too long to keep.
EXCERPT = "excerpt"
PLAN = "plan"
SUMMARY = "summary"
COMMIT = "commit"
# The person rewound the conversation to before it.
TAKEN_BACK = "taken back"

# The place, in its source key, of a proposal that the next message approved.
APPROVAL = "approves"

# In the text of a question that the agent put through its client, this comes before the person's answer.
BEFORE_ANSWER = "\n→ "
