"""A scenario's `task:` or `calibration:`, in each of its forms."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, model_validator

from baton.errors import InputError
from baton.record import Record
from baton.study.tasks.answers import Answers, Facts
from baton.study.tasks.asked import QuestionsByFile, names_of
from baton.study.tasks.callbacks.generate import MOST_FACTS, generate_callbacks
from baton.study.tasks.columns import Columns
from baton.study.tasks.document import Document, Material, Question
from baton.study.tasks.folder.listing import is_many
from baton.study.tasks.folder.sampling import USUAL_SAMPLE, Folder
from baton.study.tasks.formats.documents import MAX_DOCUMENT_BYTES, read_document
from baton.study.tasks.formats.read import TABLE_SUFFIXES, read_table
from baton.study.tasks.layouts import read_task_file
from baton.study.tasks.messages import Messages, as_turns, conversation, with_callback
from baton.study.tasks.needles import Haystack, Kind, generate_needles
from baton.study.tasks.own import own_questions
from baton.study.tasks.rows import Filled

TokenCounter = Callable[[str], int]


def _whole(value: Any) -> Any:
    """Lets a count be written as 1e6."""
    is_exponent = isinstance(value, str) and value.lower().replace("e", "", 1).isdecimal()
    return float(value) if is_exponent and "e" in value.lower().strip("e") else value


Count = Annotated[int, BeforeValidator(_whole), Field(ge=1, le=10**6)]

_QUESTION_KEYS = {"questions", "questions_file", "draft"}
_KEYS_BY_SOURCE = {
    "text": _QUESTION_KEYS,
    "document": _QUESTION_KEYS,
    "messages": _QUESTION_KEYS,
    "file": {"documents", "skip", "seed", *_QUESTION_KEYS},
    "generate": {"documents", "tokens", "seed"},
}
_KEYS_BY_GENERATOR = {
    "needles": {"haystack", "key", "value", "keys", "values_per_key"},
    "callbacks": {"facts"},
}
_GENERATORS: dict[str, Callable[..., Document]] = {
    "needles": generate_needles,
    "callbacks": generate_callbacks,
}
_USUAL_TOKENS = {"needles": 2000, "callbacks": 1024}
_MOST_DRAFTS = 1000
_STAND_IN = Question(ask="What is a question of about the usual length here?", answers=())
"""Holds the place of a question that is still to be drafted, in checks and in a dry run."""


class InlineQuestion(Record):
    """A question that is written in the scenario itself."""

    ask: Filled
    """The question. The key may also be written `question`."""
    answers: Answers = None
    """The gold answers, any of which is right. The key may also be written `answer`."""
    facts: Facts = ()
    """The phrases that a long reply should hold."""
    topic: bool = False
    """Whether it asks what a conversation was about, and so is scored apart."""

    @model_validator(mode="before")
    @classmethod
    def _as_people_write_it(cls, value: Any) -> Any:
        if isinstance(value, dict):
            usual = {"question": "ask", "answer": "answers"}
            renamed = {usual.get(name, name): field for name, field in value.items()}
            return renamed if len(renamed) == len(value) else value
        return {"ask": value}


class Task(Record):
    """Where the documents and their questions come from."""

    text: Filled | None = None
    """One document, written in the scenario itself."""
    document: Path | None = None
    """A file that is read as one document."""
    messages: Messages | None = None
    """One conversation, as a list of chat messages."""
    questions: tuple[InlineQuestion, ...] = ()
    """A list of questions, the name of a table of them, or `{draft: 8}`."""
    questions_file: Path | None = None
    """What `questions:` sets when it is a table's name."""
    draft: Annotated[int, Field(ge=1, le=_MOST_DRAFTS)] | None = None
    """What `questions: {draft: 8}` sets: how many the sender's model writes for each document."""

    file: Path | None = None
    """A table, a document, a trace, a folder or a glob."""
    columns: Columns = Columns()
    """A table's headings, where they are unusual."""
    skip: NonNegativeInt = 0
    """How many of the first documents to leave out."""
    documents: Count | None = None
    """How many documents to take: by default all of a file's, 100 of a folder's, or one
    generated."""
    questions_per_document: Count | None = None
    """How many of each document's questions to ask, evenly spaced through its list."""

    generate: Literal["needles", "callbacks"] | None = None
    """Makes up the documents: facts hidden in filler, or dialogues."""
    tokens: Count | None = None
    """The length of a generated document: by default 2,000 for needles and 1,024 for callbacks."""
    seed: NonNegativeInt = 0
    """Chooses a folder's sample, or the generated documents."""
    haystack: Haystack = "noise"
    """For needles, the filler: a repeated line, or other needles."""
    key: Kind = "word"
    """For needles, what each is asked for by."""
    value: Kind = "number"
    """For needles, what each holds."""
    keys: Annotated[int, Field(ge=1, le=1000)] = 4
    """For needles, how many keys a document has. Each gets a question."""
    values_per_key: Annotated[int, Field(ge=1, le=100)] = 1
    """For needles, how many values each key has."""
    facts: Annotated[int, Field(ge=1, le=MOST_FACTS)] = 6
    """For callbacks, how many facts a dialogue has. Each gets a question."""

    @model_validator(mode="before")
    @classmethod
    def _files_by_name(cls, value: Any) -> Any:
        if isinstance(value, Path):
            is_data = value.suffix.lower() in TABLE_SUFFIXES or is_many(value)
            return {"file" if is_data else "document": value}
        if isinstance(value, dict) and isinstance(value.get("questions"), Path):
            return {**value, "questions": (), "questions_file": value["questions"]}
        if isinstance(value, dict) and isinstance(asked := value.get("questions"), dict):
            if asked.keys() != {"draft"} or asked["draft"] is None:
                raise ValueError("`questions` is a list, a file's name, or as in {draft: 8}")
            return {**value, "questions": (), **asked}
        return value

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        given = {name for name in self.model_fields_set if getattr(self, name) not in (None, ())}
        sources = sorted(given & _KEYS_BY_SOURCE.keys())
        if len(sources) != 1:
            found = f", not {' and '.join(sources)}" if sources else ""
            raise ValueError(f"expected one of {', '.join(_KEYS_BY_SOURCE)}{found}")
        allowed = _KEYS_BY_SOURCE[sources[0]] | _KEYS_BY_GENERATOR.get(self.generate or "", set())
        is_folder = bool(self.file and is_many(self.file))
        if self.questions_file or (self.file and not is_folder):
            allowed |= {"columns"}
        if self.file and not is_folder and "seed" in given:
            raise ValueError(
                "`seed` goes with a folder or a glob; a file's documents keep its order"
            )
        extra = self.columns.given.keys() - {"question", "answers", "facts"}
        if self.questions_file and not self.file and extra:
            raise ValueError(f"`columns.{min(extra)}` does not go with a file of `questions`")
        clash = given & {"questions", "questions_file", "questions_per_document"}
        if self.draft and clash:
            raise ValueError(f"`{min(clash).removesuffix('_file')}` does not go with `draft`")
        if idle := given - {*sources, *allowed, "questions_per_document"}:
            source = "a folder" if is_folder else f"`{self.generate or sources[0]}`"
            raise ValueError(f"`{min(idle).removesuffix('_file')}` does not go with {source}")
        return self

    def load(self, count_tokens: TokenCounter) -> list[Document]:
        """The documents that the task asks for."""
        return self.material(count_tokens).documents

    def material(self, count_tokens: TokenCounter, first: Sequence[str] = ()) -> Material:
        """The documents that the task asks for, with what else their file or folder had.

        A folder's sample starts with the documents titled in `first`, whatever it has gained since.
        """
        material = self._read(count_tokens, first)
        if self.draft:
            material = replace(material, documents=_to_be_drafted(material.documents, self.draft))
        if self.skip >= (count := len(material.documents)) > 0:
            raise InputError(f"`skip` is {self.skip:,}, but {self.file} has {count:,}")
        chosen = material.documents[self.skip :][: self.documents]
        documents = [
            replace(document, questions=_spread(document.questions, self.questions_per_document))
            for document in map(with_callback, chosen)
        ]
        for number, document in enumerate(documents, start=1):
            if (size := len(document.text.encode())) > MAX_DOCUMENT_BYTES:
                raise InputError(
                    f"document {number} has {size:,} bytes, over the limit, {MAX_DOCUMENT_BYTES:,}"
                )
        return replace(material, documents=documents, has_questions=_have_questions(chosen))

    def _read(self, count_tokens: TokenCounter, first: Sequence[str]) -> Material:
        questions = tuple(Question(**each.model_dump()) for each in self.questions)
        if self.file:
            many = is_many(self.file)
            material = self._of_folder(self.file, first) if many else self._of_file(self.file)
            asked = [replace(d, questions=questions or d.questions) for d in material.documents]
            return replace(material, documents=asked)
        if self.generate:
            make = _GENERATORS[self.generate]
            shape = self.model_dump(include=_KEYS_BY_GENERATOR[self.generate])
            shape["tokens"] = self.tokens or _USUAL_TOKENS[self.generate]
            seeds = (f"{self.seed} {at}" for at in range(self.documents or 1))
            return Material([make(seed=seed, count_tokens=count_tokens, **shape) for seed in seeds])
        if self.questions_file:
            table = read_table(self.questions_file, self.columns)
            return own_questions(table, self.columns, self._only_document(()))
        if self.messages:
            return Material([conversation(as_turns(self.messages), questions)])
        return Material([self._only_document(questions)])

    def _of_folder(self, path: Path, first: Sequence[str]) -> Material:
        folder = Folder(path, self.seed)
        if not self.questions_file:
            return folder.sample(self.skip + (self.documents or USUAL_SAMPLE), first)
        count = self.documents and self.skip + self.documents
        return QuestionsByFile(self.questions_file, self.columns).of_folder(folder, count, first)

    def _of_file(self, path: Path) -> Material:
        if not self.questions_file:
            return read_task_file(path, self.columns)
        # `columns` is then about the task's file, so the questions have the usual headings.
        documents = read_task_file(path, self.columns).documents
        return QuestionsByFile(self.questions_file, Columns()).of_file(documents)

    def _only_document(self, questions: tuple[Question, ...]) -> Document:
        if self.messages:
            return Document.of_conversation(as_turns(self.messages), questions)
        if self.document:
            return Document(read_document(self.document), questions, self.document.stem)
        return Document(str(self.text), questions)


def _have_questions(documents: Sequence[Document]) -> bool:
    """That a few conversations of a log end with the user's turn does not make it a task."""
    asked = [question for document in documents for question in document.questions]
    if any(document.turns and not document.questions for document in documents):
        return any(question.has_gold for question in asked)
    return bool(asked)


def _to_be_drafted(documents: Sequence[Document], count: int) -> list[Document]:
    """The texts and their rows, under the names that a file of questions has for them."""
    return [
        Document(each.text, (_STAND_IN,) * count, name, turns=each.turns, rows=each.rows)
        for each, name in zip(documents, names_of(documents), strict=True)
    ]


def _spread(questions: tuple[Question, ...], count: int | None) -> tuple[Question, ...]:
    """The middle one of each of so many equal stretches, since files follow the text's order."""
    if count is None or count >= len(questions):
        return questions
    return tuple(questions[(2 * at + 1) * len(questions) // (2 * count)] for at in range(count))
