"""Token ids, in whichever form a caller has them."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from baton.errors import InputError
from baton.models.checkpoint import Checkpoint


def listed(ids: Any) -> list[int]:
    """The ids of one sequence, from a list, an array or a tensor, or a batch of one of those."""
    if isinstance(ids, str | bytes | Mapping):
        raise InputError(
            f"`ids` is a {type(ids).__name__}: expected the `input_ids` that the tokenizer gives"
        )
    try:
        values = list(ids.tolist() if hasattr(ids, "tolist") else ids)
        if values and all(isinstance(each, list) for each in values):
            if len(values) > 1:
                raise InputError(f"`ids` is a batch of {len(values)} sequences: pack one at a time")
            values = values[0]
        return list(map(operator.index, values))
    except TypeError as error:
        raise InputError(f"`ids`: expected a list of token ids, but {error}") from error


def check_readable(ids: Sequence[int], checkpoint: Checkpoint, name: str) -> None:
    """Refuse ids that the model cannot read."""
    if not ids:
        raise InputError(f"{name} holds no tokens")
    for token in (min(ids), max(ids)):
        if not 0 <= token < checkpoint.config.get_text_config().vocab_size:
            raise InputError(f"{name} holds {token:,}, which is no token of {checkpoint.name}")
    checkpoint.check_cache_fits(name, len(ids))
