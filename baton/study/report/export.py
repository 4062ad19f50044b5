"""Results as CSV."""

import csv
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from baton.study.record.results import Row

# A spreadsheet would run a cell that starts with one of these, unless it is just a number.
_FORMULA = re.compile(r"(?![+-]?[\d.,]+$)\s*[=+\-@]|[\t\r]")
# Listed by what stays, so that a column that is added later cannot give text away.
_WITHOUT_TEXT = {
    *("document", "method", "exact", "f1", "contains", "score", "agreement", "kl"),
    *("survived", "tokens", "stop", "topic"),
}


def write_csv(rows: Sequence[Row], path: Path, *, with_text: bool = True) -> None:
    """Write the rows so that a spreadsheet opens them, and runs nothing in them."""
    names = [name for name in Row.__annotations__ if with_text or name in _WITHOUT_TEXT]
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(names)
        writer.writerows([_cell(row.get(name)) for name in names] for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, tuple):
        return json.dumps(value, ensure_ascii=False)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
