"""Conversations as lists of OpenAI-style messages."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from protocol.conversation import Speaker, Turn
from study.tasks.document import Document, Question
from study.tasks.files import Filled

CALLBACK = "Summarise our conversation."

_SPEAKERS = {"prompter": "user", "human": "user", "developer": "system"}


def _usual_speaker(role: Any) -> Any:
    if not isinstance(role, str):
        return role
    return _SPEAKERS.get(role.strip().lower(), role.strip().lower())


def _text_of_parts(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    texts = [part.get("text") if isinstance(part, dict) else None for part in content]
    if not all(isinstance(text, str) for text in texts):
        raise ValueError("expected only parts that are text")
    return "\n".join(map(str, texts))


Role = Annotated[Speaker, BeforeValidator(_usual_speaker)]


class Utterance(BaseModel):
    role: Role
    content: Annotated[Filled, BeforeValidator(_text_of_parts)]

    @model_validator(mode="before")
    @classmethod
    def _as_people_write_it(cls, value: Any) -> Any:
        """Keys may be in any case, and `user: Hello` is short for a role and its content."""
        if not isinstance(value, dict):
            return value
        fields = {str(name).strip().lower(): field for name, field in value.items()}
        if fields.get("tool_calls") or fields.get("function_call"):
            raise ValueError("expected only text, and not a call of a tool")
        if len(fields) == 1 and fields.keys().isdisjoint(cls.model_fields):
            ((role, content),) = fields.items()
            return {"role": role, "content": content}
        return fields


Messages = Annotated[tuple[Utterance, ...], Field(min_length=1)]


def conversation(
    messages: Sequence[Utterance],
    questions: Sequence[Question],
    title: str = "",
    answers: tuple[str, ...] | None = None,
) -> Document:
    """Without questions, a last turn of the user's is the callback, or else a summary is asked."""
    turns = [Turn(message.role, message.content) for message in messages]
    if not questions:
        is_asked = len(turns) > 1 and turns[-1].speaker == "user"
        questions = [
            Question(ask=turns.pop().text, answers=answers) if is_asked else Question(ask=CALLBACK)
        ]
    return Document.of_conversation(turns, questions, title)
