"""`summary`: the sender's model summarises the source."""

from typing import Annotated, Self

from pydantic import StringConstraints, model_validator

from baton.errors import TooLongError
from baton.steps.chunks import in_fewest_chunks
from baton.steps.context import StepContext
from baton.steps.generation import Generation, check_reply_fits, prepare_replies, write_reply
from baton.steps.step import Budgeted, MaybeAware
from baton.text.instruction import QUESTION, TEXT
from baton.text.sentences import even_spans
from baton.text.source import BETWEEN_TURNS, Text

_REQUEST = "Summarise the {kind} above in about {{words}} words. Keep its names, numbers and dates."
_FOCUS = f" Keep what is needed to answer this question: {QUESTION}"
_WORDS = "{words}"
_WORDS_PER_TOKEN = 0.7
# Shorter summaries of chunks would say too little to be joined, so theirs are summarised again.
_SHORTEST_PART_TOKENS = 128


class Summary(Text):
    """A text that the sender's model wrote about the source."""


class Summarise(Budgeted, MaybeAware):
    """Send a summary that the sender's model writes, cut off at the budget."""

    name = "summary"
    wp30 = "A4"
    caps_generation = True
    request_tokens = 50

    prompt: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] | None = None
    """Your own request for the summary. It may hold `{text}`, `{words}` and `{question}`."""

    @model_validator(mode="after")
    def _has_places_that_can_be_filled(self) -> Self:
        if self.prompt and self.prompt.count(TEXT) > 1:
            raise ValueError(f"`prompt` may hold {TEXT} only once")
        if self.prompt and QUESTION in self.prompt and not self.aware:
            raise ValueError(f"a `prompt` with {QUESTION} needs `aware: true`")
        return self

    def prepare(self, context: StepContext) -> None:
        """Prefill the chat template's start, which is the same for every text."""
        prepare_replies(context)

    def apply(self, source: Text, context: StepContext) -> Summary:
        """The summary."""
        written: list[Generation] = []
        text = self._summary(source, context, written)
        Generation.total(text, written).note(self, context, generations=len(written))
        return Summary(text=text)

    def _summary(self, source: Text, context: StepContext, written: list[Generation]) -> str:
        """Of the whole source if that fits. Its chunks' summaries are joined, or summarised."""
        budget = context.allowance(self.budget)

        def read(count: int) -> tuple[list[str], bool]:
            parts, limit, is_final = [source], budget, True
            if count > 1:
                spans = even_spans(source.text, count)
                parts = [Text(text=source.text[start:end].strip()) for start, end in spans]
                share = budget // count - len(context.checkpoint.encode(BETWEEN_TURNS))
                limit = min(max(share, _SHORTEST_PART_TOKENS), budget)
                is_final = limit == share
            requests = [self._request(part, context, limit) for part in parts]
            for part, request in requests:
                check_reply_fits(context, part, request, limit)
            for part, request in requests:
                written.append(write_reply(context, part, request, limit))
            return [each.text for each in written[-len(parts) :]], is_final

        summaries, is_final = in_fewest_chunks(context, source.text, read)
        joined = BETWEEN_TURNS.join(filter(None, summaries))
        if is_final or not joined:
            return joined
        if len(joined) >= len(source.text):
            raise TooLongError(f"{context.checkpoint.name} has too short a window to summarise in")
        return self._summary(Text(text=joined), context, written)

    def _request(self, source: Text, context: StepContext, limit: int) -> tuple[Text, str]:
        """What the model reads, and the request that follows it."""
        prompt = self.prompt or _REQUEST.format(kind="conversation" if source.turns else "text")
        if self.aware and QUESTION not in prompt:
            prompt += _FOCUS

        def filled(words: str) -> str:
            words = words.replace(_WORDS, str(max(1, round(limit * _WORDS_PER_TOKEN))))
            return words.replace(QUESTION, context.question) if self.aware else words

        preface, place, request = prompt.rpartition(TEXT)
        if place:
            source = Text(text=filled(preface) + source.text)
        return source, filled(request.lstrip())
