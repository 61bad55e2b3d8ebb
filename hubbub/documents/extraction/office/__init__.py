"""The files of Microsoft Office and OpenDocument."""
