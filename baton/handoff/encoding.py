"""Running a method on a caller's tokens and cache, to make one part of a blob."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from baton.coding.codec import Codec, CodedCache
from baton.coding.raw import as_payload
from baton.errors import InputError
from baton.fitting.artefact import Artefact
from baton.handoff.blob import PIECE_FRAMING_BYTES, Blob, Part
from baton.kv.cache import Cache, Past, next_position
from baton.labels import format_label, parse_label
from baton.methods.controls import WholeCache
from baton.models.model import Model
from baton.models.tokenized import Token, TokenizedSource, common_start
from baton.segment import DropPrefix
from baton.steps.chain import Chain
from baton.steps.context import StepContext
from baton.steps.runner import Runner
from baton.steps.step import Form, Step, Trait
from baton.steps.timer import WorkTimer
from baton.text.source import Text

_LEAST_SINKS = 4
_UNREADABLE = {
    Trait.EVEN_HEADS: "leaves heads of unequal length or rows with a bias, and stock attention "
    "can read neither",
    Trait.EVEN_LAYERS: "leaves layers of unequal length, and stock attention has one mask for all",
    Trait.ONLY_TOKENS: "adds rows that stand for no token, so the cache would not be that of `ids`",
    Trait.OWN_CACHE: "makes a cache for another model, and a codec has only one",
}


class PartEncoder:
    """One method on one model. A method whose cache stock attention cannot read is refused."""

    def __init__(self, method: str, model: Model) -> None:
        specs = parse_label(method)
        self.method, self.chain, self._model = format_label(specs), Chain.from_specs(specs), model
        for step in self.chain.steps:
            check_stock_readable(step)
        for step in self.chain.steps:
            step.prepare(self._context())

    def next_part(
        self,
        blob: Blob,
        ids: Sequence[int],
        held: Cache | None,
        artefacts: Mapping[str, Artefact],
        question: str | None,
    ) -> Part:
        """The part for the ids after the blob's end. What `held` lacks of them is prefilled."""
        first = min(max(blob.end, self._count_sinks(ids)), len(ids))
        part = Part(self.method, list(ids[blob.end :]), prefilled=first - blob.end)
        if first == len(ids):
            return part
        earlier, begun = self._rows_around(first, ids, held)
        tokens = self._tokens(ids[first:])
        context = replace(
            self._context(),
            artefacts=artefacts,
            sources=(Text(text="".join(token.piece for token in tokens)),),
            source_tokens=len(tokens),
            tokens=tokens,
            earlier=earlier,
            begun=begun,
        )
        *others, coded = as_payload(
            Runner(self.chain, context).run(question).value, context
        ).segments
        if not isinstance(coded, CodedCache) or others not in ([], [DropPrefix()]):
            raise InputError(f"{self.method} gives more than the coded cache that a blob can hold")
        if coded.layout.head_rows or len(set(coded.layout.rows)) > 1:
            raise InputError(
                f"{self.method} left heads or layers of unequal length, or rows with a bias, "
                "which stock attention cannot read"
            )
        part = replace(
            part,
            prefilled=0 if others else part.prefilled,
            codec=coded.layout.codec,
            settings=tuple(coded.layout.settings.items()),
            dtype=coded.layout.dtype,
            rows=coded.layout.rows[0],
            next_position=coded.layout.next_position,
        )
        header_bytes = len(replace(blob, parts=[part]).to_bytes())
        return replace(part, pieces=list(coded.pieces(header_bytes, PIECE_FRAMING_BYTES)))

    def _context(self) -> "_CallersContext":
        checkpoint, timer = self._model.checkpoint, WorkTimer(time.perf_counter)
        return _CallersContext(
            self._model, checkpoint, timer, receiver_fingerprint=checkpoint.fingerprint
        )

    def _count_sinks(self, ids: Sequence[int]) -> int:
        """The first rows are outliers that no lossy codec survives, so the reader prefills them.

        So it does the chat template's start, as the receiver of a simulated run does.
        """
        if all(isinstance(step, WholeCache) for step in self.chain.steps):
            return 0
        return max(len(common_start([ids, self._context().prompt.prefix])), _LEAST_SINKS)

    def _rows_around(self, first: int, ids: Sequence[int], held: Cache | None) -> tuple[Past, Past]:
        """The rows before the token `first`, and any that the caller has from there on."""
        if held is None:
            return self._model.extend((), ids[:first]), ()
        if held.next_position <= first:
            return self._model.extend((held,), ids[held.next_position : first]), ()
        if not first:
            return (), (held,)
        if held.carried and any(Trait.UNREAD in step.needs for step in self.chain.steps):
            # It reads the tokens again, and such state cannot be cut back to before them.
            return self._model.extend((), ids[:first]), ()
        row = first - held.next_position  # From the end, since a selection may have left gaps.
        before = held.with_layers(layer.sliced(slice(row)) for layer in held.layers)
        after = held.with_layers(layer.sliced(slice(row, None)) for layer in held.layers)
        return (replace(before, next_position=first, carried=()),), (after,)

    def _tokens(self, ids: Sequence[int]) -> tuple[Token, ...]:
        pieces = [""] * len(ids)
        if any(step.changes_rows for step in self.chain.steps):  # A codec has no use for words.
            pieces = self._model.checkpoint.tokenizer.batch_decode([[token] for token in ids])
        return tuple(Token(id, piece, "user") for id, piece in zip(ids, pieces, strict=True))


@dataclass(frozen=True, eq=False)
class _CallersContext(StepContext):
    """A context whose source is the caller's tokens, of which some may have been read."""

    tokens: tuple[Token, ...] = ()
    earlier: Past = ()
    begun: Past = ()
    """The rows that the caller has for the first of the tokens."""

    @property
    def prefix(self) -> Past:
        return self.earlier

    def tokenize(self, source: Text) -> TokenizedSource:
        return TokenizedSource(source, self.tokens)

    def prefill(self, source: Text) -> Cache:
        tokenized, past = self.tokenize(source), (*self.earlier, *self.begun)
        unread = tokenized.ids[next_position(past) - next_position(self.earlier) :]
        parts = self.model.extend(past, unread)[len(self.earlier) :]
        plain = (part for part in parts if isinstance(part, Cache))
        return self.labelled(reduce(Cache.followed_by, plain), tokenized)


def check_stock_readable(step: Step) -> None:
    """Refuse a step that a `CacheCodec` cannot run."""
    if step.takes is Form.TEXT:
        hint = ": `baton.compress_text` runs it" if step.gives is Form.TEXT else ""
        raise InputError(f"{step.name} works on text, and not on a KV cache{hint}")
    if step.gives is not Form.CACHE and not isinstance(step, Codec):
        raise InputError(f"{step.name} gives {step.gives.value} that is not a coded cache")
    if step.reads_question_in(of_conversation=False):
        raise InputError(
            f"an aware {step.name} reads the question into the cache, which would then not "
            "be that of `ids`: leave `aware` out"
        )
    for trait in step.spoils:
        if reason := _UNREADABLE.get(trait):
            raise InputError(f"{step.name} cannot be used in your own program: it {reason}")
