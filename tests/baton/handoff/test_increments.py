"""`after=`, and packing a cache that was itself unpacked."""

import copy

import pytest
import torch

import baton
from baton.handoff.blob import Blob
from tests.baton.handoff.libraries import IDS, QUESTION, kl

FIRST, REST = IDS[:60], IDS[60:]


@pytest.mark.parametrize("method", ["packed", "transform"])
def test_fifty_turns_cost_about_what_packing_once_does(shared, method):
    library, generator = shared(), torch.Generator().manual_seed(0)
    ids = torch.randint(4, 384, (950,), generator=generator).tolist()
    questions = torch.randint(4, 384, (60,), generator=generator).tolist()
    codec, cache, turns = library.codec(method), library.new_cache(), [None]
    for end in range(19, 951, 19):
        library.read(ids[end - 19 : end], cache)
        turns.append(codec.pack(ids[:end], cache, after=turns[-1]))
    once, expected = codec.pack(ids, cache), library.ask(cache, questions)
    kl_once, kl_turns = (
        kl(expected, library.ask(codec.unpack(*blobs)[1], questions))
        for blobs in ([once], turns[1:])
    )
    assert kl_turns <= 1.2 * kl_once
    # Each turn's header and tables weigh heavily beside a tiny model's 19 rows.
    assert sum(map(len, turns[1:])) <= 1.55 * len(once)


def test_a_missing_repeated_misordered_or_foreign_increment_is_refused(shared):
    codec = shared().codec()
    first = codec.pack(IDS[:20])
    second = codec.pack(IDS[:40], after=first)
    third = codec.pack(IDS, after=second)
    assert codec.unpack(first, second, third, codec.pack(IDS, after=third))[0] == IDS
    for blobs in [(second,), (first, third), (first, third, second), (first, second, second)]:
        with pytest.raises(baton.InputError, match="in the order in which they were packed"):
            codec.unpack(*blobs)
    with pytest.raises(baton.InputError, match="blob 2 was packed after other tokens"):
        codec.unpack(codec.pack(IDS[1:21]), second)
    for ids in (IDS[1:], IDS[:10]):
        with pytest.raises(baton.InputError, match="does not start with the 20 tokens"):
            codec.pack(ids, after=first)


def test_the_cache_of_other_ids_is_refused_though_it_ends_before_the_increment(library):
    codec = library.codec()
    with pytest.raises(baton.InputError, match="differ at token 0"):
        codec.pack(IDS, library.prefill(REST[:30]), after=codec.pack(FIRST))


@pytest.mark.parametrize("method", ["packed(bits=2)", "transform", "snapkv(budget=50%)+packed"])
@pytest.mark.parametrize("handling", ["as it is", "copied", "cropped"])
def test_an_unpacked_cache_is_passed_on_as_it_came(library, method, handling):
    codec = library.codec(method)
    _, cache = codec.unpack(blob := codec.pack(FIRST))
    assert codec.pack(FIRST, cache) == blob
    if handling == "copied":
        cache = copy.deepcopy(cache)
    if handling == "cropped":
        library.read(QUESTION, cache)
        library.crop(cache, len(QUESTION) + 1)
        library.read(FIRST[-1:], cache)
    library.read(REST, cache)
    whole, more = codec.pack(IDS, cache), codec.pack(IDS, cache, after=blob)
    assert Blob.read(whole).parts == [*Blob.read(blob).parts, *Blob.read(more).parts]
    assert codec.pack(IDS, codec.unpack(blob, more)[1], after=blob) == more


def test_decoded_rows_that_cannot_be_passed_on_are_prefilled_afresh(library):
    coarse, fine = library.codec("packed(bits=2)"), library.codec("packed(bits=8)")
    _, cache = coarse.unpack(coarse.pack(IDS))
    assert fine.pack(IDS, cache) == fine.pack(IDS)
    library.crop(cache, len(REST))
    assert coarse.pack(FIRST, cache) == coarse.pack(FIRST)
    library.read(QUESTION, cache)
    assert coarse.pack(FIRST + QUESTION, cache) == coarse.pack(FIRST + QUESTION)
    _, selected = fine.unpack(library.codec("recent(budget=20)").pack(IDS))
    assert fine.pack(IDS, selected) == fine.pack(IDS)


def test_a_selection_cannot_be_cut_back(library):
    codec = library.codec("recent(budget=20)")
    _, cache = codec.unpack(codec.pack(IDS))
    library.crop(cache, 5)
    with pytest.raises(baton.InputError, match="cannot be cut back"):
        codec.pack(IDS[:-5], cache)


def test_a_selected_cache_that_was_reset_is_an_ordinary_one(shared):
    library, codec = shared(), shared().codec("recent(budget=20)")
    _, cache = codec.unpack(codec.pack(IDS))
    cache.reset()
    library.read(REST, cache)
    assert codec.pack(REST, cache) == codec.pack(REST, library.prefill(REST))
