"""Sorts speech into decisions, preferences, problems and plain conversation."""
