"""What a step has to work with, besides its input."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeVar

from baton.errors import TrialError
from baton.kv.cache import Cache, Past
from baton.models.checkpoint import check_shared_tokens
from baton.models.prompt import Prompt, prompt_for
from baton.models.spec import Style
from baton.observations import Fact, Note, RetentionSnapshot
from baton.steps.budget import Budget
from baton.steps.timer import WorkTimer
from baton.text.source import Text

if TYPE_CHECKING:
    from baton.fitting.artefact import Artefact
    from baton.models.checkpoint import Checkpoint
    from baton.models.model import Model
    from baton.models.tokenized import TokenizedSource
    from baton.servers.client import ChatServer
    from baton.steps.step import Step

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class StepContext:
    """A step's second argument, in a simulated run and in a user's own program alike."""

    model: Model
    """The sender's model. With a `server`, it has a checkpoint and no weights."""
    receiver: Checkpoint
    """The receiver's tokenizer and shape. Its weights are not loaded here."""
    timer: WorkTimer
    style: Style = field(default_factory=Style)
    artefacts: Mapping[str, Artefact] = field(default_factory=dict)
    """What fitted steps have made, each under its step's `recipe`."""
    receiver_fingerprint: str = ""
    prefix_ids: tuple[int, ...] = ()
    """The start of the receiver's prompt, which a cache follows."""
    sources: tuple[Text, ...] = ()
    """The documents that the sender holds. The first is the one that is asked about."""
    source_tokens: int = 0
    """The first one's length, in the receiver's tokens."""
    asked: str | None = None
    """The question, which only a query-aware step is given."""
    given: Mapping[str, str] = field(default_factory=dict)
    """Ready-made hand-offs, which only a method that starts with `given` has."""
    audits: bool = False
    """Whether steps also measure themselves against the full cache."""
    show: Callable[[RetentionSnapshot], None] = lambda snapshot: None
    """Tells the screen which of a conversation's tokens are still held, as it is read."""
    server: ChatServer | None = None
    """What writes for the sender, if its model is on a server."""

    @property
    def checkpoint(self) -> Checkpoint:
        """The sender's tokenizer and shape."""
        return self.model.checkpoint

    @property
    def prompt(self) -> Prompt:
        """How the receiver is asked."""
        return prompt_for(self.receiver, self.style)

    @property
    def sender_prompt(self) -> Prompt:
        """The prompt in the sender's own chat template, for what its model is to reply to."""
        return prompt_for(self.checkpoint, self.style)

    @property
    def prefix(self) -> Past:
        """The sender's rows for what comes before the source in the receiver's prompt."""
        return self.model.prefix(self.prefix_ids)

    @property
    def source(self) -> Text:
        """The document that is asked about."""
        return self.sources[0]

    @property
    def question(self) -> str:
        """The question, for a step whose `reads_question` is true."""
        if self.asked is None:
            raise TrialError("a step that is not query-aware asked for the question")
        return self.asked

    def question_ids(self) -> tuple[list[int], list[int]]:
        """The receiver's tokens that lead up to the question, and the question's own."""
        lead, asking = self.prompt.lead, self.prompt.asking(self.question)
        check_shared_tokens(self.checkpoint, self.receiver, [*lead, *asking])
        return lead, asking

    def allowance(self, budget: Budget) -> int:
        """The budget in tokens, for this source."""
        return budget.tokens(self.source_tokens)

    def note(self, step: Step, **facts: Fact) -> None:
        """Put facts about a step's work in the transcript and on the screen."""
        self.timer.note(Note(step=step.name, facts=facts))

    def measure(self, step: Step, measures: dict[str, float]) -> None:
        """Put figures in the results, which average them over documents."""
        self.timer.note(Note(step=step.name, measures=measures))

    def shared(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Compute once for each document. Every method that asks is charged the whole time."""
        return self.timer.shared(key, compute)

    def reading(self, source: Text, read: Callable[[], Result], key: Hashable = None) -> Result:
        """Run a prefill, and book it to `read_s` if it is of one of the sender's documents.

        Methods that give the same `key` share it. A text that an earlier step made is read anew.
        """
        if source not in self.sources:
            return read()

        def timed() -> Result:
            with self.timer.phase("read_s"):
                return read()

        return timed() if key is None else self.shared((source, key), timed)

    def read_tokens(self, source: Text, prefix: Past, tokenized: TokenizedSource) -> Past:
        """The rows of a prefix and a text, shared among all steps that read the same tokens."""
        ids = tuple(tokenized.ids)
        return self.reading(source, lambda: self.model.extend(prefix, ids), key=(prefix, ids))

    def tokenize(self, source: Text) -> TokenizedSource:
        """The text in the receiver's chat template, as it follows the prompt's prefix."""
        if not source.text:
            raise TrialError("there is no text left to make a cache of")
        with self.model.backend.clock.paused():
            self.prompt.check_fits(source)
        tokenized = self.prompt.tokenize(source)
        check_shared_tokens(self.checkpoint, self.receiver, {*self.prefix_ids, *tokenized.ids})
        for checkpoint in (self.checkpoint, self.receiver):
            checkpoint.check_cache_fits("the text", len(self.prefix_ids) + len(tokenized))
        return tokenized

    def prefill(self, source: Text) -> Cache:
        """The KV cache of a text, as the receiver's own prompt would hold it."""

        def prefilled() -> Cache:
            tokenized = self.tokenize(source)
            cache = self.read_tokens(source, self.prefix, tokenized)[-1]
            assert isinstance(cache, Cache)
            return self.labelled(cache, tokenized)

        return self.shared((source, "cache"), prefilled) if source in self.sources else prefilled()

    def labelled(self, rows: Cache, tokenized: TokenizedSource) -> Cache:
        """Rows just prefilled, with their model's fingerprint, their prefix and their tokens."""
        return replace(
            rows.numbered(0),
            fingerprint=self.checkpoint.fingerprint,
            prefix=self.prefix,
            tokenized=tokenized,
        )
