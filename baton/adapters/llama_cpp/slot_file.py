"""The file in which llama-server saves one slot: its tokens and their KV cache.

It is little-endian and unpadded. A cell is one token's keys and values.

    u32 magic   u32 version   u32 n   i32 token[n]   u32 streams
    for each stream:
      u32 cells                                 if 0, the stream ends here
      cells x {i32 position, u32 1, i32 slot}
      u32 transposed   u32 layers               version 4 adds u32 key_rotation, u32 value_rotation
      layers x {i32 type, u64 row_bytes, K[cells][width]}
      layers x {i32 type, u64 row_bytes, V[cells][width]}, or if transposed
      layers x {i32 type, u32 element_bytes, u32 width, V[width][cells]}
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from baton.errors import InputError
from baton.kv.cache import Cache, Layer
from baton.lazy import Tensor, torch
from baton.models.checkpoint import Checkpoint

VERSIONS = (2, 3, 4)

_MAGIC = 0x67677371
_FLOAT_TYPES = {0: "float32", 1: "float16", 30: "bfloat16"}
"""By ggml's numbers."""
_WRAPPED, _WRAPPER_VERSION = -1, 1
"""Newer builds write the tokens as `-1, 1, count, ids..., images`. They still read a plain list."""


@dataclass(frozen=True)
class Layout:
    """How one server arranges its slot files. It refuses those of any other arrangement."""

    version: int
    streams: int
    """One for each slot, or one in all if the slots share their cache."""
    transposed: bool
    """Whether values are stored channel by channel, as they are without flash attention."""
    key_type: int
    value_type: int


@dataclass(frozen=True)
class SlotFile:
    """A slot's tokens and cache."""

    layout: Layout
    ids: Sequence[int]
    cache: Cache
    """After a selection it has fewer rows than there are ids."""

    def write(self, path: Path, interleave: bool) -> None:
        """Store it as the server would. To `interleave`, the halves of each key go in pairs."""
        layout, layers, rows = self.layout, self.cache.layers, self.cache.layers[0].rows
        # Keys carry their own rotation, so a cell's position only orders it. When a selection has
        # left gaps, no row is placed before its true position. So if a prompt parts from the ids,
        # the server drops every row from there on.
        cells = np.zeros((rows, 3), "<i4")
        cells[:, 0], cells[:, 1] = np.arange(len(self.ids) - rows, len(self.ids)), 1
        with path.open("wb") as file:
            file.write(struct.pack("<3I", _MAGIC, layout.version, len(self.ids)))
            file.write(np.array(self.ids, "<i4").tobytes())
            file.write(struct.pack("<2I", layout.streams, rows) + cells.tobytes())
            file.write(struct.pack("<2I", layout.transposed, len(layers)))
            if layout.version >= 4:
                file.write(struct.pack("<2I", 0, 0))
            for layer in layers:
                keys = layer.keys
                if interleave:  # A layer at a time, which spares a copy of the whole cache.
                    keys = torch.stack(keys.chunk(2, -1), -1).flatten(-2)
                file.writelines(_stored(keys, layout.key_type, transposed=False))
            for layer in layers:
                file.writelines(_stored(layer.values, layout.value_type, layout.transposed))
            # The server reads a stream into the slot that it is asked to, whichever one it is.
            file.write(struct.pack("<I", 0) * (layout.streams - 1))


def read_slot_file(path: Path, checkpoint: Checkpoint) -> SlotFile:
    """Parse the file of a slot that is not empty. Whatever is not understood is refused."""
    reader = _Reader(np.fromfile(path, np.uint8), checkpoint)
    magic, version, count = reader.numbers("<3I")
    if magic != _MAGIC:
        raise _not_understood("it does not start as one does")
    if version not in VERSIONS:
        known = f"{VERSIONS[0]} to {VERSIONS[-1]}"
        raise _not_understood(f"it is of version {version}, and Baton knows {known}")
    ids = _unwrapped(reader.numbers(f"<{count}i"))
    (streams,) = reader.numbers("<I")
    filled = []
    for _ in range(streams):
        if cells := reader.numbers("<I")[0]:
            filled.append(reader.stream(cells, version, streams, ids))
    if len(filled) != 1:
        raise _not_understood(f"{len(filled)} of its streams hold cells, and one should")
    if reader.remaining:
        raise _not_understood(
            f"{reader.remaining:,} bytes follow its keys and values, as they do with a draft "
            "model, sliding windows or recurrent layers"
        )
    return filled[0]


class _Reader:
    """Takes a file apart from its start, and holds each size against the model's shape."""

    def __init__(self, data: Any, checkpoint: Checkpoint) -> None:
        self._data, self._checkpoint = data, checkpoint

    @property
    def remaining(self) -> int:
        return len(self._data)

    def numbers(self, form: str) -> tuple[int, ...]:
        return struct.unpack(form, self._take(struct.calcsize(form)))

    def stream(self, cells: int, version: int, streams: int, ids: Sequence[int]) -> SlotFile:
        positions, owners, _ = self._take(12 * cells).view("<i4").reshape(cells, 3).T
        if (owners != 1).any():
            raise _not_understood("its cells hold more than a position")
        order = torch.from_numpy(positions.argsort())
        if positions.max() != len(ids) - 1 or cells > len(ids):
            raise _not_understood(f"its cells do not end with its {len(ids):,} tokens")
        transposed, layers = self.numbers("<2I")
        if layers != self._checkpoint.shape.layers:
            raise self._other_shape(f"{layers} layers")
        rotations = self.numbers("<2I") if version >= 4 else ()
        key_types, keys = zip(*self._tables(order, transposed=False), strict=True)
        value_types, values = zip(*self._tables(order, bool(transposed)), strict=True)
        if any(rotations):
            raise _not_understood("its keys or values have a Hadamard rotation")
        if len(set(key_types)) > 1 or len(set(value_types)) > 1:
            raise _not_understood("its layers differ in type")
        layout = Layout(version, streams, bool(transposed), key_types[0], value_types[0])
        return SlotFile(layout, ids, Cache(tuple(map(Layer, keys, values)), len(ids)))

    def _tables(self, order: Tensor, transposed: bool) -> Iterator[tuple[int, Tensor]]:
        """Each layer's type, and its keys or values as [kv_heads, rows, head_dim]."""
        layers, heads, head_dim = self._checkpoint.shape
        for _ in range(layers):
            kind, *_, size = self.numbers("<iII" if transposed else "<iQ")
            if kind not in _FLOAT_TYPES:
                raise InputError(
                    "llama-server keeps its cache quantized, which Baton neither reads nor "
                    "writes: start it without --cache-type-k and --cache-type-v"
                )
            dtype = getattr(torch, _FLOAT_TYPES[kind])
            width = size if transposed else size // dtype.itemsize
            if width != heads * head_dim:
                raise self._other_shape(f"{width} channels in a layer")
            data = self._take(len(order) * width * dtype.itemsize)
            table = torch.frombuffer(data, dtype=dtype)
            table = table.view(width, -1).T if transposed else table.view(-1, width)
            yield kind, table[order].unflatten(1, (heads, head_dim)).transpose(0, 1)

    def _take(self, size: int) -> Any:
        if size > self.remaining:
            raise _not_understood("it is cut short")
        taken, self._data = self._data[:size], self._data[size:]
        return taken

    def _other_shape(self, found: str) -> InputError:
        name, shape = self._checkpoint.name, self._checkpoint.shape
        return InputError(
            f"llama-server runs another model than {name}: its cache has {found}, and not {shape}"
        )


def _stored(table: Tensor, kind: int, transposed: bool) -> tuple[bytes, memoryview]:
    """The header and the bytes of one layer's keys or values."""
    dtype, width = getattr(torch, _FLOAT_TYPES[kind]), table.shape[0] * table.shape[2]
    if transposed:
        header, table = struct.pack("<iII", kind, dtype.itemsize, width), table.transpose(1, 2)
    else:
        header, table = struct.pack("<iQ", kind, width * dtype.itemsize), table.transpose(0, 1)
    ordered = torch.empty(table.shape, dtype=dtype, device="cpu").copy_(table)
    return header, ordered.view(torch.uint8).numpy().data


def _unwrapped(words: Sequence[int]) -> list[int]:
    match words:
        case [first, *_] if first != _WRAPPED:
            ids = list(words)
        case [_, version, count, *ids, 0] if (version, count) == (_WRAPPER_VERSION, len(ids)):
            pass
        case _:
            ids = []
    if not ids or min(ids) < 0:
        raise _not_understood("it does not list plain tokens, as it would not with an image")
    return ids


def _not_understood(why: str) -> InputError:
    return InputError(f"llama-server's slot file is not understood: {why}")
