"""Agents, the arbiter, their doors, and the hosts that hold them."""
