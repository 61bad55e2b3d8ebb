"""Python's hash seed, on which the order of a set of strings depends."""
