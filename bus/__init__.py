"""Messages and routing, in plain Python."""
