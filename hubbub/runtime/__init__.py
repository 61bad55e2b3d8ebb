"""The tick loop, recovery, episodes, limits and engines."""
