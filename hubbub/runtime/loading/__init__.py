"""Users' code, scenarios, parameters and data files, and shipping them to other nodes."""
