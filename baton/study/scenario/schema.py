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
    backend: Literal[BackendName, ServerName] = "auto"
    device: str = "auto"
    dtype: DtypeName = "auto"
    fit_with: Filled | None = None
    price: Price | None = None
    url: Filled | None = None
    slots: Filled | None = None
    api_key_env: Filled | None = None
    tokenizer: Filled | None = None
    concurrency: Concurrency | None = None
    timeout_s: Timeout | None = None
    reasoning_effort: Filled | None = None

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
    sender: End = End()
    receiver: End = End()
    link: Link = Link()
    task: Task
    methods: Annotated[list[Any], Field(min_length=1)]
    calibration: Task | None = None
    fit_with: Filled | None = None
    fidelity: bool = False
    answer_tokens: Annotated[int, Field(ge=1, le=4096)] | None = None
    prompt: Filled | None = None
    # Left out where unset, so that an earlier run's record of its settings still holds.
    judge: End | None = Field(default=None, exclude_if=operator.not_)
    scorer: Filled | None = Field(default=None, exclude_if=operator.not_)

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
