"""What a codec must do. It is a method's last step, and its class also decodes what it made."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, ClassVar, Self

from baton.coding import carried, ragged
from baton.coding.pieces import CacheLayout, Cursor, Piece, piece_bytes
from baton.errors import TrialError
from baton.fitting.artefact import Artefact
from baton.kv.cache import Cache, Layer, PackedLayer
from baton.kv.carried import Carried
from baton.kv.rope import Rope
from baton.lazy import Tensor, torch
from baton.models.architecture import Architecture
from baton.models.backends.base import Backend
from baton.models.model import Model
from baton.segment import DropPrefix, Segment
from baton.steps.context import StepContext
from baton.steps.step import Form, Payload, Step

Settings = dict[str, int | float | str]

# A container may cut a long piece, and frame each part. None cuts it finer than this.
_LEAST_CUT_BYTES = 2**20


@dataclass(frozen=True)
class CodecContext:
    """The RoPE, dtype, device and artefacts that a codec needs."""

    rope: Rope
    dtype: torch.dtype
    device: str
    artefacts: Mapping[str, Artefact]
    """By digest."""
    attends_packed: bool = False
    """Whether a quantized cache may be left so, since the back end reads it as it is."""
    header_bytes: int = 0
    bytes_per_piece: int = 0
    """These two are what the container adds, for a codec whose cap on bytes includes them."""
    carried_bytes: int = 0
    """What the windowed and recurrent layers' pieces add, with their framing."""
    architecture: Architecture | None = None
    """The reading model's, by which those pieces are decoded."""
    codec_device: str = "cpu"
    """Where a codec that `runs_on_gpu` computes. Decoded rows go to `device`."""

    @classmethod
    def on(cls, backend: Backend, rope: Rope, artefacts: Mapping[str, Artefact]) -> Self:
        """With a back end's dtype and devices."""
        place = backend.dtype, backend.cache_device
        return cls(rope, *place, artefacts, codec_device=backend.codec_device)

    @classmethod
    def for_decoding(cls, model: Model, artefacts: Mapping[str, Artefact]) -> Self:
        """For dense caches that this model is to read."""
        context = cls.on(model.backend, model.checkpoint.rope, artefacts)
        return replace(context, architecture=model.checkpoint.architecture)

    def own_share(self, bytes_per_row: int, rows: int) -> int:
        """What is left of a cap for the codec, once the other layers have been paid for."""
        taken = math.ceil(self.carried_bytes / rows)
        if taken >= bytes_per_row:
            raise TrialError(
                f"the windowed and recurrent layers, which are sent as they are, take {taken:,} "
                f"bytes for each of {rows:,} tokens, and the cap is {bytes_per_row:,}"
            )
        return bytes_per_row - taken

    def layer(self, keys: Tensor, values: Tensor) -> Layer:
        """Decoded rows, in the model's dtype and on its device."""
        return Layer(keys.to(self.device, self.dtype), values.to(self.device, self.dtype))

    def empty_layer(self, shape: tuple[int, int, int]) -> Layer:
        """The same, for a codec that fills in [heads, rows, head_dim] a few rows at a time."""
        return Layer(*torch.empty(2, *shape, dtype=self.dtype, device=self.device))


@dataclass(frozen=True)
class CodedCache(Segment):
    """A cache with its codec. Each piece is coded only when it is asked for."""

    codec: Codec
    cache: Cache
    layout: CacheLayout
    context: CodecContext

    @property
    def piece_count(self) -> int:
        """The codec's pieces, and those of the layers that are carried."""
        return self.codec.count_pieces(self.layout.rows) + self.layout.carried

    def pieces(self, header_bytes: int, bytes_per_piece: int) -> Iterator[memoryview]:
        """The pieces' bytes, for a container that adds so many of its own."""
        layout = self.layout
        state: Carried = carried.new_state(self.cache) if layout.carried else ()
        size = carried.encoded_bytes(state)
        context = replace(
            self.context,
            header_bytes=header_bytes,
            bytes_per_piece=bytes_per_piece,
            carried_bytes=size + bytes_per_piece * (len(state) + size // _LEAST_CUT_BYTES),
        )
        if layout.head_rows:
            own = ragged.encode(self.codec, self.cache, layout, context)
        else:
            own = self.codec.encode(self.cache, layout, context)
        return map(piece_bytes, chain(own, carried.encode(state, layout.torch_dtype)))


class Codec(Step):
    """A step that codes a cache. Defining one registers it for decoding, under its `name`."""

    takes = Form.CACHE
    gives = Form.PAYLOAD

    row_by_row: ClassVar[bool] = False
    """Whether each row is coded by itself, so that heads of any lengths can be laid end to end."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        if vars(cls).get("name") == "raw":  # That codec is implied, so it is in no registry.
            raise ValueError("there is already a codec called raw")
        super().__init_subclass__(**kwargs)

    def apply(self, cache: Cache, context: StepContext) -> Payload:
        """The coded cache, among the segments that say how it is to be read."""
        backend, keys = context.model.backend, cache.layers[0].keys
        layout = CacheLayout(
            fingerprint=cache.fingerprint,
            codec=self.name,
            settings=self.decoder_settings(context),
            dtype="bfloat16" if keys.dtype == torch.bfloat16 else "float16",
            heads=keys.shape[0],
            head_dim=keys.shape[2],
            rows=tuple(layer.rows for layer in cache.layers),
            **ragged.layout_fields(cache),
            next_position=cache.next_position,
            carried=_carried_layers(cache, context),
        )
        artefacts = {artefact.digest: artefact for artefact in context.artefacts.values()}
        coding = CodecContext.on(backend, context.receiver.rope, artefacts)
        segments = [*cache.before, CodedCache(self, cache, layout, coding), *cache.after]
        if context.prefix and not cache.prefix:
            segments.insert(0, DropPrefix())
        return Payload(segments)

    def decoder_settings(self, context: StepContext) -> Settings:
        """The settings that the decoder needs, which go in the layout. By default, all of them."""
        return self.model_dump()

    @classmethod
    def for_decoding(cls, settings: Settings) -> Self:
        """The inverse of `decoder_settings`."""
        return cls.model_validate(settings)

    @abstractmethod
    def count_pieces(self, rows: Sequence[int]) -> int:
        """How many pieces a cache with these rows in each layer makes."""

    @abstractmethod
    def encode(self, cache: Cache, layout: CacheLayout, context: CodecContext) -> Iterator[Piece]:
        """The cache's pieces, one after another."""

    @abstractmethod
    def decode(
        self,
        index: int,
        piece: Cursor,
        layout: CacheLayout,
        context: CodecContext,
        layers: list[Any],
    ) -> None:
        """Add a piece to `layers`, which is empty at the first and complete after the last."""


class LayerCodec(Codec):
    """A codec whose pieces are the layers."""

    def count_pieces(self, rows: Sequence[int]) -> int:
        """One for each layer."""
        return len(rows)

    def encode(self, cache: Cache, layout: CacheLayout, context: CodecContext) -> Iterator[Piece]:
        """Each layer in turn."""
        dtype = layout.torch_dtype
        device = context.codec_device if self.runs_on_gpu else cache.layers[0].keys.device
        for index, layer in enumerate(cache.layers):
            keys, values = (rows.to(dtype).to(device) for rows in (layer.keys, layer.values))
            yield self.encode_layer(Layer(keys, values), index)

    def decode(
        self,
        index: int,
        piece: Cursor,
        layout: CacheLayout,
        context: CodecContext,
        layers: list[Any],
    ) -> None:
        """Append the piece's layer."""
        layers.append(self.decode_layer(index, piece, layout, context))

    @abstractmethod
    def encode_layer(self, layer: Layer, index: int) -> Piece:
        """One layer's piece. The layer comes in 16-bit floats, as any float in the piece must."""

    @abstractmethod
    def decode_layer(
        self, index: int, piece: Cursor, layout: CacheLayout, context: CodecContext
    ) -> Layer | PackedLayer:
        """The inverse of `encode_layer`."""


def _carried_layers(cache: Cache, context: StepContext) -> int:
    """How many layers' state the receiver needs: none if it reads the text for itself."""
    if cache.tokenized and cache.tokenized.source in cache.before:
        return 0
    count = len(context.receiver.architecture.carried)
    if count and count != len(cache.carried):
        raise TrialError(
            f"the cache lacks the state of {context.receiver.name}'s windowed or recurrent "
            "layers: make a step's cache from the one that it was given, by `with_layers`"
        )
    return count
