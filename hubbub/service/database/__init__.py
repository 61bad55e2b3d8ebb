"""Jobs, their spending and their result rows, in SQLite or PostgreSQL."""
