"""Conversations as lists of OpenAI-style messages."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from baton.study.tasks.cells import structure
from baton.study.tasks.document import Document, Question
from baton.study.tasks.rows import Layout
from baton.text.source import Speaker, Turn, turns_of

CALLBACK = "Summarise our conversation."

_SPEAKERS = {"prompter": "user", "human": "user", "gpt": "assistant", "developer": "system"}


def _usual_speaker(role: Any) -> Any:
    if not isinstance(role, str):
        return role
    return _SPEAKERS.get(role.strip().lower(), role.strip().lower())


def _text_of_parts(content: Any) -> Any:
    if not isinstance(content, list):
        return "" if content is None else content
    texts = [part.get("text") if isinstance(part, dict) else None for part in content]
    if not all(isinstance(text, str) for text in texts):
        raise ValueError("expected only parts that are text")
    return "\n".join(map(str, texts))


Role = Annotated[Speaker, BeforeValidator(_usual_speaker)]


class Utterance(Layout):
    """One message of a conversation."""

    role: Role
    content: Annotated[str, BeforeValidator(_text_of_parts), AfterValidator(str.strip)]

    @property
    def turn(self) -> Turn:
        """The message as a turn of a conversation."""
        return Turn(self.role, self.content)

    @model_validator(mode="before")
    @classmethod
    def _as_people_write_it(cls, value: Any) -> Any:
        """Keys may be in any case, and `user: Hello` is short for a role and its content."""
        if not isinstance(value, dict):
            return value
        fields = {str(name).strip().lower(): field for name, field in value.items()}
        if fields.get("tool_calls") or fields.get("function_call"):
            raise ValueError("expected only text, and not a call of a tool")
        if "from" in fields:  # ShareGPT's
            return {"role": fields["from"], "content": fields.get("value")}
        if len(fields) == 1 and fields.keys().isdisjoint(cls.model_fields):
            ((role, content),) = fields.items()
            return {"role": role, "content": content}
        return fields

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.content and self.role != "system":
            raise ValueError("expected some text in `content`")
        return self


def _without_empty_turns(messages: tuple[Utterance, ...]) -> tuple[Utterance, ...]:
    """Many logs have an empty system turn where there was no system prompt."""
    if not (said := tuple(message for message in messages if message.content)):
        raise ValueError("expected at least one turn")
    return said


Messages = Annotated[tuple[Utterance, ...], AfterValidator(_without_empty_turns)]


class Conversation(Layout):
    """A conversation's messages, and what a request to a chat API gives beside them."""

    messages: Annotated[Messages, BeforeValidator(structure)]
    system: Annotated[str, BeforeValidator(_text_of_parts), AfterValidator(str.strip)] = ""

    @property
    def turns(self) -> list[Turn]:
        """All that was said."""
        opening = [Turn("system", self.system)] if self.system else []
        return opening + [message.turn for message in self.messages]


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
