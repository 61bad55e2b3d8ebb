"""When each model call is sent: as soon as the server can take it, and its prefix is cached."""
