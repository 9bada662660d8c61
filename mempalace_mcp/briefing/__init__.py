"""Composes what an agent is told unasked."""
