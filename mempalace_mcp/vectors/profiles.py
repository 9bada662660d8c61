"""Holds what is particular to each embedding model: how to run it, and how to read its scores."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from mempalace_mcp.config import Embedding

_CLOSE_IN_ANY_MODEL = 0.92


@dataclass(frozen=True)
class Profile:
    # The network's possible file names. The numbers below were fitted to the first, and the others are stand-ins.
    networks: tuple[str, ...]
    tokenizer: str
    # The most tokens that it reads at once.
    window: int
    pooling: str
    query_prefix: str
    passage_prefix: str
    # The weight of each fitted signal of search. `eval/fit.py` fits them.
    weights: Mapping[str, float]
    # A search is `weak` in a palace of any size if no candidate reaches either of these two.
    answered_in_wording: float
    answered_in_meaning: float
    # The judge compares two memories whose cosine is at least this.
    worth_judging: float

    def scaled(self, offset: float, factor: float, word_offset: float, word_factor: float) -> "Profile":
        """Return the profile with search's thresholds moved to another model's range of cosines and of word matches."""
        return replace(
            self,
            answered_in_meaning=min(offset + factor * self.answered_in_meaning, _CLOSE_IN_ANY_MODEL),
            answered_in_wording=word_offset + word_factor * self.answered_in_wording,
        )


MINILM = Profile(
    networks=("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx"),
    tokenizer="tokenizer.json",
    window=256,
    pooling="mean",
    query_prefix="",
    passage_prefix="",
    weights={
        "meaning": 1.1,
        "found": 0.3,
        "wording": 4.7,
        "wording_nearby": 5.3,
        "wording_in_session": 5.1,
        "leaning": 3.0,
        "answers": 2.4,
        "session": 1.9,
        "dated": 4.1,
        "tells_when": 1.5,
        "author": 2.2,
        "length": 0.9,
        "typed": 1.9,
        "stated": 1.4,
        "reason": 0.8,
        "follows": 0.7,
        "later": 1.1,
        "continues": -0.9,
        "conversation": -2.2,
        "document": -1.5,
        "summary": -3.8,
    },
    answered_in_wording=0.44,
    answered_in_meaning=0.45,
    worth_judging=0.45,
)
# The weights for a search in which no model has a say. A word then matches wholly or not at all, which says less.
BY_KEYWORD = {
    "meaning": 0.0,
    "found": 0.3,
    "wording": 2.4,
    "wording_nearby": 2.3,
    "wording_in_session": 2.4,
    "leaning": 1.3,
    "answers": 3.0,
    "session": 2.1,
    "dated": 4.1,
    "tells_when": 1.9,
    "author": 2.6,
    "length": 0.8,
    "typed": 1.4,
    "stated": 1.2,
    "reason": 0.7,
    "follows": 0.6,
    "later": 0.3,
    "continues": -0.9,
    "conversation": -2.0,
    "document": -1.5,
    "summary": -1.8,
}
BY_MODEL = {"Xenova/all-MiniLM-L6-v2": MINILM}
# The commit that is fetched from the hub, so that every machine has the weights that the profile was fitted to.
REVISIONS = {"Xenova/all-MiniLM-L6-v2": "751bff37182d3f1213fa05d7196b954e230abad9"}
# For a model that has no profile of its own.
FALLBACK = MINILM


def of(settings: Embedding) -> Profile:
    """Return the model's profile. A setting that differs from its default overrides it."""
    own = BY_MODEL.get(settings.model, FALLBACK)
    return replace(
        own,
        networks=(settings.file,) if settings.file else own.networks,
        pooling=own.pooling if settings.pooling == Embedding.pooling else settings.pooling,
        query_prefix=settings.query_prefix or own.query_prefix,
        passage_prefix=settings.passage_prefix or own.passage_prefix,
    )
