"""A prompt for a model's work outside any trial, such as drafting a question, and its reply."""

from collections.abc import Callable, Sequence

from baton.record import Record


class ChatPrompt(Record):
    """Worked examples, as a user's and an assistant's turns, and then a request."""

    examples: tuple[tuple[str, str], ...]
    request: str
    limit: int
    """The most tokens that the reply needs, besides any that a server's model thinks in."""
    lead: str = ""
    """Words to open the reply with, where the model's back end allows that."""


class Written(Record):
    """What a model wrote, its lead included, or why it could not."""

    text: str = ""
    cut_off: bool = False
    error: str | None = None


Complete = Callable[[Sequence[ChatPrompt]], Sequence[Written]]
"""Has a model reply to each of a batch of prompts."""
