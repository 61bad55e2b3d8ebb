"""`improve`: a search for better instructions, judged on cases that the search never saw."""
