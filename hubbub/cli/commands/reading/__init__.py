"""The commands that read a folder, and run none of its code."""
