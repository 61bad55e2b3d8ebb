"""The one place where users' files are read, as people really save them, and CSV is written.

Every fault is a `BadInput` that names the file, the line where there is one, and the fix.
"""

from hubbub.files.data import read_data
from hubbub.files.tables import read_table, split_rows, write_csv
from hubbub.files.text import decode, read_text

__all__ = ["decode", "read_data", "read_table", "read_text", "split_rows", "write_csv"]
