"""A source as the tokens that a model reads, each knowing its text, its speaker and its turn."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import NamedTuple

from baton.models.checkpoint import Checkpoint
from baton.text.sentences import Span
from baton.text.source import Speaker, Text


class Token(NamedTuple):
    """One token of a source, and where it came from."""

    id: int
    piece: str = ""
    """The characters of the source that end in it."""
    speaker: Speaker | None = None
    """None for the chat template's own tokens."""
    turn: int = 0


@dataclass(frozen=True, eq=False)
class TokenizedSource:
    """A source's tokens, with those that the chat template puts between its turns."""

    source: Text
    tokens: tuple[Token, ...]

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def ids(self) -> list[int]:
        """The tokens' ids."""
        return [token.id for token in self.tokens]

    def followed_by(self, ids: Sequence[int]) -> "TokenizedSource":
        """With one more turn of the user's, whose words are not the source's."""
        turn = self.tokens[-1].turn + 1
        return TokenizedSource(
            self.source, (*self.tokens, *(Token(id, "", "user", turn) for id in ids))
        )


def spoken(
    checkpoint: Checkpoint, text: str, speaker: Speaker, turn: int = 0, space: str = ""
) -> list[Token]:
    """The tokens of a speaker's words. The first also holds any `space` of the template's."""
    spans = [(0, end - len(space)) for _, end in checkpoint.token_spans(space + text)]
    ids, pieces = checkpoint.encode(space + text), pieces_of(text, spans)
    return [Token(id, piece, speaker, turn) for id, piece in zip(ids, pieces, strict=True)]


def pieces_of(text: str, spans: Sequence[Span]) -> list[str]:
    """For each token's span, the characters that end in it."""
    ends = [0, *(max(end, 0) for _, end in spans)]
    return [text[start:end] for start, end in pairwise(ends)]


def common_start(runs: Sequence[Sequence[int]]) -> list[int]:
    """The ids that all the runs start with."""
    alike = takewhile(lambda column: len(set(column)) == 1, zip(*runs, strict=False))
    return [column[0] for column in alike]
