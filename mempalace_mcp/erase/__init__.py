"""Purges and redacts again: what is chosen, what repeats it, and the files and backups that hold it."""
