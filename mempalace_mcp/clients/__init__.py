"""Each agent's settings: install, uninstall and check."""
