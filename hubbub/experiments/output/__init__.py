"""A sweep as people read it: its files, its plots and its printed tables."""
