"""Which of a table's columns holds the text, the question and the gold answers."""

import re
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from typing import Self

from pydantic import model_validator

from baton.errors import InputError
from baton.record import Record
from baton.study.tasks.rows import Filled, Row, Table, listed, plain_name

# A later group counts only where no earlier one is there. Two of one group are a doubt.
_USUAL_NAMES = {
    "context": (
        "context document passage",
        "contexts retrieved_contexts reference_contexts retrieval_context documents passages",
        "text article story",
        "file filename file_name path",
    ),
    "messages": ("messages", "conversations conversation"),
    "question": ("question questions ask", "user_input query", "input"),
    "answers": (
        "answers answer answers.text ground_truth ground_truths groundtruth ground_truth_answer "
        "reference reference_answer expected expected_answer expected_output gold gold_answer "
        "gold_answers golden_answer golden_answers correct_answer",
        "answer_text references target",
    ),
    "facts": ("facts expected_facts key_facts required_facts",),
    "title": ("title",),
}
_ROLE_BY_NAME = {
    name: role for role, groups in _USUAL_NAMES.items() for name in " ".join(groups).split()
}
_SOURCES = {"context", "messages"}
_NUMBERED_ANSWER = re.compile(r"answers?_?\d+")
_EXAMPLE = "`columns: {context: body, question: ask, answers: expected}`"


class Columns(Record):
    """A task's `columns:`, the heading that each thing is under. The rest go by usual names."""

    context: Filled | None = None
    """The heading of the documents."""
    messages: Filled | None = None
    """The heading of the conversations, in place of `context`."""
    question: Filled | None = None
    """The heading of the questions."""
    answers: Filled | None = None
    """The heading of the gold answers."""
    facts: Filled | None = None
    """The heading of the facts that a long reply should hold."""
    title: Filled | None = None
    """The heading of the documents' titles."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.context and self.messages:
            raise ValueError("expected `context` or `messages`, not both")
        return self

    @property
    def given(self) -> dict[str, str]:
        """The plain name of each column that was named, by what it holds."""
        return {role: plain_name(heading) for role, heading in self if heading}

    def roles(self, headings: Iterable[str]) -> set[str]:
        """What the columns under these headings would hold."""
        known = _ROLE_BY_NAME | {name: role for role, name in self.given.items()}
        return {known[name] for name in map(plain_name, headings) if name in known}


def column_error(place: object, problem: str, headings: Iterable[str]) -> InputError:
    """An error that `columns:` would settle, with the headings to choose from."""
    return InputError(
        f"{place}: {problem}. The headings are {listed(headings) or 'missing'}; say which is "
        f"which under `task`, as in {_EXAMPLE}"
    )


def rows_by_role(table: Table, columns: Columns) -> tuple[list[Row], set[str]]:
    """The rows with their fields under Baton's own names, and the columns that these came from."""
    for name in columns.given.values():
        if name not in table.headings:
            raise column_error(table.path, f"there is no column `{name}`", table.headings.values())
    # Rows of JSON need not all have the same keys.
    chosen: dict[tuple[str, ...], dict[str, str]] = {}
    met, rows = set(columns.given.values()), []
    for row in table.rows:
        if (names := tuple(row.fields)) not in chosen:
            chosen[names] = roles = _choose(row, table, columns.given)
            met.update(roles.values())
            new = [name for name in names if name not in met]
            if problem := _misnamed(new, roles, columns.given):
                raise column_error(row.place, problem, table.headings.values())
            met.update(new)
        others = {name: row.fields[name] for name in names if name not in _USUAL_NAMES}
        by_role = {role: row.fields.get(name) for role, name in chosen[names].items()}
        rows.append(Row(row.place, others | by_role))
    return rows, {name for each in chosen.values() for name in each.values()}


def _choose(row: Row, table: Table, given: dict[str, str]) -> dict[str, str]:
    chosen, settled = dict(given), set(given)
    if settled & _SOURCES:
        settled |= _SOURCES
    free = [name for name in row.fields if name not in given.values()]
    for role, groups in _USUAL_NAMES.items():
        if role in settled:
            continue
        # A `path` beside messages, or a `conversation` beside a text, is not a second source.
        is_second = role in _SOURCES and _has_other_source(role, row, chosen)
        found = _candidates(groups[:1] if is_second else groups, free, table.filled)
        if len(found) > 1:
            both = " and ".join(listed([table.headings[name]]) for name in found)
            problem = f"{both} could each be the {'gold answers' if role == 'answers' else role}"
            raise column_error(row.place, problem, table.headings.values())
        if found:
            chosen[role] = found[0]
    return chosen


def _has_other_source(role: str, row: Row, chosen: Collection[str]) -> bool:
    return "messages" in row.fields if role == "context" else "context" in chosen


def _candidates(groups: Iterable[str], names: list[str], filled: Collection[str]) -> list[str]:
    """The columns of the first group that has any with values, or else one that is empty."""
    present = [[name for name in names if name in group.split()] for group in groups]
    for group in present:
        if with_values := [name for name in group if name in filled]:
            return with_values
    return [name for group in present for name in group][:1]


def _misnamed(others: list[str], chosen: Collection[str], given: Collection[str]) -> str | None:
    """Other columns are allowed, so a misspelt one would pass as a task that lacks it."""
    numbered = next(filter(_NUMBERED_ANSWER.fullmatch, others), None)
    if numbered and "answers" not in given:
        return f'{listed([numbered])} is not read; list all in `answers`: ["one", "two"]'
    for role in ("answers", "question"):
        near = get_close_matches(role, [name for name in others if name != "question_id"], 1, 0.7)
        if near and role not in chosen:
            return f"there is {listed(near)} but no `{role}`"
    return None
