"""Relates another model's scores to the default model's, from a few questions whose answers are known."""

from collections.abc import Callable

import numpy as np

from mempalace_mcp.vectors import packing
from mempalace_mcp.vectors.embedders import Embedded, Floats
from mempalace_mcp.vectors.profiles import Profile
from mempalace_mcp.vectors.protocol import SAME_SCALE

# Each question is answered by its own passage, and by no other.
_PAIRS = (
    ("where does the daily data dump go", "The nightly export is written to a bucket as compressed CSV."),
    ("modal window focus bug", "The dialog lost focus when it was resized, because it was mounted again."),
    ("why is all the code in one repository", "We chose a monorepo because the teams release together."),
    ("parser crash", "The reader threw an exception on an empty header, and now skips it."),
    ("when must the cert be renewed", "Rotate the signing certificate before it expires in May."),
    ("which typeface does the website use", "Headings on the marketing site are set in the Inter font."),
    ("what made the build slow", "Compiling took ten minutes until we cached the dependencies."),
    ("indentation style", "Always use four spaces, and never tabs."),
)
# The mean scores of a wrong passage and of the right one in the default model's quantized network, checked by a test.
_COSINES, _WORD_MATCHES = (0.049, 0.448), (0.111, 0.407)
# A model that tells the right passage from the wrong ones by less than this shows only where its scores start.
_LEAST_GAP = 0.03


def scales(embed: Callable[[list[str]], list[Embedded]], profile: Profile) -> list[float]:
    """Return the offset and factor that turn a default cosine into this model's, then those for word matches."""
    questions = embed([profile.query_prefix + question for question, _ in _PAIRS])
    passages = embed([profile.passage_prefix + passage for _, passage in _PAIRS])
    cosines = np.stack([one.vector for one in questions]) @ np.stack([one.vector for one in passages]).T
    words = [[n for _, group in packing.word_tokens(one.tokens) for n in group] for one in questions]
    if not all(words):
        return [*_fit(cosines, _COSINES), *SAME_SCALE[2:]]
    bits = [packing.token_bits(one) for one in passages]
    matches = [packing.best_matches(one.token_vectors[at], bits) for one, at in zip(questions, words, strict=True)]
    return [*_fit(cosines, _COSINES), *_fit(np.stack([one.mean(axis=1) for one in matches]), _WORD_MATCHES)]


def _fit(scores: Floats, reference: tuple[float, float]) -> tuple[float, float]:
    wrong, right = float(scores[~np.eye(len(scores), dtype=bool)].mean()), float(scores.diagonal().mean())
    if right - wrong < _LEAST_GAP:
        start = min(max(wrong, 0.0), 0.85)
        return start, 1 - start
    factor = (right - wrong) / (reference[1] - reference[0])
    return wrong - factor * reference[0], factor
