"""Models that need no server: a person, seeded noise and a script."""
