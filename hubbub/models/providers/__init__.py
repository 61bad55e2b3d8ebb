"""Every provider but Claude."""
