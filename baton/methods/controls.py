"""Controls: the baselines that the other methods are judged against."""

from dataclasses import dataclass, replace

from baton.kv.cache import Cache
from baton.segment import Segment
from baton.steps.context import StepContext
from baton.steps.generation import write_answer
from baton.steps.step import Form, Payload, Size, Step, Trait
from baton.text.source import Text

_TYPICAL_ANSWER_TOKENS = 8
_TYPICAL_ASKING_TOKENS = 50


class WholeText(Step):
    """Send the text as it is."""

    name = "text"
    fidelity = "control"
    keeps_turns = True

    def apply(self, source: Text, context: StepContext) -> Text:
        """The source, unchanged."""
        return source


class WholeCache(Step):
    """Send the whole KV cache, in 16-bit floats."""

    name = "kv"
    takes = gives = Form.CACHE
    fidelity = "control"

    def apply(self, cache: Cache, context: StepContext) -> Cache:
        """The cache, unchanged."""
        return cache


class Nothing(Step):
    """Send nothing, to show what the receiver can answer unaided."""

    name = "none"
    gives = Form.PAYLOAD
    fidelity = "control"
    is_hand_off = False
    needs = (Trait.WHOLE_SOURCE,)

    def apply(self, source: Text, context: StepContext) -> Payload:
        """An empty payload."""
        return Payload([])

    def estimate(self, size: Size) -> Size:
        """No tokens."""
        return replace(size, tokens=0)


class WrongDocument(Step):
    """Start from another of the task's documents, to show whether the content mattered."""

    name = "wrong_document"
    fidelity = "control"
    is_hand_off = False
    needs = (Trait.WHOLE_SOURCE,)
    sources_needed = 2
    keeps_turns = True

    def apply(self, source: Text, context: StepContext) -> Text:
        """The task's next document."""
        return context.sources[1]


@dataclass(frozen=True)
class Answer(Segment):
    """The sender's own answer, which the receiver passes on without running its model."""

    text: str
    cut_off: bool


class SenderAlone(Step):
    """Have the sender's model answer the question, and send only its answer.

    The answer is one message, so its first token arrives with its last.
    """

    name = "sender_alone"
    gives = Form.PAYLOAD
    fidelity = "control"
    is_hand_off = False

    @property
    def reads_question(self) -> bool:
        """Always, since the sender answers it."""
        return True

    def apply(self, source: Text, context: StepContext) -> Payload:
        """The answer, asked for as the receiver's would be."""
        reply = write_answer(context, source)
        context.note(self, tokens_in=reply.tokens_in, tokens_out=reply.tokens_out)
        return Payload([Answer(reply.text, cut_off=reply.stop == "length")])

    def estimate(self, size: Size) -> Size:
        """A short answer."""
        return replace(
            size.rewritten(_TYPICAL_ANSWER_TOKENS, _TYPICAL_ASKING_TOKENS), is_answer=True
        )
