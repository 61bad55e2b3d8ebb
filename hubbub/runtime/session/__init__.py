"""One command's time with a run folder, and the signals that end it."""
