"""Takes the repository's own commit messages into search, and says what became of a hit's work."""
