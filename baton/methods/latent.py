"""`latent`: LatentMAS's latent steps (Zou et al., 2025, https://arxiv.org/abs/2511.20639)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, Self

from pydantic import Field, model_validator

from baton.kv.cache import Cache, Past, next_position
from baton.kv.linalg import solve_ridge
from baton.lazy import Tensor, functional, torch
from baton.memo import cached_on_first_argument
from baton.models.backends.session import SharedSession
from baton.models.model import Model
from baton.steps.context import StepContext
from baton.steps.step import Form, MaybeAware, Size, Trait

RealignmentName = Literal["matrix", "expected", "none"]
Realignment = Callable[[Tensor, Tensor], Tensor]
"""From a position's last hidden state and its logits to the next input embedding."""

_REQUEST = "Think about the facts above that another agent will need."
_FOCUS = " It must answer this question: {}"
_RIDGE = 1e-5
_ROWS_AT_ONCE = 8192


class Latent(MaybeAware):
    """Append latent thoughts: steps in which the model reads its own hidden state (LatentMAS).

    Departures: one agent thinks, not three, and the rows of its request are not sent.
    """

    name = "latent"
    takes = gives = Form.CACHE
    fidelity = "adapted"
    needs = (Trait.OWN_CACHE, Trait.EVEN_HEADS)
    spoils = (Trait.ONLY_TOKENS,)
    changes_rows = True

    steps: int = Field(default=20, ge=0, le=4096)
    """How many latent steps to take. With 0 the plain cache is sent."""
    send: Literal["all", "latent"] = "all"
    """Whether to send the text's cache with the latent steps' rows, or those rows alone."""
    realign: RealignmentName = "matrix"
    """How a hidden state becomes the next input: by the paper's `matrix`, as the `expected`
    embedding of the next token, or with `none` only rescaled."""

    @model_validator(mode="after")
    def _has_rows(self) -> Self:
        if self.send == "latent" and not self.steps:
            raise ValueError("expected at least one step, since only latent rows are sent")
        return self

    def prepare(self, context: StepContext) -> None:
        """Solve for the realignment."""
        realignment(context.model, self.realign)

    def apply(self, cache: Cache, context: StepContext) -> Cache:
        """The cache with the latent steps' rows after it, or those rows alone."""
        context.note(self, latent_rows=self.steps)
        if not self.steps:
            return cache
        model, prompt = context.model, context.sender_prompt
        asked = _FOCUS.format(context.question) if self.aware else ""
        request = context.checkpoint.encode(prompt.paragraph(_REQUEST + asked)) + prompt.turn_end
        realign = realignment(model, self.realign)
        thoughts = latent_rows(model, cache.with_prefix, request, self.steps, realign)
        # They stand for no token of the text, so they are numbered from its end.
        thoughts = thoughts.numbered(len(cache.tokenized or ()))
        if self.send == "all":
            return cache.followed_by(thoughts)
        return replace(cache.followed_by(thoughts), layers=thoughts.layers)

    def estimate(self, size: Size) -> Size:
        """One more row for each step."""
        return replace(size, tokens=self.steps + (size.tokens if self.send == "all" else 0))


@cached_on_first_argument
def realignment(model: Model, name: RealignmentName) -> Realignment:
    """The named way to make a model's output an input, of an embedding's usual length."""
    inputs, outputs = model.backend.embedding_tables()
    length = float(inputs.norm(dim=1, dtype=torch.float32).mean())

    def rescaled(vector: Tensor) -> Tensor:
        return functional.normalize(vector.float(), dim=-1) * length

    if name == "expected":
        return lambda _, logits: rescaled(logits.float().softmax(-1).to(inputs) @ inputs)
    if name == "matrix":
        matrix = _output_to_input(inputs, outputs)
        return lambda hidden, _: rescaled(hidden.float() @ matrix)
    return lambda hidden, _: rescaled(hidden)


def latent_rows(
    model: Model, past: Past, request: Sequence[int], steps: int, realign: Realignment
) -> Cache:
    """The rows of so many steps after a request. The request's own are left out."""
    model.checkpoint.check_cache_fits("the text", next_position(past) + len(request) + steps)
    asked = SharedSession(model.backend, [past])
    logits, trace = asked.trace(request)
    thinking = SharedSession(model.backend, [(*past, asked.export())])
    for _ in range(steps):
        logits, trace = thinking.trace([0], embeddings=realign(trace.hidden, logits[-1])[None])
    return thinking.export()


def _output_to_input(inputs: Tensor, outputs: Tensor) -> Tensor:
    """The ridge regression of each token's input embedding on its output embedding."""
    gram, cross = torch.zeros(2, inputs.shape[1], inputs.shape[1], device=inputs.device)
    batches = zip(outputs.split(_ROWS_AT_ONCE), inputs.split(_ROWS_AT_ONCE), strict=True)
    for written, read in batches:
        gram.addmm_(written.float().T, written.float())
        cross.addmm_(written.float().T, read.float())
    return solve_ridge(gram, cross, _RIDGE)
