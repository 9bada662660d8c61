"""Queued work, and the one process per palace that holds the model and ChromaDB."""
