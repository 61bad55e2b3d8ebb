"""Checks to make before paying: estimate and verify."""
