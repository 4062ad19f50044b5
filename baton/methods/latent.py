"""`latent`: LatentMAS's latent steps (Zou et al., 2025, https://arxiv.org/abs/2511.20639)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, Self

from pydantic import Field, model_validator

from baton.fitting.synthetic_questions import Item, answer_logits
from baton.kv.cache import Cache, Past, next_position
from baton.kv.linalg import solve_ridge
from baton.lazy import Tensor, functional, torch
from baton.memo import cached_on_first_argument
from baton.models.backends.session import SharedSession
from baton.models.model import Model
from baton.models.prompt import Prompt, prompt_for
from baton.models.spec import Style
from baton.steps.context import StepContext
from baton.steps.step import Form, MaybeAware, Size, Trait
from baton.text.source import Text

RealignmentName = Literal["matrix", "expected", "none"]
Realignment = Callable[[Tensor, Tensor], Tensor]
"""From a position's last hidden state and its logits to the next input embedding."""

_REQUEST = "Think about the facts above that another agent will need."
_FOCUS = " It must answer this question: {}"
_REQUEST_TOKENS = 24
# A mean over the whole vocabulary, or a rescaled one, can be unlike any token and ruin the reply.
_MIXED_TOKENS = 10
_RIDGE = 1e-5
_ROWS_AT_ONCE = 8192

_PROBE_TEXT = "The ferry to Skarvo leaves from the north pier. Its captain is Ines Halloran."
_PROBE_ANSWERS = {"Who is the captain?": "Ines Halloran", "Where does it go?": "Skarvo"}
_PROBE_STEPS = 10
# The paper's rule stands unless it costs the probe's answers this many more nats for each token.
_UNREADABLE_NATS = 0.25


class Latent(MaybeAware):
    """Append latent thoughts: steps in which the model reads its own hidden state (LatentMAS).

    Departures: one agent thinks, not three, and by another rule if it cannot read the paper's.
    """

    name = "latent"
    takes = gives = Form.CACHE
    fidelity = "adapted"
    is_experimental = True
    needs = (Trait.OWN_CACHE, Trait.EVEN_HEADS)
    spoils = (Trait.ONLY_TOKENS,)
    changes_rows = True

    steps: int = Field(default=20, ge=0, le=4096)
    """How many latent steps to take. With 0 the plain cache is sent."""
    send: Literal["all", "latent"] = "all"
    """Whether to send the text's cache with the request's and the latent steps' rows, or the steps'
    rows alone."""
    realign: Literal["auto", RealignmentName] = "auto"
    """How a hidden state becomes the next input: by the paper's `matrix`, as the `expected`
    embedding of the ten likeliest next tokens, or with `none` only rescaled. `auto` takes `matrix`
    if a probe shows that the model can read it, and otherwise `expected`."""

    @model_validator(mode="after")
    def _has_rows(self) -> Self:
        if self.send == "latent" and not self.steps:
            raise ValueError("expected at least one step, since only latent rows are sent")
        return self

    def prepare(self, context: StepContext) -> None:
        """Choose the realignment, and solve for it."""
        if self.steps:
            realignment(context.model, self._rule(context.model))

    def apply(self, cache: Cache, context: StepContext) -> Cache:
        """The cache with a turn of thought after it, or the latent steps' rows alone."""
        if not self.steps:
            context.note(self, latent_rows=0)
            return cache
        model, prompt, rule = context.model, context.sender_prompt, self._rule(context.model)
        context.note(self, latent_rows=self.steps, realign=rule)
        request = _request(model, prompt, _FOCUS.format(context.question) if self.aware else "")
        ending = prompt.reply_end if self.send == "all" else []
        realign = realignment(model, rule)
        rows = latent_rows(model, cache.with_prefix, request, self.steps, realign, ending)
        # They stand for no token of the text, so they are numbered from its end.
        rows = rows.numbered(len(cache.tokenized or ()))
        if self.send == "all":
            return cache.followed_by(rows)
        thoughts = (layer.sliced(slice(len(request), None)) for layer in rows.layers)
        return cache.followed_by(rows).with_layers(thoughts)

    def estimate(self, size: Size) -> Size:
        """One more row for each step, and those of the request."""
        if not self.steps:
            return size
        others = size.tokens + _REQUEST_TOKENS if self.send == "all" else 0
        return replace(size, tokens=self.steps + others)

    def _rule(self, model: Model) -> RealignmentName:
        return readable_rule(model) if self.realign == "auto" else self.realign


@cached_on_first_argument
def realignment(model: Model, name: RealignmentName) -> Realignment:
    """The named way to make a model's output an input."""
    inputs, outputs = model.backend.embedding_tables()
    length = float(inputs.norm(dim=1, dtype=torch.float32).mean())

    def expected(_: Tensor, logits: Tensor) -> Tensor:
        likeliest, tokens = logits.float().topk(_MIXED_TOKENS)
        return likeliest.softmax(-1).to(inputs.device) @ inputs[tokens].float()

    def rescaled(vector: Tensor) -> Tensor:
        return functional.normalize(vector.float(), dim=-1) * length

    if name == "expected":
        return expected
    if name == "matrix":
        matrix = _output_to_input(inputs, outputs)
        return lambda hidden, _: rescaled(hidden.float() @ matrix)
    return lambda hidden, _: rescaled(hidden)


@cached_on_first_argument
def readable_rule(model: Model) -> RealignmentName:
    """The paper's rule, unless the model then answers simple questions worse than with Baton's."""
    prompt = prompt_for(model.checkpoint, Style())
    text = model.extend((), prompt.prefix + prompt.tokenize(Text(text=_PROBE_TEXT)).ids)
    encode = model.checkpoint.encode
    items = [Item(prompt.question(ask), encode(answer)) for ask, answer in _PROBE_ANSWERS.items()]

    def loss(rule: RealignmentName) -> float:
        request, realign = _request(model, prompt), realignment(model, rule)
        thought = latent_rows(model, text, request, _PROBE_STEPS, realign, prompt.reply_end)
        logits = answer_logits(model, (*text, thought), items).cpu()
        answers = torch.tensor([token for item in items for token in item.answer])
        return float(functional.cross_entropy(logits, answers).nan_to_num(torch.inf))

    return "matrix" if loss("matrix") < loss("expected") + _UNREADABLE_NATS else "expected"


def latent_rows(
    model: Model,
    past: Past,
    request: Sequence[int],
    steps: int,
    realign: Realignment,
    ending: Sequence[int] = (),
) -> Cache:
    """The rows of a request, of so many latent steps after it, and of the tokens that end them."""
    tokens = len(request) + steps + len(ending)
    model.checkpoint.check_cache_fits("the text", next_position(past) + tokens)
    session = SharedSession(model.backend, [past])
    logits, trace = session.trace(request)
    for _ in range(steps):
        logits, trace = session.trace([0], embeddings=realign(trace.hidden, logits[-1])[None])
    return session.prefill(ending) if ending else session.export()


def _request(model: Model, prompt: Prompt, focus: str = "") -> list[int]:
    return model.checkpoint.encode(prompt.paragraph(_REQUEST + focus)) + prompt.turn_end


def _output_to_input(inputs: Tensor, outputs: Tensor) -> Tensor:
    """The ridge regression of each token's input embedding on its output embedding."""
    gram, cross = torch.zeros(2, inputs.shape[1], inputs.shape[1], device=inputs.device)
    batches = zip(outputs.split(_ROWS_AT_ONCE), inputs.split(_ROWS_AT_ONCE), strict=True)
    for written, read in batches:
        gram.addmm_(written.float().T, written.float())
        cross.addmm_(written.float().T, read.float())
    return solve_ridge(gram, cross, _RIDGE)
