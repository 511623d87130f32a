"""The subscriber side: stores messages in SQLite or PostgreSQL, and displays sensor status."""
