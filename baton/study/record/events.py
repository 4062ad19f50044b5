"""The events of a transcript. The screen, the results and the report are all functions of them."""

from typing import Annotated, Literal

from pydantic import Field

from baton.models.spec import ModelSpec, Style
from baton.observations import (
    AgentInfo,
    ArtefactInfo,
    Caps,
    ConversationTokens,
    Note,
    RetentionMap,
    RetentionSnapshot,
    Stop,
    Usage,
    Work,
)
from baton.record import Record
from baton.study.link import Link
from baton.study.price import Price
from baton.study.scores import Metric, Scores
from baton.study.tasks.document import Question
from baton.study.tasks.sample import Sample
from baton.text.source import Role

FORMAT_VERSION = 3


class _Event(Record):
    at: float = 0
    """Seconds since the run started or was resumed, by the channel's clock."""


class MethodInfo(Record):
    """What the record needs to know of a method."""

    label: str
    wp30: str
    fidelity: str
    aware: bool
    sends_cache: bool
    is_hand_off: bool = True
    caps: Caps
    recipes: tuple[str, ...] = ()
    """The artefacts that it needs."""
    asked_for: bool = True
    """False for `text` where it was not listed, and runs only as the baseline."""
    usage: Usage | None = None
    """Recorded so that a report need not load a plugin. Baton 0.3.0 did not record it."""


class Invocation(Record):
    """The options that a run was given, with paths that hold from any working directory."""

    scenario: str
    overrides: tuple[str, ...] = ()
    record_all: bool = False


class ReceiverInfo(Record):
    """What is needed to set up the run's receiver again."""

    model: ModelSpec
    style: Style
    plugins: tuple[str, ...] = ()
    artefacts: dict[str, str] = Field(default_factory=dict)
    takes_caches: bool


class RunStarted(_Event):
    """The first event, repeated wherever the run was resumed."""

    event: Literal["run_started"] = "run_started"
    format: int
    scenario: str
    task: str = ""
    """The name of the file or folder that the documents came from, or of their generator."""
    identity: dict[str, str] | str
    """The named parts that must not change if it is resumed. Up to 0.2.0, it was one digest."""
    invocation: Invocation | None = None
    methods: tuple[MethodInfo, ...]
    documents: int
    link: Link
    sender_model: str
    receiver: ReceiverInfo
    fidelity: bool
    environment: dict[str, str]
    prices: dict[Role, Price] = Field(default_factory=dict)
    judge: str | None = None
    scorer: str | None = None
    """The model or the plugin's function that gives `score`, if either does."""
    judged_against_text: bool = False
    """Whether the judge, for want of gold answers, holds replies to those from the full text."""
    questions_by: tuple[str, ...] = ()
    """The models that wrote some of its questions."""
    asked_anew: tuple[int, ...] = ()
    """The documents whose questions were edited, so that their trials so far count no more."""
    sample: Sample | None = None
    """For a folder or a glob, the files that were read and those that were left out."""


class Status(_Event):
    """What the run is waiting for, in words for the screen."""

    event: Literal["status"] = "status"
    text: str


class ArtefactReady(_Event):
    """An artefact has been fitted, or found in the cache."""

    event: Literal["artefact_ready"] = "artefact_ready"
    artefact: ArtefactInfo


class AgentsReady(_Event):
    """A sender and a receiver have loaded their models and shaken hands."""

    event: Literal["agents_ready"] = "agents_ready"
    agents: dict[Role, AgentInfo]
    handshake_bytes: int


class JudgeReady(_Event):
    """The judge has loaded its model, or reached its server."""

    event: Literal["judge_ready"] = "judge_ready"
    judge: AgentInfo


class DocumentStarted(_Event):
    """The sender has been given the document of the trials that follow."""

    event: Literal["document_started"] = "document_started"
    document: int
    title: str
    excerpt: str
    tokens: int
    bytes: int
    questions: tuple[Question, ...]
    metric: Metric
    conversation: ConversationTokens | None = None


class TrialStarted(_Event):
    """A method is about to be tried on a document."""

    event: Literal["trial_started"] = "trial_started"
    document: int
    method: int


class QuestionPosed(_Event):
    """The receiver has been asked a question of the latest trial."""

    event: Literal["question_posed"] = "question_posed"
    question: int


class Crossed(_Event):
    """A message of the latest trial crossed the link. It is recorded once it has been taken in."""

    event: Literal["crossed"] = "crossed"
    down: bool
    kind: str
    bytes: int
    encryption_bytes: int = 0
    """What encryption added between two hosts. It is no part of `bytes`."""
    question: int | None = None
    """None for a blind payload, which serves every question."""
    making: Work
    taking_s: float
    fetched_bytes: int = 0
    progress: float | None = None
    """How much of a cache has arrived, from 0 to 1."""
    preview: str = ""
    digest: str | None = None
    """Names its file among the run's payloads, if it was kept."""


class Noted(_Event):
    """What the latest trial's steps, or its receiver, said of their own work."""

    event: Literal["noted"] = "noted"
    question: int | None = None
    notes: tuple[Note, ...] = ()
    kept: RetentionMap | None = None


class Evicted(_Event):
    """The latest trial's sender has read a conversation this far."""

    event: Literal["evicted"] = "evicted"
    held: RetentionSnapshot


class FirstToken(_Event):
    """How long the latest trial took to start its first answer."""

    event: Literal["first_token"] = "first_token"
    receiver_s: float
    """From the last message to the first token of the first answer, outside any batch."""
    wall_s: float
    """What the channel saw pass from the trial's start, to the first token."""
    reading_s: float = 0
    """How much of that the sender spent on reading the source."""


class Drafted(_Event):
    """The latest trial's answers as far as they are written, by question."""

    event: Literal["drafted"] = "drafted"
    drafts: dict[int, str]


class Outcome(Record):
    """What came of one question."""

    answer: str | None = None
    tokens: int = 0
    tokens_in: int = 0
    """Its whole prompt, less what came as a cache. Baton 0.2.0 did not record it."""
    stop: Stop | None = None
    scores: Scores | None = None
    kl: float | None = None
    kl_tokens: int = 0
    survived: bool | None = None
    """Whether a gold answer is in the words that were sent, or whose rows were."""
    error: str | None = None
    judge_error: str | None = None
    """Why the judge or the scorer gave the answer no `score`."""


class TrialFinished(_Event):
    """Every question of a trial has its outcome."""

    event: Literal["trial_finished"] = "trial_finished"
    document: int
    method: int
    outcomes: tuple[Outcome, ...]


class MethodDropped(_Event):
    """A method is tried on no more documents, unless later trials bring it level again."""

    event: Literal["method_dropped"] = "method_dropped"
    method: int
    reason: str
    """Why, as a clause: `it is slower than text`."""


class RunEnded(_Event):
    """The last event, unless the run was killed."""

    event: Literal["run_ended"] = "run_ended"
    status: Literal["done", "failed", "interrupted"]
    error: str = ""
    peak_memory_bytes: dict[str, int] = Field(default_factory=dict)


Event = Annotated[
    RunStarted
    | Status
    | ArtefactReady
    | AgentsReady
    | JudgeReady
    | DocumentStarted
    | TrialStarted
    | QuestionPosed
    | Crossed
    | Noted
    | Evicted
    | FirstToken
    | Drafted
    | TrialFinished
    | MethodDropped
    | RunEnded,
    Field(discriminator="event"),
]
