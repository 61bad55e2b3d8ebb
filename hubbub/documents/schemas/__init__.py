"""What to take from each document, and the answer that a model fills in."""
