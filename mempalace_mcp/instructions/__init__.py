"""Checks the instruction files of a project, and keeps its rules in them."""
