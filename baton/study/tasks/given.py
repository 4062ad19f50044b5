"""Ready-made hand-offs, from a column of a task's table."""

import json

from baton.errors import InputError
from baton.study.tasks.document import Document
from baton.study.tasks.rows import (
    Filled,
    Layout,
    Row,
    is_blank,
    parse_row,
    plain_name,
    with_numbers,
)


class _HandOff(Layout):
    given: Filled


def given_hand_offs(document: Document, column: str, aware: bool) -> dict[str | None, str]:
    """A hand-off for each question if `aware`, and otherwise the document's one, under None."""
    hand_offs: dict[str | None, str] = {}
    for question, row in document.rows:
        if is_blank(cell := row.fields.get(plain_name(column))):
            continue
        if not isinstance(cell, str):
            cell = json.dumps(with_numbers(cell), ensure_ascii=False)
        text = parse_row(_HandOff, Row(row.place, {"given": cell})).given
        if hand_offs.setdefault(question if aware else None, text) != text:
            problem = "the same question" if aware else "the same document"
            advice = "" if aware else "; with `aware: true`, each question has its own"
            raise InputError(
                f"{row.place}: an earlier row of {problem} has another `{column}`{advice}"
            )
    for question in [each.ask for each in document.questions] if aware else [None]:
        if question not in hand_offs:
            places = (row.place for asked, row in document.rows if not aware or asked == question)
            place = next(places, document.title or "the task")
            raise InputError(f"{place}: there is no hand-off in a column `{column}`")
    return hand_offs
