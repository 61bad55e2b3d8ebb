"""A run folder's SQL as named methods, with a module for each table."""
