"""A conversation's tokens, as the screen draws them."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import accumulate

from baton.observations import ConversationTokens


def key_tokens(conversation: ConversationTokens, answers: Iterable[str]) -> list[int]:
    """The tokens in which a gold answer is said."""
    text, ends = "".join(conversation.pieces), list(accumulate(map(len, conversation.pieces)))
    found = (
        match
        for answer in answers
        for match in re.finditer(rf"(?<![a-z\d]){re.escape(answer)}(?![a-z\d])", text, re.I)
    )
    spans = (range(bisect_right(ends, m.start()), bisect_left(ends, m.end()) + 1) for m in found)
    return sorted({token for span in spans for token in span})
