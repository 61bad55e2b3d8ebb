import re
from pathlib import Path

import hubbub

SQL = re.compile(r"""["' ](SELECT .* FROM|INSERT .*INTO|UPDATE \w+ SET|DELETE FROM|PRAGMA) """)
# These speak to databases that are not a run folder's.
ELSEWHERE = ("journal", "scenarios", "service")


def test_only_the_journal_speaks_sql_to_a_run_folder():
    root = Path(hubbub.__file__).parent
    parts = [part for part in root.iterdir() if part.name not in ELSEWHERE]
    files = [file for part in parts for file in (part, *part.rglob("*")) if file.suffix == ".py"]
    assert SQL.search((root / "journal" / "sql" / "ledger.py").read_text())
    assert [str(file) for file in files if SQL.search(file.read_text())] == []
