"""Readers of what users already have, and the capture of their conversations."""
