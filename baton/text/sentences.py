"""Cutting text into sentences, in scripts with or without spaces."""

import re
from bisect import bisect_left
from itertools import pairwise

Span = tuple[int, int]
"""Where a part of a text starts and ends, in characters."""

# A full stop ends a sentence unless an initial or a title comes before it, or lower case follows.
_END = re.compile(
    r"""(?<!\b[A-Z])(?<!\b[DM]r)(?<!\b(?:Ms|St|No))(?<!\bMrs)[.!?]["'”’)\]]*(?=\s++[^a-z])"""
    r"""|[。！？।]["”」』）]*"""
    r"|(?<=\S)(?=[^\S\n]*\n)"
)
_LONGEST = 600
_PIECE = re.compile(rf".{{1,{_LONGEST}}}(?=\s|$)|.{{1,{_LONGEST}}}", re.DOTALL)


def sentence_spans(text: str) -> list[Span]:
    """Spans that cover the text end to end. Each starts with the space before its sentence."""
    ends = sorted({0, *(match.end() for match in _END.finditer(text)), len(text)})
    # Text without any punctuation must still come in pieces.
    return [piece.span() for span in pairwise(ends) for piece in _PIECE.finditer(text, *span)]


def even_spans(text: str, count: int, within: Span | None = None) -> list[Span]:
    """A text's sentences, joined into about equal lengths if there are more than `count`."""
    first, last = within or (0, len(text))
    cuts = ends = [first] + [first + end for _, end in sentence_spans(text[first:last])]

    def nearest(target: float) -> int:
        after = bisect_left(ends, target)
        return min(ends[max(after - 1, 0) : after + 1], key=lambda end: abs(end - target))

    if len(ends) - 1 > count:
        cuts = sorted({nearest(first + (last - first) * part / count) for part in range(count + 1)})
    return [(start, end) for start, end in pairwise(cuts) if text[start:end].strip()]
