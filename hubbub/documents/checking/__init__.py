"""Holding a value to its quote. No model is asked."""
