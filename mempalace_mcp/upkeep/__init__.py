"""Repairs, restores and upgrades the palace."""
