"""Embedding and nearest neighbours."""
