"""A model on a server, whose replies are whole and honestly timed, or else fail with the cause."""

import hashlib
import re
import threading
from contextlib import suppress
from dataclasses import replace
from functools import partial

from baton.errors import ServerError, TooLongError, TrialError
from baton.models.backends.clock import Clock
from baton.models.spec import ModelSpec
from baton.observations import AgentInfo
from baton.servers.chat import ChatReply, ChatRequest
from baton.servers.checkpoint import ServedCheckpoint
from baton.servers.dialect import Dialect
from baton.servers.endpoint import Endpoint, RefusedError, TransientError
from baton.servers.retries import Retries
from baton.servers.stream import Streamed
from baton.servers.tools import shows_tools
from baton.servers.truncation import CutDetector
from baton.text.source import Turn
from baton.text.tools import uses_tools

_PROBE = ChatRequest((Turn("user", "Say OK."),), limit=16)
_FAILED_FINISHES = ("content_filter", "error", "abort")
# No status or code is common to the servers' refusals of a long prompt.
_TOO_LONG = re.compile(r"context|too (long|large|many tokens)|max\w* .*(length|tokens)", re.I)


class ChatServer:
    """One model on an OpenAI-compatible server. Any number of threads may ask it at once."""

    def __init__(self, spec: ModelSpec) -> None:
        """Finds out what the server takes, which also connects to it and has it load the model."""
        assert spec.server is not None
        self.spec, self.checkpoint = spec.server, ServedCheckpoint(spec)
        self._endpoint = Endpoint(spec.server)
        self.name = self._endpoint.name
        self.clock = Clock(synchronize=lambda: None)
        """For a caller that leaves failed attempts out of its own times."""
        self._retries = Retries(self.name)
        self._dialect = Dialect(spec.name, spec.server.reasoning_effort)
        self._probing = threading.Lock()
        self._cuts = CutDetector(self.checkpoint.source_length)
        try:
            self._probe()
        except (RefusedError, TransientError) as error:
            subject = "" if isinstance(error, RefusedError) else f"{self.name} "
            raise ServerError(f"{subject}{error}") from None

    def describe(self) -> AgentInfo:
        """A server shows no weights, so the model's name stands for them."""
        model = self._dialect.model
        return AgentInfo(
            model=model,
            backend="openai",
            device=self.spec.host,
            dtype="as served",
            fingerprint=hashlib.sha256(model.encode()).hexdigest()[:16],
        )

    def reply(self, request: ChatRequest, timed: bool) -> ChatReply:
        """The model's greedy reply. A `timed` request defeats the server's prompt cache.

        Raises:
            TrialError: This request failed, and others may not.
            ServerError: No request will succeed any more.
        """
        try:
            if uses_tools(request.turns):
                self._probe_tools()
            streamed = self._stream(request, timed)
            self._check_finished(request, streamed)
            if streamed.usage:
                self._check_read_whole(request, streamed.usage.prompt_tokens, timed)
        except ServerError as error:
            self._retries.give_up(error)
            raise
        except RefusedError as error:
            if _TOO_LONG.search(str(error)):
                raise TooLongError(str(error)) from None
            raise
        usage, count = streamed.usage, self.checkpoint.source_length
        return ChatReply(
            text=streamed.said,
            stop="length" if streamed.finish_reason == "length" else "end",
            tokens_in=usage.prompt_tokens if usage else count(request.text),
            tokens_out=usage.completion_tokens if usage else count(streamed.content),
            first_token_s=streamed.first_token_s or streamed.seconds,
            seconds=streamed.seconds,
            was_opened=bool(streamed.lead),
        )

    def _probe(self) -> None:
        while True:
            try:
                streamed = self._retries.run(lambda: self._attempt(_PROBE))
                break
            except RefusedError as error:
                if (corrected := self._dialect.corrected_by(str(error))) == self._dialect:
                    raise
                self._dialect = corrected
        if streamed.has_timings:
            self._dialect = replace(self._dialect, is_llama_server=True, opens_replies=True)
            self._dialect = replace(self._dialect, opens_replies=self._continues_a_lead())

    def _probe_tools(self) -> None:
        with self._probing:
            if self._dialect.takes_tools is not None:
                return
            self._dialect, shown = replace(self._dialect, takes_tools=True), False
            with suppress(TrialError):  # llama-server fails so if its template does.
                shown = shows_tools(self._tokens_read)
            self._dialect = replace(self._dialect, takes_tools=shown)

    def _continues_a_lead(self) -> bool:
        """A server that takes a lead for a finished turn adds the tokens of another's start."""
        plain, led = self._tokens_read(_PROBE), self._tokens_read(replace(_PROBE, lead="Yes"))
        return plain is not None and led is not None and 0 < led - plain <= 2

    def _attempt(self, request: ChatRequest, timed: bool = False) -> Streamed:
        body = self._dialect.body(request, timed)
        return self._endpoint.stream(body, self._dialect.lead(request))

    def _stream(self, request: ChatRequest, timed: bool) -> Streamed:
        try:
            return self._retries.run(lambda: self._attempt(request, timed))
        except TransientError as error:
            failure = f"{self.name} {error}"
            if error.trouble != "rate limit" and self._is_alive():
                raise TrialError(failure) from None
            raise ServerError(failure) from None

    def _is_alive(self) -> bool:
        for _ in range(2):  # The first may meet a connection that the server has just closed.
            with suppress(TransientError, RefusedError):
                self._attempt(_PROBE)
                return True
        return False

    def _check_finished(self, request: ChatRequest, streamed: Streamed) -> None:
        if streamed.finish_reason in _FAILED_FINISHES:
            raise TrialError(f"{self.name} ended its reply with `{streamed.finish_reason}`")
        if streamed.said.strip():
            return
        if streamed.reasoned or streamed.finish_reason == "length":
            raise TrialError(
                f"the reply of {self.name} is empty: its {request.limit:,} tokens were used up, "
                "as by reasoning. Raise `answer_tokens` or the budget, or set `reasoning_effort`"
            )

    def _check_read_whole(self, request: ChatRequest, read: int, timed: bool) -> None:
        if self._dialect.is_llama_server:  # It refuses a prompt that is too long.
            return
        if sign := self._cuts.sign_of_cut(request, read, partial(self._tokens_read, timed=timed)):
            raise TooLongError(
                f"{self.name} cut the prompt in silence: {sign}. Give it a longer context (for "
                "Ollama, OLLAMA_CONTEXT_LENGTH)"
            )

    def _tokens_read(self, request: ChatRequest, timed: bool = False) -> int | None:
        try:
            usage = self._stream(request, timed).usage
        except RefusedError:
            return None
        return usage.prompt_tokens if usage else None
