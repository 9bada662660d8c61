"""What happens to a memory: filing, trust, conflicts, retention and recall."""
