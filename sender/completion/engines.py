"""Greedy replies to many prompts at once, from weights in this process or from a server."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from baton.errors import TrialError
from baton.models.chat import Chat
from baton.models.decoding import decode_all
from baton.models.model import Model
from baton.models.prompt import prompt_for
from baton.models.spec import ModelSpec, Style
from baton.observations import AgentInfo
from baton.servers.chat import ChatReply, ChatRequest, question_request, read_answer
from baton.text.chat_prompt import ChatPrompt, Written
from baton.text.source import Text, Turn
from protocol.agent import describe_model

# Past this many sequences a step gets no cheaper per token. The tokens bound the batch's memory.
_BATCH_SEQUENCES, _BATCH_TOKENS = 64, 8192
_THINKING_TOKENS = 2048
_NOTHING = Text(text="")


class Engine(Protocol):
    """A model that replies to batches. A prompt that fails leaves the others' replies whole."""

    def describe(self) -> AgentInfo:
        """What was really loaded."""

    def complete(self, prompts: Sequence[ChatPrompt]) -> list[Written]:
        """The reply to each prompt."""

    def answer_unaided(self, questions: Sequence[str]) -> list[Written]:
        """The short answer to each question, asked as a receiver that was sent nothing is."""


def load_engine(spec: ModelSpec) -> Engine:
    """Load the weights, or connect to the server."""
    return ServedEngine(spec) if spec.is_text_only else LocalEngine(Model.load(spec))


class LocalEngine:
    """Reads the examples that prompts share once, and decodes their replies together."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def describe(self) -> AgentInfo:
        """What was really loaded."""
        return describe_model(self._model)

    def complete(self, prompts: Sequence[ChatPrompt]) -> list[Written]:
        """The reply to each prompt."""
        alike = defaultdict(list)
        for prompt in dict.fromkeys(prompts):
            alike[prompt.examples, prompt.limit].append(prompt)
        replies: dict[ChatPrompt, Written] = {}
        for (examples, limit), group in alike.items():
            chat = Chat(self._model.checkpoint, examples)
            requests = [
                chat.tokenize(Text(text=each.request)).ids
                + (chat.reply_start(each.lead) if each.lead else chat.closing)
                for each in group
            ]
            leads = [each.lead for each in group]
            replies |= dict(zip(group, self._replies(chat, requests, leads, limit), strict=True))
        return [replies[prompt] for prompt in prompts]

    def answer_unaided(self, questions: Sequence[str]) -> list[Written]:
        """The short answer to each question, asked as a receiver that was sent nothing is."""
        prompt = prompt_for(self._model.checkpoint, Style())
        requests = [prompt.question(question) for question in questions]
        return self._replies(prompt, requests, [""] * len(requests), Style().answer_tokens)

    def _replies(
        self, chat: Chat, requests: list[list[int]], leads: list[str], limit: int
    ) -> list[Written]:
        model, replies = self._model, {}
        for at, request in enumerate(requests):
            try:
                needed = len(chat.prefix) + len(request) + limit
                model.checkpoint.check_fits("the prompt with its reply", needed)
            except TrialError as error:
                replies[at] = Written(error=str(error))
        fitting = {at: request for at, request in enumerate(requests) if at not in replies}
        for batch in self._batches(fitting):
            session = model.open([model.prefix(tuple(chat.prefix))] * len(batch))
            writers = [chat.writer(limit) for _ in batch]
            decode_all(session, [requests[at] for at in batch], writers)
            for at, writer in zip(batch, writers, strict=True):
                text = chat.read(model.checkpoint.encode(leads[at]) + writer.tokens)
                replies[at] = Written(text=text, cut_off=writer.stop == "length")
        return [replies[at] for at in range(len(requests))]

    def _batches(self, requests: dict[int, list[int]]) -> Iterator[list[int]]:
        most = _BATCH_SEQUENCES if self._model.shares_past else 1
        batch: list[int] = []
        tokens = 0
        for at, request in requests.items():
            if batch and (len(batch) == most or tokens + len(request) > _BATCH_TOKENS):
                yield batch
                batch, tokens = [], 0
            batch.append(at)
            tokens += len(request)
        if batch:
            yield batch


class ServedEngine:
    """Asks a server as many prompts at once as its `concurrency` allows."""

    def __init__(self, spec: ModelSpec) -> None:
        from baton.servers.client import ChatServer  # The openai package is slow to import.

        self._server = ChatServer(spec)
        self._reasons = False

    def describe(self) -> AgentInfo:
        """The server, and its model's name."""
        return self._server.describe()

    def complete(self, prompts: Sequence[ChatPrompt]) -> list[Written]:
        """The reply to each prompt."""
        with ThreadPoolExecutor(self._server.spec.concurrency) as threads:
            return list(threads.map(self._complete, prompts))

    def answer_unaided(self, questions: Sequence[str]) -> list[Written]:
        """The short answer to each question, asked as a receiver that was sent nothing is."""
        with ThreadPoolExecutor(self._server.spec.concurrency) as threads:
            return list(threads.map(self._answer, questions))

    def _complete(self, prompt: ChatPrompt) -> Written:
        turns = []
        for request, answer in prompt.examples:
            turns += [Turn("user", request), Turn("assistant", answer)]
        try:
            reply = self._ask(
                ChatRequest((*turns, Turn("user", prompt.request)), prompt.limit, prompt.lead)
            )
        except TrialError as error:
            return Written(error=str(error))
        text = prompt.lead + reply.text if reply.was_opened else reply.text
        return Written(text=text.strip(), cut_off=reply.stop == "length")

    def _answer(self, question: str) -> Written:
        try:
            reply = self._ask(question_request(Style(), _NOTHING, question))
        except TrialError as error:
            return Written(error=str(error))
        return Written(text=read_answer(Style(), reply).text)

    def _ask(self, request: ChatRequest) -> ChatReply:
        """A model that reasons spends a short limit on that, and from then on gets a long one."""
        if not self._reasons:
            with suppress(TrialError):
                return self._server.reply(request, timed=False)
        roomy = replace(request, limit=request.limit + _THINKING_TOKENS)
        reply = self._server.reply(roomy, timed=False)
        self._reasons = True
        return reply
