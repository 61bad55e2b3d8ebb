"""Invoices with a net and a gross amount, and a model that has to be told which is the total."""

import re
from pathlib import Path

from support.document_model import cite

SCHEMA = {"total": "float"}
RULE = "The total is the gross amount."


def invoice(number):
    return f"Invoice {number}\nNet {100 + number}\nGross {500 + number}\n"


def write_invoices(count):
    """Into `in/`, with their right totals in `labels.csv`."""
    Path("in").mkdir()
    for number in range(count):
        Path(f"in/{number}.txt").write_text(invoice(number))
    rows = "".join(f"{number}.txt,{500 + number}\n" for number in range(count))
    Path("labels.csv").write_text(f"file,total\n{rows}")


def amount(request, which):
    line = re.search(rf"{which} (\d+)", request.prompt)
    return {"total": cite(float(line[1]), line[0])}


def teachable(request):
    """It writes the rule only from feedback with a miss, and follows it only when it is given."""
    if request.schema is None:
        has_miss = re.search(r"`total` should be 5\d\d(\.0)?, and was 1\d\d", request.prompt)
        return f"```\n{RULE if has_miss else 'Be careful.'}\n```"
    return amount(request, "Gross" if RULE in request.system else "Net")
