"""`hubbub serve`: a queue, a monthly ledger and HTTP around ordinary run folders."""
