"""From a file's bytes to its text, within limits of time and memory."""
