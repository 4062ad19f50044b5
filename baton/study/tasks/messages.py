"""Conversations as lists of chat messages, and the callbacks that are asked about them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Annotated, Any

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field

from baton.study.tasks.cells import structure
from baton.study.tasks.document import Document, Question
from baton.study.tasks.rows import Layout
from baton.study.tasks.tool_calls import offer_text
from baton.study.tasks.utterance import Utterance, blocks
from baton.text.source import Speaker, Turn, turns_of

CALLBACK = "Summarise our conversation."


def _without_empty_turns(messages: tuple[Utterance, ...]) -> tuple[Utterance, ...]:
    """Many logs have an empty system turn where there was no system prompt."""
    if not (said := tuple(message for message in messages if message.content)):
        raise ValueError("expected at least one turn")
    return said


def _system_text(content: Any) -> str:
    return "\n".join(block["text"] for block in blocks(content)).strip()


Messages = Annotated[tuple[Utterance, ...], AfterValidator(_without_empty_turns)]


class Conversation(Layout):
    """A conversation's messages, and what a request to a chat API gives beside them."""

    messages: Annotated[Messages, BeforeValidator(structure)]
    system: Annotated[str, BeforeValidator(_system_text)] = ""
    tools: Annotated[str, BeforeValidator(offer_text)] = Field(
        "", validation_alias=AliasChoices("tools", "functions")
    )

    @property
    def turns(self) -> list[Turn]:
        """All that was offered and said."""
        opening = [Turn("tools", self.tools), Turn("system", self.system)]
        return [turn for turn in opening if turn.text] + as_turns(self.messages)


def as_turns(messages: Iterable[Utterance]) -> list[Turn]:
    """A turn for each part. Turns have no ids, so results are put in the order of their calls."""
    parts = [
        (Turn(part.speaker or _speaker(message), part.text), str(part.call))
        for message in messages
        for part in message.content
    ]
    turns: list[Turn] = []
    places: dict[str, int] = {}
    for speaker, run in groupby(parts, lambda part: part[0].speaker):
        if speaker == "result":
            turns += [turn for turn, _ in sorted(run, key=lambda part: places.get(part[1], 0))]
            continue
        for turn, call in run:
            places[call] = len(turns)
            turns.append(turn)
    return turns


def _speaker(message: Utterance) -> Speaker:
    return "result" if message.role == "tool" else message.role


def conversation(
    turns: Sequence[Turn],
    questions: Sequence[Question],
    title: str = "",
    answers: tuple[str, ...] | None = None,
) -> Document:
    """The turns as a document. Without questions, a last turn of the user's is the callback."""
    if not questions and len(turns) > 1 and turns[-1].speaker == "user":
        *turns, callback = turns
        questions = [Question(ask=callback.text, answers=answers)]
    return Document.of_conversation(turns, questions, title)


def with_callback(document: Document) -> Document:
    """A conversation without questions gets its user's last turn, or else a call for a summary."""
    if document.questions or not document.turns:
        return document
    asked = conversation(turns_of(document.text, document.turns), ())
    questions = asked.questions or (Question(ask=CALLBACK),)
    return replace(document, text=asked.text, turns=asked.turns, questions=questions)
