"""Baton's own layout: a row for each question, with its `context` or its `messages`."""

import ast
import json
import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator

from protocol.errors import InputError
from study.tasks.document import Document, Question
from study.tasks.files import Filled, Row, json_cell, parse_row
from study.tasks.messages import Messages, Utterance, conversation

# As JSON, as pandas has it, or with the quotes that a spreadsheet has curled.
_LIST_IN_A_CELL = re.compile(r"""\s*\[(["'“‘].*["'”’])?\]\s*""", re.DOTALL)
_CURLED = re.compile(r"(?<=[\[,])\s*[“‘]|[”’](?=\s*[,\]])")
_NUMBERED_ANSWER = re.compile(r"answers?[ _]?\d+")


def _as_answers(value: Any) -> Any:
    """One answer or several, from a value as a person, a spreadsheet or a data set writes it."""
    if isinstance(value, dict) and "text" in value:  # The Hugging Face export of SQuAD.
        return value["text"]
    if isinstance(value, str) and _LIST_IN_A_CELL.fullmatch(value):
        cell = value.strip()
        cell = _CURLED.sub('"', cell) if cell[1] in "“‘" else cell
        try:
            value = json.loads(cell) if cell[1] == '"' else ast.literal_eval(cell)
        except (ValueError, SyntaxError) as error:
            raise ValueError('expected a list, as in ["one", "another"]') from error
    listed = value if isinstance(value, list) else [value]
    spelled = [str(each).lower() if isinstance(each, bool) else each for each in listed]
    return [each for each in spelled if each is not None and str(each).strip()] or None


Answers = Annotated[tuple[Filled, ...] | None, BeforeValidator(_as_answers)]


class Asked(BaseModel):
    question: Filled
    answers: Answers = None
    topic: Any = None
    """Only `true` marks a question, since such a column may as well name its subject."""

    def as_question(self) -> Question:
        is_marked = str(self.topic).strip().lower() == "true"
        return Question(ask=self.question, answers=self.answers, topic=is_marked)


def own_questions(rows: list[Row]) -> tuple[Question, ...]:
    return tuple(parse_row(Asked, row).as_question() for row in _checked_for_typos(rows))


def own_documents(rows: list[Row]) -> Iterator[Document]:
    for row in _checked_for_typos(rows):
        if row.fields.get("messages") not in (None, ""):
            yield _conversation(row)
        elif "context" in row.fields:
            yield _document(row)
        else:
            raise InputError(
                f"{row.place}: expected `context`, or a list of turns in `messages`; it has "
                f"{', '.join(row.fields) or 'nothing'}"
            )


def _checked_for_typos(rows: list[Row]) -> Iterator[Row]:
    """Other fields are allowed, so a misspelt `answers` would pass as a task without any."""
    met: set[str] = set()
    for row in rows:
        if new := sorted(row.fields.keys() - met):
            if numbered := next(filter(_NUMBERED_ANSWER.fullmatch, new), None):
                raise InputError(
                    f'{row.place}: `{numbered}` is not read; list all in `answers`: ["one", "two"]'
                )
            _refuse_near_miss(row, "answers", new)
            met.update(new)
        yield row


def _refuse_near_miss(row: Row, name: str, among: Collection[str], also: str = "") -> None:
    if name in row.fields:
        return
    if near := [also] if also and also in among else get_close_matches(name, among, 1, cutoff=0.7):
        raise InputError(f"{row.place}: there is `{near[0]}` but no `{name}`; rename it")


class _Context(BaseModel):
    context: Filled
    title: str | None = None


def _document(row: Row) -> Document:
    own = parse_row(_Context, row)
    # Calibration text has no questions.
    is_asked = "question" in row.fields or "answers" in row.fields
    questions = (parse_row(Asked, row).as_question(),) if is_asked else ()
    return Document(own.context, questions, own.title or "")


class _Conversation(BaseModel):
    messages: Annotated[Messages, BeforeValidator(json_cell)]
    system: str | None = None
    title: str | None = None
    answers: Answers = None


def _conversation(row: Row) -> Document:
    if row.fields.get("context"):
        raise InputError(f"{row.place}: expected `context` or `messages`, not both")
    # Otherwise the last turn would be taken for the question.
    _refuse_near_miss(row, "question", row.fields.keys() - {"question_id"}, also="query")
    own = parse_row(_Conversation, row)
    system = (own.system or "").strip()
    opening = [Utterance(role="system", content=system)] if system else []
    asked = [parse_row(Asked, row).as_question()] if row.fields.get("question") else []
    document = conversation([*opening, *own.messages], asked, own.title or "", own.answers)
    if own.answers and not document.questions[0].answers:
        raise InputError(f"{row.place}: there are `answers`, but no `question` or last user turn")
    return document
