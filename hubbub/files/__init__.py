"""The one place where users' files are read, as people really save them, and CSV is written.

Every fault is a `BadInput` that names the file, the line where there is one, and the fix.
"""

from hubbub.files.data import read_data
from hubbub.files.numbers import DecimalMark, decimal_mark, read_number
from hubbub.files.tables import read_table, records, split_rows, stream_table
from hubbub.files.text import decoded, read_text, stream_lines, unfenced
from hubbub.files.writing import write_csv

__all__ = [
    "DecimalMark",
    "decimal_mark",
    "decoded",
    "read_data",
    "read_number",
    "read_table",
    "read_text",
    "records",
    "split_rows",
    "stream_lines",
    "stream_table",
    "unfenced",
    "write_csv",
]
