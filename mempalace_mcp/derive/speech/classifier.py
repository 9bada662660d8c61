"""Judges whether a message that has no telling phrase is worth remembering all the same.

It is a logistic regression over how the message sits in its conversation, which carries over from one person's
transcripts to another's far better than wording does. `python -m eval.extraction DATA` prints the weights.
"""

import math
from typing import NamedTuple


class Features(NamedTuple):
    by_human: float
    is_final_answer: float
    answers_question: float
    # ln(1 + the distinct keywords in its statements): questions, narration, code and quotations do not count.
    substance: float
    has_strong_cue: float = 0.0
    cue_weight: float = 0.0
    reports_status: float = 0.0


WEIGHTS = Features(1.86, 1.27, 0.95, 1.35, 1.49, 1.1, -0.63)
BIAS = -5.86
THRESHOLD = 0.45


def is_surely_memorable(features: Features) -> bool:
    """Say whether it is memorable even with the worst wording: no cues, and a report of status."""
    return is_memorable(features._replace(has_strong_cue=0.0, cue_weight=0.0, reports_status=1.0))


def is_memorable(features: Features) -> bool:
    logit = BIAS + sum(weight * value for weight, value in zip(WEIGHTS, features, strict=True))
    return logit > math.log(THRESHOLD / (1 - THRESHOLD))
