"""What people do with a finished batch: correct it, score it, and ask about it."""
