"""The App's store, in SQLite or PostgreSQL."""
