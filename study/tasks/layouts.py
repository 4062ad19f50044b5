"""The layouts of task files: our own rows, SQuAD, HotpotQA, LongBench, RULER and OASST."""

import ast
import json
import re
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from protocol.errors import InputError
from study.scores import Metric
from study.tasks import oasst
from study.tasks.document import Document, Question, merged
from study.tasks.files import Filled, Row, parse_row, read_rows
from study.tasks.messages import Messages, conversation

_LONGBENCH_METRICS: dict[str, Metric] = {
    **dict.fromkeys(("narrativeqa", "qasper", "hotpotqa", "2wikimqa", "musique"), "f1"),
    **dict.fromkeys(("multifieldqa_en", "multifieldqa_zh", "triviaqa"), "f1"),
    **dict.fromkeys(("passage_retrieval_en", "passage_retrieval_zh"), "right_number"),
}
_LIST_IN_A_CELL = re.compile(
    r"""\s*\[(["'].*["'])?\]\s*""", re.DOTALL
)  # As JSON, or as pandas has it.
# Where each of RULER's templates turns from the text to the question.
_RULER_QUESTION = re.compile(r"^(?:Question: |(?=What (?:is|are all) the special magic))", re.M)
_RULER_ANSWER_PREFIX = re.compile(r"(?<=\?)\s*The special magic .*|\s*Answer:.*", re.DOTALL)


def read_documents(path: Path) -> list[Document]:
    rows = read_rows(path)
    if oasst.is_export(rows[0]):
        return list(oasst.threads(rows))
    parse = _layout_of(rows[0])
    return list(merged(document for row in rows for document in parse(row)))


def read_questions(path: Path) -> tuple[Question, ...]:
    return tuple(
        parse_row(_Asked, row).as_question() for row in _checked_for_typos(read_rows(path))
    )


def as_answers(value: Any) -> Any:
    """One answer or several, from a value as a person, a spreadsheet or a data set writes it."""
    if isinstance(value, dict) and "text" in value:  # The Hugging Face export of SQuAD.
        return value["text"]
    if isinstance(value, str) and _LIST_IN_A_CELL.fullmatch(value):
        try:
            value = (
                json.loads(value) if value.strip()[1] == '"' else ast.literal_eval(value.strip())
            )
        except (ValueError, SyntaxError) as error:
            raise ValueError('expected a list, as in ["one", "another"]') from error
    listed = value if isinstance(value, list) else [value]
    spelled = [str(each).lower() if isinstance(each, bool) else each for each in listed]
    return [each for each in spelled if each is not None and str(each).strip()] or None


Answers = Annotated[tuple[Filled, ...] | None, BeforeValidator(as_answers)]


def _layout_of(first: Row) -> Callable[[Row], Iterator[Document]]:
    fields = first.fields
    if isinstance(fields.get("data"), list):
        return _squad
    if isinstance(fields.get("context"), list):
        return _hotpot
    if {"input", "context"} <= fields.keys() and "question" not in fields:
        return _longbench
    if {"input", "outputs"} <= fields.keys():
        return _ruler
    _checked_for_typos([first])
    return _own


def _checked_for_typos(rows: list[Row]) -> list[Row]:
    """Other fields are allowed, so a misspelt `answers` would pass as a task without any."""
    place, fields = rows[0]
    if "answers" not in fields and (near := get_close_matches("answers", fields, 1, cutoff=0.7)):
        raise InputError(f"{place}: there is `{near[0]}` but no `answers`; rename it")
    return rows


class _Asked(BaseModel):
    question: Filled
    answers: Answers = None

    def as_question(self) -> Question:
        return Question(ask=self.question, answers=self.answers)


class _Context(BaseModel):
    context: Filled
    title: str | None = None


def _own(row: Row) -> Iterator[Document]:
    if row.fields.get("messages") not in (None, ""):
        yield _conversation(row)
        return
    own = parse_row(_Context, row)
    # Calibration text has no questions.
    is_asked = not row.fields.keys().isdisjoint(_Asked.model_fields)
    questions = (parse_row(_Asked, row).as_question(),) if is_asked else ()
    yield Document(own.context, questions, own.title or "")


class _Conversation(BaseModel):
    messages: Messages
    title: str | None = None
    answers: Answers = None


def _conversation(row: Row) -> Document:
    if row.fields.get("context"):
        raise InputError(f"{row.place}: expected `context` or `messages`, not both")
    own = parse_row(_Conversation, row)
    asked = [parse_row(_Asked, row).as_question()] if "question" in row.fields else []
    document = conversation(own.messages, asked, own.title or "", own.answers)
    if own.answers and not document.questions[0].answers:
        raise InputError(f"{row.place}: there are `answers`, but no `question` or last user turn")
    return document


class _SquadAnswer(BaseModel):
    text: Filled


class _SquadQuestion(BaseModel):
    question: Filled
    answers: list[_SquadAnswer]


class _SquadParagraph(BaseModel):
    context: Filled
    qas: list[_SquadQuestion]


class _SquadArticle(BaseModel):
    title: str = ""
    paragraphs: list[_SquadParagraph] = Field(min_length=1)


class _Squad(BaseModel):
    data: list[_SquadArticle]


def _squad(row: Row) -> Iterator[Document]:
    articles = parse_row(_Squad, row).data
    asked = (qa for article in articles for each in article.paragraphs for qa in each.qas)
    is_second_version = any(not qa.answers for qa in asked)
    for article in articles:
        questions = tuple(
            Question(ask=qa.question, answers=tuple(dict.fromkeys(a.text for a in qa.answers)))
            for paragraph in article.paragraphs
            for qa in paragraph.qas
        )
        text = "\n\n".join(paragraph.context for paragraph in article.paragraphs)
        yield Document(text, questions, article.title, "f1", is_second_version)


class _Hotpot(_Asked):
    context: list[tuple[str, list[str]]] = Field(min_length=1)


def _hotpot(row: Row) -> Iterator[Document]:
    item = parse_row(_Hotpot, row)
    text = "\n\n".join(f"{title}\n{''.join(sentences)}" for title, sentences in item.context)
    yield Document(text, (item.as_question(),), metric="hotpot_f1", may_be_yes_or_no=True)


class _LongBench(BaseModel):
    input: str
    context: Filled
    answers: Answers
    dataset: str


def _longbench(row: Row) -> Iterator[Document]:
    item = parse_row(_LongBench, row)
    metric = _LONGBENCH_METRICS.get(item.dataset.removesuffix("_e"))
    if metric is None:
        raise InputError(
            f"{row.place}: LongBench's {item.dataset} is not a set of questions that Baton can "
            f"score; it scores {', '.join(_LONGBENCH_METRICS)}"
        )
    question = Question(ask=item.input, answers=item.answers)
    yes_or_no = item.dataset.startswith(("hotpotqa", "2wikimqa", "qasper"))
    yield Document(item.context, (question,), metric=metric, may_be_yes_or_no=yes_or_no)


class _Ruler(BaseModel):
    input: Filled
    outputs: Answers


def _ruler(row: Row) -> Iterator[Document]:
    item = parse_row(_Ruler, row)
    if not (turns := list(_RULER_QUESTION.finditer(item.input))):
        raise InputError(f"{row.place}: `input` does not end with one of RULER's questions")
    text, ask = item.input[: turns[-1].start()].strip(), item.input[turns[-1].end() :]
    question = Question(ask=_RULER_ANSWER_PREFIX.sub("", ask).strip(), answers=item.outputs)
    is_qa = "Answer the question based on the given documents" in text
    yield Document(text, (question,), metric="any_found" if is_qa else "recall")
