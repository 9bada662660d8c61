"""Finds rules: hands the user's own agent what they typed and what keeps failing."""
