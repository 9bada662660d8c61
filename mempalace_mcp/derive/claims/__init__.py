"""Finds the numbers and choices that a text states."""
