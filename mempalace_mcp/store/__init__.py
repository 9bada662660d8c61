"""SQLite, the truth: its schema, transactions and shared queries."""
