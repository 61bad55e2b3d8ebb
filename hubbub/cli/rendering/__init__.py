"""How commands show things to people."""
