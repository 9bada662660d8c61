"""Commands that fill the palace, move it, and repair it."""
