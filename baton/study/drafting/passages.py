"""The passages that questions are written about, spread over a document."""

from collections.abc import Iterator
from itertools import pairwise

import regex

from baton.study.tasks.document import Document
from baton.text.sentences import sentence_spans
from baton.text.source import turns_of

# In bytes, which say more than characters do about how much a passage holds in any script.
_SHORTEST, _USUAL, _LONGEST = 30, 80, 400
_FEWEST_LETTERS = 12
_LETTER = regex.compile(r"[\p{L}\p{N}]")
_NUMBER, _NAME = regex.compile(r"\d"), regex.compile(r"[\p{Ll},] \p{Lu}")


def passages_by_place(document: Document, places: int, each: int) -> list[list[str]]:
    """For each of so many equal stretches of a document, a few passages to try in turn.

    A document with fewer passages than that has one stretch for each.
    """
    text = _spoken(document) or document.text
    shortest = min(max(len(text.encode()) // (2 * places), _SHORTEST), _USUAL)
    passages = list(dict.fromkeys(_passages(text, shortest)))
    places = min(places, len(passages))
    edges = [at * len(passages) // places for at in range(places + 1)] if places else []
    return [_best_first(passages[start:end], each) for start, end in pairwise(edges)]


def _spoken(document: Document) -> str:
    """A conversation without its system prompt and its tools' definitions, which others share."""
    turns = turns_of(document.text, document.turns) if document.turns else []
    return "\n".join(turn.text for turn in turns if turn.speaker not in ("system", "tools"))


def _passages(text: str, shortest: int) -> Iterator[str]:
    """Sentences or lines, with short ones joined to those that follow."""
    passage = ""
    for start, end in sentence_spans(text):
        sentence = " ".join(text[start:end].split())
        if len(f"{passage} {sentence}".encode()) > _LONGEST:
            yield from _if_it_says_something(passage)
            passage = ""
        passage = f"{passage} {sentence}".strip()
        if len(passage.encode()) >= shortest:
            yield from _if_it_says_something(passage)
            passage = ""
    yield from _if_it_says_something(passage)


def _if_it_says_something(passage: str) -> Iterator[str]:
    if len(_LETTER.findall(passage)) >= _FEWEST_LETTERS:
        yield passage


def _best_first(passages: list[str], count: int) -> list[str]:
    """From the middle outwards, with those first that name someone or give a number."""
    middle = (len(passages) - 1) / 2
    nearest = sorted(range(len(passages)), key=lambda at: abs(at - middle))[: 2 * count]
    return sorted((passages[at] for at in nearest), key=_vagueness)[:count]


def _vagueness(passage: str) -> int:
    return sum(not pattern.search(passage) for pattern in (_NUMBER, _NAME))
