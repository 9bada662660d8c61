"""Composes what an agent is told when it asks: hits and listings, and the log of them."""
