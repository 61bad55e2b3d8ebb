"""Running jobs: each in a process of its own, under limits that they share."""
