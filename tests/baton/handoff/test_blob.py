"""The blob as a stored format, and its reader under damage."""

import json
import struct
import tracemalloc
import zlib
from pathlib import Path

import msgpack
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import baton
from baton.handoff.blob import Blob, ModelIdentity, Part, digest_of, read_in_order
from tests.baton.handoff.libraries import IDS, QUESTION, load

FIXTURES = Path(__file__).parents[2] / "fixtures"
METHODS = ["kv", "packed", "kivi(residual=32)", "cachegen", "recent(budget=9)+transform"]
ODD_VALUES = st.sampled_from(
    [None, True, -1, 0, 1, 2, 31, 2**31, 2**64 - 1, 0.5, "", "raw", b"", []]
)


@pytest.fixture(scope="module")
def codec(shared):
    return shared().codec()


@pytest.fixture(scope="module")
def blobs(shared):
    return [shared().codec(method).pack(IDS[:40]) for method in METHODS]


def sealed(data):
    return bytes(data) + struct.pack("<I", zlib.crc32(data))


def check_refused_or_whole(codec, data):
    """A checksum is no signature, so a resealed blob may unpack: then to its own ids' rows."""
    tracemalloc.start()
    try:
        ids, cache = codec.unpack(data)
    except baton.InputError:
        return
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2**24
    assert ids == IDS[:40] and cache.get_seq_length() == 40


def test_stored_blobs_of_format_1_give_the_values_that_they_always_gave(backend):
    library, folder = load(FIXTURES / "release-0.2.0/tiny", backend), FIXTURES / "blob-1"
    expected = json.loads((folder / "expected.json").read_text())
    stored = [(folder / name).read_bytes() for name in ("first.baton", "increment.baton")]
    ids, cache = library.codec("kv").unpack(*stored)
    assert ids == expected["ids"]
    logits = library.ask(cache, QUESTION)[-1, :16]
    torch.testing.assert_close(logits, torch.tensor(expected["logits"]), atol=1e-3, rtol=0)
    # Only the format's number, and so the checksum, differ when they are written anew.
    assert [Blob.read(each).to_bytes()[6:-4] for each in stored] == [each[6:-4] for each in stored]


@pytest.mark.parametrize("version", [1, 2], ids=["references and a sink", "a stretch and offset"])
def test_a_stored_transform_blob_gives_the_values_it_always_gave(version):
    library, folder = load(FIXTURES / "release-0.2.0/tiny"), FIXTURES / f"blob-{version}"
    artefact = FIXTURES / "blob-1/transform.safetensors"
    codec = library.codec("transform(error=0.5, fit_tokens=1024)", artefact=artefact)
    _, cache = codec.unpack((folder / "transform.baton").read_bytes())
    expected = torch.tensor(json.loads((folder / "transform.json").read_text())["logits"])
    # The basis is applied in bfloat16 on some CPUs, and in float32 on others.
    torch.testing.assert_close(library.ask(cache)[-1, :16], expected, atol=0.03, rtol=0)


@given(st.lists(st.integers(0, 2**32 - 1), min_size=1), st.lists(st.binary(), min_size=1))
def test_any_ids_and_pieces_are_read_as_they_were_written(ids, pieces):
    part = Part("kv", ids, 0, "raw", (("bits", 4),), "bfloat16", 1, len(ids), pieces)
    blob = Blob(ModelIdentity(b"a" * 8, b"b" * 8, False), 0, digest_of(ids), [part])
    assert read_in_order([blob.to_bytes()], ["it"]) == ([blob], ids)


@given(data=st.data())
def test_a_changed_cut_or_lengthened_blob_is_refused(codec, blobs, data):
    blob = data.draw(st.sampled_from(blobs))
    at, mask = data.draw(st.integers(0, len(blob) - 1)), data.draw(st.integers(1, 255))
    for damaged in (blob[:at] + bytes([blob[at] ^ mask]) + blob[at + 1 :], blob[:at], blob + b"\0"):
        with pytest.raises(baton.InputError, match=r"damaged|not a Baton blob|newer than"):
            codec.unpack(damaged)


@pytest.mark.parametrize("method", range(len(METHODS)), ids=METHODS)
@given(data=st.data())
def test_changed_bytes_under_a_new_checksum_raise_nothing_else(codec, blobs, method, data):
    blob = bytearray(blobs[method][:-4])
    places = st.integers(0, 200) | st.integers(0, len(blob) - 1)
    for at in data.draw(st.lists(places, min_size=1, max_size=3)):
        blob[at] ^= data.draw(st.integers(1, 255))
    check_refused_or_whole(codec, sealed(blob))


@pytest.mark.parametrize("method", range(len(METHODS)), ids=METHODS)
@given(data=st.data())
def test_an_odd_value_in_the_header_raises_nothing_else(codec, blobs, method, data):
    blob = blobs[method]
    end = 10 + int.from_bytes(blob[6:10], "little")
    header = msgpack.unpackb(blob[10:end])

    def places(values):
        for at, value in enumerate(values):
            yield values, at
            if isinstance(value, list):
                yield from places(value)

    values, at = data.draw(st.sampled_from(list(places(header))))
    values[at] = data.draw(ODD_VALUES)
    packed = msgpack.packb(header)
    check_refused_or_whole(
        codec, sealed(blob[:6] + struct.pack("<I", len(packed)) + packed + blob[end:-4])
    )


def test_what_is_no_blob_of_this_format_is_named(codec, blobs):
    for data, reason in [
        (b"PK\3\4", "not a Baton blob"),
        ("notes.baton", "is a str"),
        (blobs, "is a list"),
        (sealed(b"BATON\3" + blobs[0][6:-4]), "format 3, newer"),
        (sealed(b"BATON\0" + blobs[0][6:-4]), "no format 0"),
    ]:
        with pytest.raises(baton.InputError, match=reason):
            codec.unpack(data)
