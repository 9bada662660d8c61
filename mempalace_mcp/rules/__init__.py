"""Helps a person to find the rules in what they have said."""
