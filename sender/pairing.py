"""Whether two models can exchange a cache at all."""

from engine.checkpoint import Checkpoint
from protocol.errors import InputError


def check_cache_pair(sender: Checkpoint, receiver: Checkpoint) -> None:
    sender.require_plain_cache()
    receiver.require_plain_cache()
    if sender.vocabulary_digest != receiver.vocabulary_digest:
        raise InputError(
            f"{sender.name} cannot make a cache for {receiver.name}: their tokenizers differ"
        )
