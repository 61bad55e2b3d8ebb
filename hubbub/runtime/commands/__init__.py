"""Run, resume, replay and fork, for one world or for many."""
