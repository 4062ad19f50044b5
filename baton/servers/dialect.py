"""The body of a request, in the fields that one server takes."""

import secrets
from dataclasses import dataclass, replace
from typing import Any

from baton.servers.chat import ChatRequest
from baton.servers.tools import conversation_fields

_NONCE_DIGITS = 9


@dataclass(frozen=True)
class Dialect:
    """What is known of a server. Unknown fields are refused by some and ignored by others."""

    model: str
    reasoning_effort: str | None = None
    limit_field: str = "max_tokens"
    takes_temperature: bool = True
    is_llama_server: bool = False
    opens_replies: bool = False
    takes_tools: bool | None = None
    """Whether its model is shown tools, calls and results. None until a request has any."""

    def lead(self, request: ChatRequest) -> str:
        """The words that the reply will really be opened with."""
        return request.lead if self.opens_replies else ""

    def body(self, request: ChatRequest, timed: bool) -> dict[str, Any]:
        """The request's JSON. A `timed` one cannot be served from the prompt cache."""
        nonce = ""
        if timed and not self.is_llama_server:
            # A cache matches from the start, so nothing after a new number is found in it.
            nonce = f"[{secrets.randbelow(10**_NONCE_DIGITS):0{_NONCE_DIGITS}}]\n\n"
        body: dict[str, Any] = {"model": self.model, self.limit_field: request.limit}
        body |= conversation_fields(request, bool(self.takes_tools), nonce)
        if lead := self.lead(request):
            body["messages"].append({"role": "assistant", "content": lead})
        if self.takes_temperature:
            body["temperature"] = 0
        if self.reasoning_effort:
            body["reasoning_effort"] = self.reasoning_effort
        if request.schema:
            schema = {"name": "reply", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if self.is_llama_server:
            body["cache_prompt"] = not timed
            if not self.reasoning_effort:
                body["chat_template_kwargs"] = {"enable_thinking": False}
        return body

    def corrected_by(self, refusal: str) -> "Dialect":
        """Without the field that a refusal names. OpenAI's reasoning models refuse these two."""
        if self.limit_field == "max_tokens" and "max_completion_tokens" in refusal:
            return replace(self, limit_field="max_completion_tokens")
        if "temperature" in refusal:
            return replace(self, takes_temperature=False)
        return self
