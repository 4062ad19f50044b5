"""The file that `baton pack` is given, and its tokens in a model's chat template."""

import re
from collections.abc import Sequence
from pathlib import Path

from baton.errors import InputError
from baton.models.chat import Chat
from baton.models.checkpoint import Checkpoint
from baton.study.tasks.formats.documents import read_document
from baton.study.tasks.traces import conversations_in
from baton.text.source import BETWEEN_TURNS, Text, turns_of, written_out


def read_source(path: Path) -> Text:
    """A conversation if the file holds chat messages as JSON, and otherwise a document."""
    text = read_document(path)
    if not (conversations := conversations_in(text, path)):
        return Text(text=text)
    if (count := len(conversations)) > 1:
        raise InputError(f"{path} holds {count:,} conversations, and a blob holds one")
    text, outline = written_out(conversations[0])
    return Text(text=text, turns=outline)


def source_ids(source: Text, checkpoint: Checkpoint, earlier: Sequence[int] = ()) -> list[int]:
    """The tokens from the start of the prompt to where a question can follow in a user's turn.

    A conversation's tokens always start with those that it had when it was shorter. A document's
    do if they are given as `earlier`.
    """
    if source.turns:
        return _conversation_ids(source, checkpoint)
    chat, ending = Chat(checkpoint), checkpoint.encode(BETWEEN_TURNS)
    chat.check_fits(source)
    if earlier and (rest := _rest(source.text, checkpoint.decode(earlier[len(chat.prefix) :]))):
        return [*earlier, *checkpoint.encode(rest), *ending]
    return chat.prefix + chat.tokenize(source).ids + ending


def _conversation_ids(source: Text, checkpoint: Checkpoint) -> list[int]:
    turns = turns_of(source.text, source.turns)
    chat = Chat(checkpoint, first_speakers=[turns[0].speaker])
    chat.check_fits(source)
    open_turn = []
    if turns[-1].speaker == "user":
        open_turn = checkpoint.encode(chat.paragraph(turns.pop().text))
    text, outline = written_out(turns)
    return chat.prefix + chat.tokenize(Text(text=text, turns=outline)).ids + open_turn


def _rest(text: str, start: str) -> str | None:
    """What follows the words that a text starts with, whatever the space between them."""
    words = start.split()
    found = re.match(rf"(?:\s*+\S++){{{len(words)}}}\n{{0,2}}", text)
    return text[found.end() :] if found and found[0].split() == words else None
