"""Agents, the arbiter, their turns, and the hosts that hold them."""
