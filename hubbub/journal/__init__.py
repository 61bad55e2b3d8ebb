"""The run folder. Nothing here runs a user's code or loads a pickle."""
