"""One message of a conversation, in OpenAI's, Anthropic's or ShareGPT's format."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, model_validator

from baton.study.tasks.cells import structure
from baton.study.tasks.rows import Layout
from baton.study.tasks.tool_calls import Block, call_block, result_text

_ROLES = {
    **dict.fromkeys(("human", "prompter"), "user"),
    **dict.fromkeys(("gpt", "chatgpt", "ai", "model"), "assistant"),
    **dict.fromkeys(("function", "observation", "function_response", "ipython"), "tool"),
    "developer": "system",
}
_CALLS = ("function_call", "custom_tool_call", "tool_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")
# Chat templates and APIs drop the thoughts of earlier turns too.
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")
ITEM_TYPES = (*_CALLS, *_RESULTS, *_THOUGHTS)
"""The items of OpenAI's Responses API that have no role."""


def _usual_role(role: Any) -> Any:
    if not isinstance(role, str):
        return role
    return _ROLES.get(role.strip().lower(), role.strip().lower())


Role = Annotated[Literal["system", "user", "assistant"], BeforeValidator(_usual_role)]


class Part(Layout):
    """Some words, a call of a tool or a call's result."""

    speaker: Literal["call", "result"] | None = None
    text: Annotated[str, AfterValidator(str.strip)]
    call: Any = None
    """The id that ties a result to its call."""


class Utterance(Layout):
    """A message, with its parts in their order."""

    role: Annotated[Literal["system", "user", "assistant", "tool"], BeforeValidator(_usual_role)]
    content: tuple[Part, ...]

    @model_validator(mode="before")
    @classmethod
    def _in_any_format(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        fields = _with_role(value)
        if "role" not in fields:
            return {"content": ()}
        role, content = _usual_role(fields["role"]), fields.get("content")
        if role in _CALLS:
            return {"role": "assistant", "content": list(map(call_block, _listed(content)))}
        if role == "tool":
            call = fields.get("tool_call_id") or fields.get("call_id")
            return {"role": role, "content": [_result(result_text(content), call)]}
        calls = _listed(fields.get("tool_calls") or fields.get("function_call"))
        said = blocks(content or fields.get("refusal")) + list(map(call_block, calls))
        if not said and _may_have_other_words(fields, role):
            raise ValueError("expected some text in `content`")
        return {"role": role, "content": said}


def blocks(content: Any) -> list[Block]:
    """The parts of a message's content that say something. Words in a row become one part."""
    found: list[Block] = []
    for block in map(_block, content if isinstance(content, list) else [content]):
        if "speaker" in block:
            found.append(block)
        elif not block["text"].strip():
            continue
        elif found and "speaker" not in found[-1]:
            found[-1]["text"] += f"\n{block['text']}"
        else:
            found.append(block)
    return found


def _may_have_other_words(fields: dict[str, Any], role: Any) -> bool:
    """Whether a message with nothing in `content` may be in an unknown format, and not empty."""
    if any(fields.get(name) for name in ("text", "parts", "message")):
        return True
    return role == "user" and "content" not in fields


def _with_role(message: dict[Any, Any]) -> dict[str, Any]:
    """Keys may be in any case, and `user: Hello` is short for a role and its content."""
    fields = {str(name).strip().lower(): field for name, field in message.items()}
    if fields.get("role"):
        return fields
    if "from" in fields:
        return fields | {"role": fields["from"], "content": fields.get("value")}
    if fields.get("type") in _CALLS:
        return {"role": "assistant", "tool_calls": [fields]}
    if fields.get("type") in _RESULTS:
        return fields | {"role": "tool", "content": fields.get("output")}
    if fields.get("type") in _THOUGHTS:
        return {"role": "assistant"}
    if len(fields) == 1 and "content" not in fields:
        ((role, content),) = fields.items()
        return {"role": role, "content": content}
    return fields


def _block(part: Any) -> Block:
    if part is None or isinstance(part, str):
        return {"text": part or ""}
    fields = part if isinstance(part, dict) else {}
    kind = str(fields.get("type"))
    if kind in _THOUGHTS:
        return {"text": ""}
    if kind.endswith("tool_use"):
        return call_block(fields)
    if kind.endswith("tool_result"):
        failure = "Error: " if fields.get("is_error") in (True, "true") else ""
        return _result(failure + result_text(fields.get("content")), fields.get("tool_use_id"))
    if isinstance(text := fields.get("text", fields.get("refusal")), str):
        return {"text": text}
    raise ValueError("expected only parts that are text, calls of tools or their results")


def _result(text: str, call: Any) -> Block:
    return {"speaker": "result", "text": text, "call": call}


def _listed(calls: Any) -> list[Any]:
    if not (calls := structure(calls)):
        return []
    return calls if isinstance(calls, list) else [calls]
