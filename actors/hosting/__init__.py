"""The agents' host and the arbiter's: their state, stepping and copying."""
