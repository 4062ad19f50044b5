"""Random caches, sent through a codec and the link's messages with no model at either end."""

from types import SimpleNamespace

import torch

from baton.kv.cache import Cache, Layer
from baton.kv.rope import Rope
from baton.models.architecture import Architecture, Shape
from protocol.messages import Message
from protocol.payloads import payload_messages
from receiver.readers.base import Material
from receiver.readers.cache import CacheReader


def random_cache(rows=(40, 12), dtype=torch.float16):
    torch.manual_seed(0)
    # Transposed, as a model's own keys are.
    layers = [Layer(*torch.randn(2, n, 2, 64).to(dtype).transpose(1, 2)) for n in rows]
    return Cache(tuple(layers), next_position=1000, fingerprint="f")


def messages_of(cache, codec):
    model = _stand_in(len(cache.layers))
    context = SimpleNamespace(model=model, receiver=model.checkpoint, artefacts={}, prefix=())
    return payload_messages(codec.apply(cache, context).segments)


def frames_of(cache, codec):
    return [list(map(bytes, each.encode())) for each in messages_of(cache, codec)]


def arrived(frames):
    messages, material = list(map(Message.decode, frames)), Material()
    model = _stand_in(len(messages[0].rows))
    reader = CacheReader(SimpleNamespace(model=model, artefacts={}, checks_fingerprints=False))
    for message in messages:
        reader.read(message)
    reader.contribute(material)
    return material.segments[0].cache


def _stand_in(layers):
    checkpoint = SimpleNamespace(
        name="a stand-in",
        shape=Shape(layers, 2, 64),
        rope=Rope(torch.ones(32), (True,) * layers),
        architecture=Architecture((), Shape(layers, 2, 64)),
        check_cache_fits=lambda *_: None,
    )
    backend = SimpleNamespace(
        dtype=torch.float32, cache_device="cpu", codec_device="cpu", attends_packed=False
    )
    return SimpleNamespace(checkpoint=checkpoint, backend=backend)
