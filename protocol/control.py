"""The unmetered requests that the channel makes of an agent, and the envelope of their replies.

A `Request[T]` gets exactly one final `Reply`, which holds a `T` or a failure. Replies that hold
progress may come before it. No request to the receiver has a field for the source, the method or a
gold answer, and none to the sender has one for a question. Agents report durations, never clock
times. What only another host needs is in `protocol.network.requests`.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from baton.errors import InputError, ServerError, TrialError, first_fault
from baton.labels import StepSpec
from baton.models.model_files import located
from baton.models.spec import ModelSpec, Style
from baton.observations import (
    AgentInfo,
    ArtefactInfo,
    ConversationTokens,
    Note,
    RetentionMap,
    RetentionSnapshot,
    Stop,
    Work,
)
from baton.record import Record
from baton.text.source import Text
from protocol.errors import ProtocolError
from protocol.framing import Packet

Result = TypeVar("Result")


class Completion(Record):
    """The receiver's answer to one question."""

    trial: int
    question: int
    text: str
    tokens: int = 0
    tokens_in: int = 0
    """The tokens of its whole prompt, less those that came as a cache."""
    stop: Stop | None = None
    """Why the answer ended, or None while it is being written."""
    error: str | None = None
    kl: float | None = None
    kl_tokens: int = 0


class Progress(Record):
    """News from an agent that is still working on a request."""

    status: str = ""
    drafts: tuple[Completion, ...] = ()
    held: RetentionSnapshot | None = None


OnProgress = Callable[[Progress], None]


class Reply(Packet):
    """The one envelope for all that an agent says: progress, a failure, or else the result."""

    family: ClassVar[dict[str, type[Any]]] = {}
    kind = "reply"

    result: Any = None
    progress: Progress | None = None
    error: str | None = None
    bad_input: bool = False
    """Whether the error lies in what the user gave."""
    server_lost: bool = False
    """Whether the error is that the agent's server cannot be used any more."""


class Request(Packet, Generic[Result]):
    """Something for an agent to do. The type parameter is the type of its result."""

    family: ClassVar[dict[str, type[Any]]] = {}

    def result_of(self, reply: Reply) -> Result:
        """The validated result in this request's final reply. A failure in it is raised."""
        if reply.error is not None:
            if reply.server_lost:
                raise ServerError(reply.error)
            raise (InputError if reply.bad_input else TrialError)(reply.error)
        try:
            result: Result = _result_adapter(type(self)).validate_python(reply.result)
        except ValidationError as error:
            problem = first_fault(error)
            raise ProtocolError(f"the reply to {self.kind} is malformed: {problem}") from error
        return result


@cache
def _result_adapter(request: type[Request[Any]]) -> TypeAdapter[Any]:
    bases = (base for base in request.__mro__ if issubclass(base, Request))
    (result,) = (each for base in bases for each in base.__pydantic_generic_metadata__["args"])
    return TypeAdapter(result)


class Setup(Request[AgentInfo]):
    """An agent's first request: all that it needs to load."""

    model: ModelSpec
    style: Style
    plugins: tuple[str, ...] = ()
    artefacts: dict[str, str] = Field(default_factory=dict)
    """Files, by the name of the recipe that made each."""

    def localise(
        self, plugins: Iterable[object], artefacts: Mapping[str, object], model: str | None = None
    ) -> Self:
        """A setup from another host or an earlier run, with the paths of this host.

        Models are found again by name, and `model` names another for the agent to load.
        """
        here: dict[str, Any] = {
            "plugins": tuple(map(str, plugins)),
            "artefacts": {recipe: str(file) for recipe, file in artefacts.items()},
        }
        for field, spec in self:
            if isinstance(spec, ModelSpec):
                name = model if model and field == "model" else spec.name
                here[field] = located(spec.model_copy(update={"name": name}))
        return self.model_copy(update=here)


class SenderSetup(Setup):
    """The sender's setup, with every method that it will be asked to run."""

    kind = "sender_setup"

    receiver: ModelSpec
    methods: tuple[tuple[StepSpec, ...], ...]
    fidelity: bool = False
    """Whether steps also measure themselves against the full cache."""


class ReceiverSetup(Setup):
    """The receiver's setup, which tells nothing of the methods but whether any sends a cache."""

    kind = "receiver_setup"

    takes_caches: bool
    checks_fingerprints: bool = True
    """False where recorded payloads are read again, whose model is checked against the record."""


class Fitted(Record):
    """Every artefact that a run needs."""

    artefacts: tuple[ArtefactInfo, ...]


class Fit(Request[Fitted]):
    """The fitter's only request: make whatever these methods need and the artefact cache lacks."""

    kind = "fit"

    setup: SenderSetup
    calibration: tuple[Text, ...]
    fit_with: dict[str, ModelSpec] = Field(default_factory=dict)
    """Unquantized twins, by the role whose checkpoint they stand in for."""


class SourceInfo(Record):
    """A source's length in the receiver's tokens, and the tokens of a conversation."""

    tokens: int
    conversation: ConversationTokens | None = None


class SetSource(Request[SourceInfo]):
    """To the sender: the document of the trials that follow."""

    kind = "set_source"

    sources: tuple[Text, ...]
    """That one first, then any others that a step needs."""


class StartMethod(Request[None]):
    """To the sender: begin a trial of this method, by its position in the setup."""

    kind = "start_method"

    method: int
    given: dict[str, str] = Field(default_factory=dict)
    """Ready-made hand-offs, for a method that starts with `given`."""


class StartTrial(Request[None]):
    """To the receiver: begin a trial. Its number only labels the answers, and names no method."""

    kind = "start_trial"

    trial: int
    aware: bool
    kl: Literal["off", "reference", "compare"] = "off"


class Ask(Request[None]):
    """To the receiver: the next question."""

    kind = "ask"

    number: int
    question: str


class SendReport(Record):
    """Whether an agent sent a message, and what that took to make."""

    sent: bool
    work: Work
    reading_s: float = 0
    """What was really spent on reading the source just now, and not shared from earlier."""
    warm_up_s: float = 0
    """Spent on compiling kernels for new shapes, and left out of the other times."""
    notes: tuple[Note, ...] = ()
    kept: RetentionMap | None = None


class SendNext(Request[SendReport]):
    """To either agent: put your next message on the link, if you have one."""

    kind = "send_next"


class Receive(Request[float]):
    """To either agent: take one message from the link, and return the seconds spent on it."""

    kind = "receive"


class Enqueued(Record):
    """What it took to queue a question, and whether the queue should now be answered."""

    first_token_s: float
    batch_full: bool
    warm_up_s: float = 0
    """Spent on compiling kernels for new shapes, and left out of the other times."""
    notes: tuple[Note, ...] = ()


class Enqueue(Request[Enqueued]):
    """To the receiver: all that this question will get has arrived, so queue it."""

    kind = "enqueue"

    time_first_token: bool


class Generate(Request[tuple[Completion, ...]]):
    """To the receiver: answer every question in the queue."""

    kind = "generate"


class PeakMemory(Record):
    """The most memory that an agent has held so far."""

    process_bytes: int
    accelerator_bytes: int = 0


class GetMemory(Request[PeakMemory]):
    """To either agent: report your peak memory."""

    kind = "get_memory"
