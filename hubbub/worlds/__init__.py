"""Helpers for building worlds: neighbours as topics, and agents from a CSV file."""

from hubbub.worlds.persona_files import personas
from hubbub.worlds.topics import grid, neighbour_topics, own_topic

__all__ = ["grid", "neighbour_topics", "own_topic", "personas"]
