"""What a scenario file may say."""

import operator
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from baton.models.server_spec import Concurrency, ServerSpec, Timeout
from baton.models.spec import BackendName, DtypeName, ServerName
from baton.record import Record
from baton.study.link import Link
from baton.study.price import Price
from baton.study.tasks.rows import Filled
from baton.study.tasks.task import Task

_LOCAL_KEYS = {"device", "dtype", "fit_with"}
_SERVER_KEYS = {
    "openai": {"url", "api_key_env", "tokenizer", "concurrency", "timeout_s", "reasoning_effort"},
    "llama.cpp": {"url", "slots", "api_key_env", "timeout_s"},
}
"""The keys that each server takes, besides `model`, `backend` and `price`."""


class End(Record):
    """The sender, the receiver or the judge."""

    model: Filled | None = None
    """A Hugging Face name or a folder. With `backend: openai`, the server's name for the model."""
    backend: Literal[BackendName, ServerName] = "auto"
    """What runs the model. `auto` is MLX on Apple silicon, and torch elsewhere."""
    device: str = "auto"
    """Where a local model runs, such as `cpu` or `cuda:1`. `auto` is CUDA if there is one."""
    dtype: DtypeName = "auto"
    """What a local model computes in. On torch, `auto` is bfloat16 where the hardware has it, and
    otherwise float32."""
    fit_with: Filled | None = None
    """As the scenario's `fit_with`, for this end alone."""
    price: Price | None = None
    """What this end's tokens cost."""
    url: Filled | None = None
    """A server's address. An OpenAI-compatible one usually ends in `/v1`."""
    slots: Filled | None = None
    """With `backend: llama.cpp`, the server's `--slot-save-path`."""
    api_key_env: Filled | None = None
    """The environment variable that holds a server's key. Its name must end in `_API_KEY`."""
    tokenizer: Filled | None = None
    """With `backend: openai`, the Hugging Face name or folder of the tokenizer that budgets are
    counted in. Without it they are estimated."""
    concurrency: Concurrency | None = None
    """With `backend: openai`, how many untimed requests may be under way: by default 32."""
    timeout_s: Timeout | None = None
    """How many seconds a server may stay silent: by default 600."""
    reasoning_effort: Filled | None = None
    """With `backend: openai`, passed on as it is, for a model that reasons."""

    @property
    def server(self) -> ServerSpec | None:
        """How its server is reached, if it has one."""
        if self.backend not in get_args(ServerName):
            return None
        given = self.model_dump(include=set(ServerSpec.model_fields), exclude_none=True)
        return ServerSpec.model_construct(**given)

    @property
    def is_text_only(self) -> bool:
        """Whether text is all that goes in and out of its model."""
        return self.backend == "openai"

    @model_validator(mode="after")
    def _suits_its_backend(self) -> Self:
        given = self.model_dump(exclude_defaults=True).keys() - {"model", "backend", "price"}
        if unused := given - _SERVER_KEYS.get(self.backend, _LOCAL_KEYS):
            raise ValueError(f"`{min(unused)}` has no effect with `backend: {self.backend}`")
        if server := self.server:
            if not self.url:
                raise ValueError(f"`backend: {self.backend}` needs the server's `url`")
            if self.backend == "llama.cpp" and not self.slots:
                raise ValueError(
                    "`backend: llama.cpp` needs `slots`, the server's --slot-save-path"
                )
            server.check()
        return self


class Settings(Record):
    """A scenario's keys, checked. Its methods are checked apart, by their steps."""

    model: Filled | None = None
    """The model at both ends: a Hugging Face name or a folder."""
    sender: End = End()
    """The sender's own model, and how it is run."""
    receiver: End = End()
    """The receiver's own model, and how it is run."""
    link: Link = Link()
    """The network between the two: its figures, or a name. By default `datacentre`."""
    task: Task
    """The documents or conversations, and their questions."""
    methods: Annotated[list[Any], Field(min_length=1)]
    """The methods to compare. `text` is run even if it is not listed."""
    calibration: Task | None = None
    """The text that artefacts are fitted on: any form of `task`, or a file's name. Without it the
    receiver's model writes its own."""
    fit_with: Filled | None = None
    """The unquantized original of an MLX-quantized model. Fitting runs on torch, which cannot load
    the quantized one."""
    fidelity: bool = False
    """Whether to measure `kl` too, and how well a conversation's tokens are evicted."""
    answer_tokens: Annotated[int, Field(ge=1, le=4096)] | None = None
    """The longest answer: by default 24, but 256 for long replies, and some data sets have their
    own."""
    prompt: Filled | None = None
    """Replaces the receiver's instruction. It may hold `{text}` and `{question}`."""
    # Left out where unset, so that an earlier run's record of its settings still holds.
    judge: End | None = Field(default=None, exclude_if=operator.not_)
    """A model that scores the replies."""
    scorer: Filled | None = Field(default=None, exclude_if=operator.not_)
    """The name of a plugin's function that scores the replies."""

    @field_validator("judge")
    @classmethod
    def _can_judge(cls, judge: End | None) -> End | None:
        if judge is None:
            return None
        if not judge.model:
            raise ValueError("it needs a `model`")
        if judge.backend == "llama.cpp":
            raise ValueError("a judge reads only text: reach llama-server with `backend: openai`")
        if judge.fit_with or judge.price:
            raise ValueError(f"`{'price' if judge.price else 'fit_with'}` has no effect on a judge")
        return judge

    @model_validator(mode="after")
    def _has_one_score(self) -> Self:
        if self.judge and self.scorer:
            raise ValueError("`judge` and `scorer` would each give the score: keep one")
        return self

    @model_validator(mode="after")
    def _has_both_models(self) -> Self:
        if not self.model and not (self.sender.model and self.receiver.model):
            raise ValueError("`model` is missing: name one for both ends, or one for each")
        return self
