"""Alerts, metrics and traces."""
