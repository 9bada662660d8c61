"""Whether the memory helps: useful recalls, re-derivations and the scorecard."""
