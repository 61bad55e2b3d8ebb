"""A reader for each format but those of office programs, which are in `office`."""
