"""JSON files that hold conversations, as agents and chat APIs save them."""

import re
from pathlib import Path

from baton.errors import InputError
from baton.study.tasks.columns import Columns
from baton.study.tasks.document import Document
from baton.study.tasks.files import read_bytes
from baton.study.tasks.formats.documents import read_document
from baton.study.tasks.formats.json_values import is_json, json_values
from baton.study.tasks.messages import Conversation
from baton.study.tasks.rows import Row, Table, parse_row, plain_name
from baton.study.tasks.utterance import ITEM_TYPES
from baton.text.source import Turn

TRACE_SUFFIXES = (".json", ".jsonl", ".ndjson")

# Other JSON is a document, even a table of people that has a `role` column.
_SPEAKER = re.compile(r'"(role|from)"\s*:\s*"(user|human|assistant|gpt|system)"', re.IGNORECASE)
_WORDS = re.compile(r'"(content|value)"\s*:', re.IGNORECASE)
_LIST_NAMES = ("messages", "conversation", "conversations", "history", "input")
# Logs, and OpenAI's batch files, keep each request under one of these.
_REQUEST_NAMES = ("request", "body")


def documents_in(path: Path, name: str) -> list[Document]:
    """A file's conversations, or else the one document that it is. None has a question."""
    text = read_document(path)
    may_be_a_trace = path.suffix.lower() in TRACE_SUFFIXES
    if not (conversations := conversations_in(text, path) if may_be_a_trace else []):
        return [Document(text, title=name)]
    if len(conversations) == 1:
        return [Document.of_conversation(conversations[0], (), name)]
    numbered = enumerate(conversations, start=1)
    return [Document.of_conversation(turns, (), f"{name}#{at}") for at, turns in numbered]


def is_trace(table: Table) -> bool:
    """Whether a JSON file's rows are no task's, but messages, or requests to the Responses API."""
    if table.path.suffix.lower() not in TRACE_SUFFIXES:
        return False
    others = Columns().roles(table.headings.keys() - {"input", "text"}) - {"title"}
    if others:
        return False
    return all(
        _row(*row) if "input" in row.fields else _is_message(row.fields) for row in table.rows
    )


def is_log(path: Path) -> bool:
    """Whether a JSON file has conversations but is no table, as bare lists or logged requests."""
    if path.suffix.lower() not in TRACE_SUFFIXES:
        return False
    if not _may_hold_messages(text := read_bytes(path).decode("utf-8-sig", "replace")):
        return False
    _, first = next(json_values(text, path))
    if isinstance(first, list):
        first = first[0]
    is_row = isinstance(first, dict) and bool(Columns().roles(first) - {"title"})
    return not is_row and _row(str(path), first) is not None


def conversations_in(text: str, path: Path) -> list[list[Turn]]:
    """The turns of each conversation in a file's text. Other text, and other JSON, has none."""
    if not _may_hold_messages(text):
        return []
    values = [(f"{path}, line {line}", value) for line, value in json_values(text, path)]
    if len(values) == 1:
        whole = values[0][1]
        values = [(str(path), whole)]
        if isinstance(whole, list):
            values = [(f"{path}, item {at}", each) for at, each in enumerate(whole, start=1)]
    if _is_message(values[0][1]):
        values = [(str(path), [value for _, value in values])]
    rows = [_row(place, value) for place, value in values]
    if not any(rows):
        return []
    for (place, _), row in zip(values, rows, strict=True):
        if not row:
            raise InputError(f"{place}: expected a conversation, with a list in `messages`")
    return [parse_row(Conversation, row).turns for row in rows if row]


def _may_hold_messages(text: str) -> bool:
    return bool(is_json(text) and _SPEAKER.search(text) and _WORDS.search(text))


def _is_message(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    names = set(map(plain_name, value))
    return "role" in names or {"from", "value"} <= names or value.get("type") in ITEM_TYPES


def _row(place: str, value: object) -> Row | None:
    """A conversation's fields, with its turns under `messages`."""
    if isinstance(value, list):
        value = {"messages": value}
    if not isinstance(value, dict):
        return None
    fields = {plain_name(name): field for name, field in value.items()}
    for name in _LIST_NAMES:
        if isinstance(fields.get(name), list) and any(map(_is_message, fields[name])):
            system = fields.get("system") or fields.get("instructions")
            return Row(place, fields | {"messages": fields[name], "system": system})
    for name in _REQUEST_NAMES:
        if isinstance(fields.get(name), dict) and (request := _row(place, fields[name])):
            messages = [*request.fields["messages"], *_reply(fields.get("response"))]
            return Row(place, request.fields | {"messages": messages})
    return None


def _reply(response: object) -> list[object]:
    """The messages in a response of OpenAI's or Anthropic's."""
    match response:
        case {"choices": [{"message": message}, *_]}:
            return [message]
        case {"output": list(items)}:
            return items
    return [response] if _is_message(response) else []
