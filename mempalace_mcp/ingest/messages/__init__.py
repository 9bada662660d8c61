"""Turns the turns of a transcript into the record's messages, and messages into drawers."""
