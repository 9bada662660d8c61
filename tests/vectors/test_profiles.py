from dataclasses import replace

import pytest

from mempalace_mcp.config import Embedding
from mempalace_mcp.search import signals
from mempalace_mcp.vectors import profiles

pytestmark = pytest.mark.pure


def test_a_model_without_a_profile_is_run_and_scored_like_the_default():
    assert profiles.of(Embedding(model="someone/else")) == profiles.of(Embedding()) == profiles.MINILM


def test_settings_override_a_models_own_profile(monkeypatch):
    own = replace(profiles.MINILM, pooling="cls", query_prefix="query: ", worth_judging=0.9)
    monkeypatch.setitem(profiles.BY_MODEL, "someone/else", own)
    chosen = profiles.of(Embedding(model="someone/else", file="a.onnx", query_prefix="q: "))
    assert chosen == replace(own, networks=("a.onnx",), query_prefix="q: ")


def test_every_profile_weighs_every_fitted_signal():
    assert {tuple(profile.weights) for profile in profiles.BY_MODEL.values()} == {signals.FITTED}
