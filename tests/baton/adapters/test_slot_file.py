"""llama-server's slot files, against bytes that are laid out here by hand."""

import struct
from types import SimpleNamespace

import numpy as np
import pytest

from baton.adapters.llama_cpp.slot_file import read_slot_file
from baton.errors import InputError
from baton.models.checkpoint import Shape

CHECKPOINT = SimpleNamespace(name="a model", shape=Shape(layers=2, heads=2, head_dim=4))
IDS = (7, 8, 9)
KEYS, VALUES = np.arange(96, dtype="<f2").reshape(2, 2, 3, 8)
"""Each [layers, tokens, heads * head_dim]."""


def words(*numbers):
    return struct.pack(f"<{len(numbers)}i", *numbers)


def slot_bytes(
    version=2, tokens=IDS, order=(0, 1, 2), empty=(0, 0), transposed=0, kind=1, rotation=0
):
    """`empty` counts the streams before and after the one that holds the cells."""
    data = words(0x67677371, version, len(tokens), *tokens, 1 + sum(empty)) + bytes(4 * empty[0])
    data += words(3) + b"".join(words(position, 1, empty[0]) for position in order)
    data += words(transposed, 2) + (words(rotation, 0) if version >= 4 else b"")
    for keys in KEYS[:, order]:
        data += words(kind, 16, 0) + keys.tobytes()
    for values in VALUES[:, order]:
        if transposed:
            data += words(kind, 2, 8) + values.T.tobytes()
        else:
            data += words(kind, 16, 0) + values.tobytes()
    return data + bytes(4 * empty[1])


@pytest.fixture
def read(tmp_path):
    def read_bytes(data, checkpoint=CHECKPOINT):
        (tmp_path / "slot").write_bytes(data)
        return read_slot_file(tmp_path / "slot", checkpoint)

    return read_bytes


@pytest.mark.parametrize("version", [2, 3, 4])
@pytest.mark.parametrize("transposed", [0, 1])
def test_a_file_is_written_back_byte_for_byte(read, tmp_path, version, transposed):
    data = slot_bytes(version, transposed=transposed, empty=(0, 2))
    read(data).write(tmp_path / "copy", interleave=False)
    assert (tmp_path / "copy").read_bytes() == data


@pytest.mark.parametrize(
    "settings",
    [{"order": (2, 0, 1)}, {"transposed": 1}, {"empty": (2, 1)}, {"tokens": (-1, 1, 3, *IDS, 0)}],
)
def test_rows_come_in_the_order_of_their_tokens_however_they_are_stored(read, settings):
    held = read(slot_bytes(**settings))
    assert tuple(held.ids) == IDS
    for layer, keys, values in zip(held.cache.layers, KEYS, VALUES, strict=True):
        assert layer.keys.transpose(0, 1).flatten(1).tolist() == keys.tolist()
        assert layer.values.transpose(0, 1).flatten(1).tolist() == values.tolist()


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"GGUF" + slot_bytes()[4:], "does not start as one"),
        (slot_bytes(version=1), "of version 1"),
        (slot_bytes(version=5), "of version 5"),
        (slot_bytes(kind=8), "without --cache-type-k"),
        (slot_bytes(version=4, rotation=64), "Hadamard"),
        (slot_bytes(tokens=(-1, 2, 3, *IDS, 0)), "plain tokens"),
        (slot_bytes(tokens=(-1, 1, 3, 7, -1, 9, 1, 1, 0)), "plain tokens"),
        (slot_bytes(tokens=(*IDS, 10)), "do not end with its 4 tokens"),
        (slot_bytes() + bytes(8), "8 bytes follow"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_understood_is_refused(read, data, complaint):
    with pytest.raises(InputError, match=complaint):
        read(data)


def test_a_file_that_is_cut_anywhere_is_refused(read):
    data = slot_bytes(version=4, empty=(1, 1))
    for length in range(len(data)):
        with pytest.raises(InputError, match="cut short"):
            read(data[:length])


@pytest.mark.parametrize("shape", [Shape(3, 2, 4), Shape(2, 1, 4)])
def test_a_cache_of_another_shape_is_refused(read, shape):
    with pytest.raises(InputError, match="runs another model than mine"):
        read(slot_bytes(), SimpleNamespace(name="mine", shape=shape))
