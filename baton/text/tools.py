"""A conversation's tools, calls and results: as turns, as chat messages and as labelled text."""

import json
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from baton.errors import DecodeError
from baton.text.source import BETWEEN_TURNS, Speaker, Turn, label

Message = dict[str, Any]
"""In OpenAI's format, but with a call's arguments as a value, as chat templates take them."""

# Whose turn each stands in, for a model that knows no tools.
_SAID_BY: dict[Speaker, Speaker] = {"tools": "system", "call": "assistant", "result": "user"}
_NO_PARAMETERS = {"type": "object", "properties": {}}


class Tool(NamedTuple):
    """A tool on offer, with the JSON schema of its arguments."""

    name: str
    description: str = ""
    parameters: object = None


def uses_tools(turns: Iterable[Turn]) -> bool:
    """Whether any turn offers tools, calls one or is a call's result."""
    return any(turn.speaker in _SAID_BY for turn in turns)


def call_text(name: str, arguments: object) -> str:
    """The text of a `call` turn."""
    return json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)


def tools_text(tools: Iterable[Tool]) -> str:
    """The text of a `tools` turn."""
    whole = [tool._replace(parameters=tool.parameters or _NO_PARAMETERS) for tool in tools]
    return json.dumps([tool._asdict() for tool in whole], ensure_ascii=False)


def labelled(turns: Sequence[Turn], speakers: Iterable[Speaker] = _SAID_BY) -> list[Turn]:
    """The turns of these speakers as labelled paragraphs of the system, assistant and user."""
    worded = set(speakers).intersection(turn.speaker for turn in turns)
    if not worded:
        return list(turns)
    if "tools" in worded and [turn.speaker for turn in turns[:2]] == ["tools", "system"]:
        turns = [turns[1], turns[0], *turns[2:]]
    return joined(
        Turn(_SAID_BY[speaker], label(speaker) + text) if speaker in worded else Turn(speaker, text)
        for speaker, text in turns
    )


def joined(turns: Iterable[Turn]) -> list[Turn]:
    """One speaker's words in a row become one turn, since many templates refuse two."""
    together: list[Turn] = []
    for speaker, run in groupby(turns, lambda turn: turn.speaker):
        if speaker in _SAID_BY:
            together += run
        else:
            together.append(Turn(speaker, BETWEEN_TURNS.join(text for _, text in run if text)))
    return together


def offered_tools(turns: Iterable[Turn]) -> list[dict[str, Any]]:
    """The tools' definitions, as a chat template and OpenAI's API take them."""
    offered = [
        tool for speaker, text in turns if speaker == "tools" for tool in _parsed(text, list)
    ]
    return [{"type": "function", "function": _named(tool)} for tool in offered]


def as_messages(turns: Iterable[Turn], singly: bool = False) -> list[Message]:
    """All turns but the tools' definitions. Results answer the calls before them, in order.

    With `singly`, each call is a message of its own, which its result follows.
    """
    messages: list[Message] = []
    unanswered: deque[dict[str, Any]] = deque()
    previous = None
    for number, (speaker, text) in enumerate(_paired(turns) if singly else turns):
        if speaker == "call":
            # Mistral's template wants an id of nine letters and digits.
            call = {"id": f"call{number:05}", "type": "function"}
            unanswered.append(call | {"function": _named(_parsed(text, dict))})
            if singly or previous not in ("assistant", "call"):
                messages.append({"role": "assistant", "content": ""})
            messages[-1].setdefault("tool_calls", []).append(unanswered[-1])
        elif speaker == "result":
            messages.append({"role": "tool", "content": text})
            if unanswered:
                answered = unanswered.popleft()
                messages[-1] |= {
                    "tool_call_id": answered["id"],
                    "name": answered["function"]["name"],
                }
        elif speaker != "tools":
            messages.append({"role": speaker, "content": text})
            if previous != "call" or speaker != "assistant":
                unanswered.clear()
        previous = speaker
    return messages


def _paired(turns: Iterable[Turn]) -> list[Turn]:
    """Calls that were made together, each moved up to its result."""
    paired: list[Turn] = []
    calls: deque[Turn] = deque()
    for turn in turns:
        if turn.speaker == "call":
            calls.append(turn)
        elif turn.speaker == "result" and calls:
            paired += [calls.popleft(), turn]
        else:
            paired += [*calls, turn]
            calls.clear()
    return [*paired, *calls]


def _parsed(text: str, kind: type) -> Any:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, kind):
        raise DecodeError("a conversation's tools or calls are malformed")
    return value


def _named(value: Any) -> dict[str, Any]:
    if not (isinstance(value, dict) and isinstance(value.get("name"), str)):
        raise DecodeError("a conversation has a tool or a call without a name")
    return value
