"""State outside the agents: globals, class attributes and closures."""
