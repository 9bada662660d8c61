"""The face that agents call on every turn. Its whole import path is standard library only."""
