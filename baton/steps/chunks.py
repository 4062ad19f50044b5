"""Having the sender's model read a text that is longer than its window, a chunk at a time."""

import math
from collections.abc import Callable
from typing import TypeVar

from baton.errors import TooLongError
from baton.steps.context import StepContext

Result = TypeVar("Result")

_SHORTEST_CHUNK_TOKENS = 64


def in_fewest_chunks(
    context: StepContext, text: str, read: Callable[[int], Result], fewest: int = 1
) -> Result:
    """What `read` gives for the first count of chunks that it does not find too long.

    A server does not say what its window is, so its refusals show it.
    """
    count, tokens = fewest, 0
    while True:
        try:
            return read(count)
        except TooLongError:
            tokens = tokens or context.checkpoint.source_length(text)
            if tokens / count < 2 * _SHORTEST_CHUNK_TOKENS:
                raise
        if context.server:
            count *= 2
        else:
            count = max(count + 1 + count // 8, math.ceil(tokens / context.checkpoint.window))
