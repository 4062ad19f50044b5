"""Tools, calls and their results, as each chat API writes them."""

import json
from contextlib import suppress
from typing import Any

from baton.study.tasks.cells import structure
from baton.study.tasks.rows import with_numbers
from baton.text.tools import Tool, call_text, tools_text

Block = dict[str, Any]
"""The `text` of a part of a message, with any `speaker` of its own and the id of its `call`."""

_ARGUMENTS = ("arguments", "input", "args")
_SCHEMAS = ("parameters", "input_schema", "inputSchema")


def call_block(call: Any) -> Block:
    """A call, with its name and arguments at its top or under `function`."""
    fields = _function(call, "a call of a tool")
    arguments: Any = next(
        (fields[key] for key in _ARGUMENTS if fields.get(key) not in (None, "")), {}
    )
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):  # A model may have written faulty JSON.
            arguments = json.loads(arguments)
    text = call_text(fields["name"], with_numbers(arguments))
    return {"speaker": "call", "text": text, "call": call.get("call_id") or call.get("id")}


def result_text(result: Any) -> str:
    """What a tool returned, which may be text, parts of text or any other value."""
    if result is None or isinstance(result, str):
        return result or ""
    parts = result if isinstance(result, list) else [result]
    kinds = [part.get("type") if isinstance(part, dict) else None for part in parts]
    if any(kind in ("image", "image_url", "input_image") for kind in kinds):
        raise ValueError("expected only parts that are text, and a tool's result has an image")
    if parts and all(kind in ("text", "input_text", "output_text") for kind in kinds):
        return "\n".join(str(part.get("text") or "") for part in parts)
    return json.dumps(with_numbers(result), ensure_ascii=False)


def offer_text(tools: Any) -> str:
    """The definitions of the tools on offer, as the text of a turn. Empty if there are none."""
    if not (tools := structure(tools)):
        return ""
    if not isinstance(tools, list):
        raise ValueError("expected a list")
    return tools_text(map(_definition, tools))


def _definition(tool: Any) -> Tool:
    if isinstance(tool, str):
        tool = {"name": tool}
    elif isinstance(tool, dict) and tool.keys().isdisjoint({"name", "function"}):
        tool = {"name": tool.get("type")}  # One that is built into the API.
    fields = _function(tool, "a tool")
    schema = next((structure(fields[key]) for key in _SCHEMAS if fields.get(key)), None)
    return Tool(fields["name"], fields.get("description") or "", with_numbers(schema))


def _function(value: Any, what: str) -> dict[str, Any]:
    if isinstance(value, dict):
        value = value.get("function") or value.get("custom") or value
    if not (isinstance(value, dict) and value.get("name") and isinstance(value["name"], str)):
        raise ValueError(f"expected {what} with its `name`")
    return value
