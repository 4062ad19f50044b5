"""`transform`: un-rotate, weight, project, predict, quantize and entropy-code, block by block.

Without its weights it is in the style of KVTC (Staniszewski and Łańcucki, 2025,
https://arxiv.org/abs/2511.01815).
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Self

from pydantic import Field, PositiveFloat, PositiveInt, PrivateAttr, model_validator

from baton.coding.codec import Codec, CodecContext, Settings
from baton.coding.pieces import CacheLayout, Cursor, Piece
from baton.errors import DecodeError
from baton.fitting.artefact import Artefact, find_artefact
from baton.fitting.context import FitContext
from baton.kv.cache import Cache, Layer
from baton.methods.transform.basis import Basis, load_basis
from baton.methods.transform.block import CodedBlock
from baton.methods.transform.fit import fit_transform
from baton.methods.transform.stream import (
    BLOCK_TOKENS,
    BlockDecoder,
    Cap,
    block_spans,
    encode_blocks,
    rehearse,
)
from baton.methods.transform.windows import LEAST_TOKENS
from baton.models.checkpoint import check_fingerprint
from baton.steps.context import StepContext
from baton.steps.step import FittedStep, Payload, Size, Trait

_TYPICAL_SHARE = 1 / 80


class Transform(Codec, FittedStep):
    """Compress the whole KV cache, in a basis that is fitted to what the model's answers need.

    With `weighted: false` the basis follows variance alone, after KVTC.
    """

    name = "transform"
    needs = (Trait.SAME_TOKENS,)
    fitted_on = ("receiver",)
    runs_on_gpu = True

    bytes_per_token: PositiveInt | None = None
    """A hard cap on the size, framing included, in place of `error`."""
    error: PositiveFloat = 1
    """The weighted squared error to aim at. At 1 the fit measured about the KL of 4-bit `packed`.
    Lower is more faithful and larger."""
    weighted: bool = True
    """Whether errors are weighted by their effect on answers, or all count alike."""
    fit_tokens: Annotated[int, Field(ge=LEAST_TOKENS)] | None = None
    """How many tokens the fit reads. By default, the fewer the larger the model."""

    _decoder: BlockDecoder = PrivateAttr()

    @model_validator(mode="after")
    def _one_aim(self) -> Self:
        if {"bytes_per_token", "error"} <= self.model_fields_set:
            raise ValueError("expected `bytes_per_token` or `error`, not both")
        return self

    @property
    def recipe(self) -> str:
        """One artefact serves every `bytes_per_token` and `error`."""
        tokens = f", fit_tokens={self.fit_tokens}" if self.fit_tokens else ""
        return f"transform(weighted={str(self.weighted).lower()}{tokens})"

    def fit(self, context: FitContext) -> Artefact:
        """Fit the basis to the receiver's model."""
        return fit_transform(context, self.fit_tokens, self.weighted)

    @classmethod
    def warm_up(cls, artefact: Artefact, device: str) -> None:
        """Put the basis on the device. A GPU also loads its kernels when they are first used."""
        basis = load_basis(artefact, device)
        if device != "cpu":
            rehearse(basis)

    def apply(self, cache: Cache, context: StepContext) -> Payload:
        """Another model's cache is refused here, since the basis may not even have its shape."""
        check_fingerprint(cache.fingerprint, context.receiver.name, context.receiver_fingerprint)
        return super().apply(cache, context)

    def decoder_settings(self, context: StepContext) -> Settings:
        """Only the artefact's digest: the other settings steer the encoder alone."""
        return {"artefact": context.artefacts[self.recipe].digest}

    @classmethod
    def for_decoding(cls, settings: Settings) -> Self:
        """An instance for one cache, since a block is predicted from those before it."""
        return cls()

    def count_pieces(self, rows: Sequence[int]) -> int:
        """One for each block of tokens."""
        return -(-rows[0] // BLOCK_TOKENS)

    def encode(self, cache: Cache, layout: CacheLayout, context: CodecContext) -> Iterator[Piece]:
        """Each block, at the step that meets the cap or the error."""
        basis, cap = self._basis(layout, context), None
        if self.bytes_per_token:
            share = context.own_share(self.bytes_per_token, layout.rows[0])
            cap = Cap(share, context.header_bytes, context.bytes_per_piece)
        for block in encode_blocks(cache, context.rope, basis, self.error * basis.aim, cap):
            yield block.piece

    def decode(
        self,
        index: int,
        piece: Cursor,
        layout: CacheLayout,
        context: CodecContext,
        layers: list[Layer],
    ) -> None:
        """Fill in a block's rows of every layer."""
        if index == 0:
            if len(set(layout.rows)) > 1:
                raise DecodeError("a transform-coded cache must have the same rows in every layer")
            basis, shape = (
                self._basis(layout, context),
                (layout.heads, layout.rows[0], layout.head_dim),
            )
            layers += [context.empty_layer(shape) for _ in layout.rows]
            self._decoder = BlockDecoder(basis, context.rope, layout.next_position, layers)
        start, end = block_spans(layout.rows[0])[index]
        self._decoder.add(CodedBlock.read(piece, end - start, self._decoder.basis.widths[-1]))

    def estimate(self, size: Size) -> Size:
        """The cap, or a typical share of the raw cache."""
        typical = size.bytes_per_token * _TYPICAL_SHARE
        return replace(size, bytes_per_token=self.bytes_per_token or typical)

    def _basis(self, layout: CacheLayout, context: CodecContext) -> Basis:
        digest = str(layout.settings.get("artefact"))
        return load_basis(find_artefact(context.artefacts, digest, self.name), context.codec_device)
