"""A conversation with tools as a server takes it, and whether its model is then shown them."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from baton.servers.chat import ChatRequest
from baton.text.source import Turn
from baton.text.tools import (
    Message,
    Tool,
    as_messages,
    call_text,
    labelled,
    offered_tools,
    tools_text,
)

_PADDING_TOKENS = 64


def conversation_fields(request: ChatRequest, takes_tools: bool, nonce: str) -> dict[str, Any]:
    """A body's `messages` and `tools`. Whichever of them the model reads first has the nonce."""
    turns = request.prefixed(nonce).turns
    messages = as_messages(turns)
    if not (takes_tools and _is_answered(messages)):
        worded = replace(request, turns=tuple(labelled(request.turns)))
        return {"messages": as_messages(worded.prefixed(nonce).turns)}
    for message in messages:
        message.pop("name", None)
        for call in message.get("tool_calls", ()):
            function = call["function"]
            function["arguments"] = json.dumps(function.get("arguments"), ensure_ascii=False)
    if not (tools := offered_tools(turns)):
        return {"messages": messages}
    first = tools[0]["function"]
    first["description"] = f"{nonce}{first.get('description', '')}"
    return {"messages": messages, "tools": tools, "tool_choice": "none"}


def shows_tools(tokens_read: Callable[[ChatRequest], int | None]) -> bool:
    """Whether a definition, a call and a result all reach the model, going by its count of tokens.

    A server whose chat template knows no tools may take them all the same, and drop them.
    """
    plain = tokens_read(_with_tools("so"))
    if plain is None:
        return False
    padded = tokens_read(_with_tools("so" + " so" * _PADDING_TOKENS))
    return padded is not None and padded - plain > 2.5 * _PADDING_TOKENS


def _with_tools(words: str) -> ChatRequest:
    schema = {"type": "object", "properties": {"text": {"type": "string", "description": "Any."}}}
    turns = (
        Turn("tools", tools_text([Tool("echo", words, schema)])),
        Turn("user", "Say OK."),
        Turn("call", call_text("echo", {"text": words})),
        Turn("result", words),
        Turn("user", "Say OK."),
    )
    return ChatRequest(turns, limit=16)


def _is_answered(messages: list[Message]) -> bool:
    """OpenAI's API refuses a call that its result does not follow, and a result of no call."""
    waiting = 0
    for message in messages:
        if (message["role"] == "tool") != (waiting > 0):
            return False
        waiting += -1 if waiting else len(message.get("tool_calls", ()))
    return True
