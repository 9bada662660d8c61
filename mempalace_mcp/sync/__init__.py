"""Taking everything out and bringing it in: export, import, git sync, backups and purging."""
