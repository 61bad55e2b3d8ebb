"""What the viewer says about one episode."""
