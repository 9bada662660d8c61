"""Finds the conversations that agents have left on this machine, and files them in the background, newest first."""
