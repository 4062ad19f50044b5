"""Telling a task file's layout, and the public ones: SQuAD, HotpotQA, LongBench and RULER."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from pydantic import BaseModel, Field

from protocol.errors import InputError
from study.scores import Metric
from study.tasks import oasst
from study.tasks.document import Document, Question, merged
from study.tasks.files import Filled, Row, parse_row, read_rows
from study.tasks.own import Answers, Asked, own_documents

_LONGBENCH_METRICS: dict[str, Metric] = {
    **dict.fromkeys(("narrativeqa", "qasper", "hotpotqa", "2wikimqa", "musique"), "f1"),
    **dict.fromkeys(("multifieldqa_en", "multifieldqa_zh", "triviaqa"), "f1"),
    **dict.fromkeys(("passage_retrieval_en", "passage_retrieval_zh"), "right_number"),
}
# Where each of RULER's templates turns from the text to the question.
_RULER_QUESTION = re.compile(r"^(?:Question: |(?=What (?:is|are all) the special magic))", re.M)
_RULER_ANSWER_PREFIX = re.compile(r"(?<=\?)\s*The special magic .*|\s*Answer:.*", re.DOTALL)


def read_documents(path: Path) -> list[Document]:
    rows = read_rows(path)
    if oasst.is_export(rows[0]):
        return list(oasst.threads(rows))
    if parse := _public_layout(rows[0]):
        return list(merged(document for row in rows for document in parse(row)))
    return list(merged(own_documents(rows)))


def _public_layout(first: Row) -> Callable[[Row], Iterator[Document]] | None:
    fields = first.fields
    if isinstance(fields.get("data"), list):
        return _squad
    if isinstance(fields.get("context"), list):
        return _hotpot
    if {"input", "context"} <= fields.keys() and "question" not in fields:
        return _longbench
    if {"input", "outputs"} <= fields.keys():
        return _ruler
    return None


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


class _Hotpot(Asked):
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
