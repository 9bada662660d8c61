"""Facts about entities, and the rooms that join wings."""
