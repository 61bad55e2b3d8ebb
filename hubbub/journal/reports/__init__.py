"""Reading a run folder for people."""
