"""What the backends that call a server share: the connection, and the reading of replies."""
