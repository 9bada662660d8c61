"""Splits, checks and redacts text, with no palace."""
