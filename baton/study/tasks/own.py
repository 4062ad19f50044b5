"""Baton's own layout: a row for each question, with its `context` or its `messages`."""

import re
from dataclasses import replace
from typing import Any

from baton.errors import InputError
from baton.study.tasks.answers import Answers, Facts, as_meant
from baton.study.tasks.choices import choice_columns, with_choices
from baton.study.tasks.columns import Columns, column_error, rows_by_role
from baton.study.tasks.contexts import Contexts
from baton.study.tasks.document import Document, Material, Question, merged
from baton.study.tasks.messages import Conversation, conversation
from baton.study.tasks.rows import Filled, Layout, Row, Table, is_blank, parse_row
from baton.study.tasks.sets import squad

_INDEX_COLUMN = re.compile(r"|index|level_\d+|unnamed:_\d+|__index_level_\d+__")
_BESIDE_MESSAGES = ("system", "tools", "functions")


class Asked(Layout):
    """A row's question and gold answers."""

    question: Filled
    answers: Answers = None
    facts: Facts = ()
    written_by_model: str | None = None
    topic: Any = None
    """Only `true` marks a question, since such a column may as well name its subject."""

    def as_question(self) -> Question:
        """The question as a run records it."""
        return Question(
            ask=self.question,
            answers=self.answers,
            topic=_is_true(self.topic),
            facts=self.facts,
            written_by_model=(self.written_by_model or "").strip() or None,
        )


class _Context(Layout):
    context: Filled
    title: str | None = None


class _Conversation(Conversation):
    title: str | None = None


class _Gold(Layout):
    answers: Answers = None
    facts: Facts = ()


def own_documents(table: Table, columns: Columns) -> Material:
    """The documents and conversations of a table."""
    rows, used = rows_by_role(table, columns)
    contexts = Contexts(table.path, rows)
    documents = []
    for row in rows:
        if row.fields.get("messages") not in (None, ""):
            documents.append(from_row(_conversation(row), row))
        elif "context" in row.fields:
            documents.append(from_row(_document(row, contexts, table), row))
        else:
            problem = "expected `context`, or a list of turns in `messages`"
            raise column_error(row.place, problem, table.headings.values())
    if any(map(squad.is_flat, rows)):
        documents = squad.scored_as_squad(documents)
    return table_material(list(merged(documents)), table, rows, used)


def own_questions(table: Table, columns: Columns, document: Document) -> Material:
    """One document, with the questions of a table."""
    rows, used = rows_by_role(table, columns)
    asked = merged(from_row(with_question(document, row, table), row) for row in rows)
    # The table's own text and title are not read.
    used = {name for name in used if columns.roles([name]) & {"question", "answers", "facts"}}
    return table_material(list(asked), table, rows, used)


def from_row(document: Document, row: Row) -> Document:
    """A document of at most one question, with the row that gave it added."""
    ask = document.questions[0].ask if document.questions else None
    return replace(document, rows=(*document.rows, (ask, row)))


def _document(row: Row, contexts: Contexts, table: Table) -> Document:
    own = parse_row(_Context, Row(row.place, row.fields | {"context": contexts.text(row)}))
    document = Document(own.context, title=own.title or contexts.title(row))
    # Calibration text has no questions.
    is_asked = "question" in row.fields or "answers" in row.fields
    return with_question(document, row, table) if is_asked else document


def with_question(document: Document, row: Row, table: Table) -> Document:
    """The document with the row's question as its only one."""
    if "question" not in row.fields:
        raise column_error(row.place, "expected a `question`", table.headings.values())
    question = parse_row(Asked, _with_gold_as_meant(row, document.text)).as_question()
    if _is_true(row.fields.get("is_impossible")) or squad.has_no_answer(row):
        question = Question(ask=question.ask, answers=())
    if choices := choice_columns(row):
        return replace(document, questions=(with_choices(question, row, choices),), metric="choice")
    return replace(document, questions=(question,), may_be_unanswerable=question.answers == ())


def _conversation(row: Row) -> Document:
    if row.fields.get("context"):
        raise InputError(f"{row.place}: expected `context` or `messages`, not both")
    own = parse_row(_Conversation, row)
    row = _with_gold_as_meant(row, "\n".join(turn.text for turn in own.turns))
    gold = parse_row(_Gold, row)
    asked = [parse_row(Asked, row).as_question()] if row.fields.get("question") else []
    document = conversation(own.turns, asked, own.title or "", gold.answers)
    if (gold.answers or gold.facts) and not document.questions:
        given = "answers" if gold.answers else "facts"
        raise InputError(f"{row.place}: there are `{given}`, but no `question` or last user turn")
    questions = (each.model_copy(update={"facts": gold.facts}) for each in document.questions)
    return replace(document, questions=tuple(questions))


def _with_gold_as_meant(row: Row, text: str) -> Row:
    return Row(row.place, row.fields | {"answers": as_meant(row.fields.get("answers"), text)})


def table_material(
    documents: list[Document], table: Table, rows: list[Row], used: set[str]
) -> Material:
    """A table's documents, with the columns that were not `used` for them."""
    used = used | {"is_impossible", "written_by_model"}
    for row in rows:
        used.update(
            choice_columns(row) if is_blank(row.fields.get("messages")) else _BESIDE_MESSAGES
        )
        if str(row.fields.get("topic")).strip().lower() in ("true", "false"):
            used.add("topic")
    unused = [
        heading
        for name, heading in table.headings.items()
        if name in table.filled and name not in used and not _INDEX_COLUMN.fullmatch(name)
    ]
    return Material(documents, tuple(table.headings.values()), tuple(unused))


def _is_true(cell: Any) -> bool:
    return str(cell).strip().lower() == "true"
