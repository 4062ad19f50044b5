"""Open Assistant's exports, as nested trees or as a table of messages.

Threads of one tree share their start, so each tree gives one conversation: its longest thread.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated

from pydantic import BeforeValidator

from baton.errors import InputError
from baton.study.tasks.document import Document
from baton.study.tasks.messages import conversation
from baton.study.tasks.rows import Filled, Layout, Row, Table, parse_row
from baton.study.tasks.utterance import Role
from baton.text.source import Turn


class _Message(Layout):
    message_id: Filled
    parent_id: str | None = None
    role: Role
    text: str
    deleted: Annotated[bool, BeforeValidator(lambda value: value or False)] = False
    replies: tuple["_Message", ...] = ()


class _Tree(Layout):
    prompt: _Message


def is_export(first: Row) -> bool:
    """Whether the row is one of Open Assistant's messages or trees."""
    prompt = first.fields.get("prompt")
    message = prompt if isinstance(prompt, dict) else first.fields
    return {"message_id", "role", "text"} <= message.keys()


def threads(table: Table) -> Iterator[Document]:
    """The longest thread under each first message. Deleted messages are left out."""
    replies: dict[str | None, list[_Message]] = defaultdict(list)
    places: dict[str, str] = {}
    for row in table.rows:
        top = parse_row(_Tree, row).prompt if "prompt" in row.fields else parse_row(_Message, row)
        waiting = [(top.parent_id or None, top)]
        while waiting:
            parent, message = waiting.pop()
            if message.message_id in places:
                raise InputError(f"{row.place}: its id is also at {places[message.message_id]}")
            places[message.message_id] = row.place
            waiting += [(message.message_id, reply) for reply in reversed(message.replies)]
            if not message.deleted and message.text.strip():
                replies[parent].append(message)
    for root in replies[None]:
        said = [Turn(each.role, each.text.strip()) for each in _longest(root, replies)]
        yield conversation(said, (), title=root.message_id)


def _longest(root: _Message, replies: dict[str | None, list[_Message]]) -> list[_Message]:
    reached = [(len(root.text), -1, root)]
    for at, (length, _, message) in enumerate(reached):
        reached += [(length + len(each.text), at, each) for each in replies[message.message_id]]
    thread, at = [], max(range(len(reached)), key=lambda at: reached[at][0])
    while at >= 0:
        _, at, message = reached[at]
        thread.append(message)
    return thread[::-1]
