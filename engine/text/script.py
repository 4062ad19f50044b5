"""A source as the tokens that a model reads, each knowing its text, its speaker and its turn."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import NamedTuple

from engine.checkpoint import Checkpoint
from protocol.conversation import Speaker
from protocol.messages import Text


class Token(NamedTuple):
    id: int
    piece: str = ""
    """The characters of the source that end in it."""
    speaker: Speaker | None = None
    """None for the chat template's own tokens."""
    turn: int = 0


@dataclass(frozen=True, eq=False)
class Script:
    source: Text
    tokens: tuple[Token, ...]

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def ids(self) -> list[int]:
        return [token.id for token in self.tokens]

    def followed_by(self, ids: Sequence[int]) -> "Script":
        """With one more turn of the user's, whose words are not the source's."""
        turn = self.tokens[-1].turn + 1
        return Script(self.source, (*self.tokens, *(Token(id, "", "user", turn) for id in ids)))


def spoken(checkpoint: Checkpoint, text: str, speaker: Speaker, turn: int = 0) -> list[Token]:
    ends = [0, *(end for _, end in checkpoint.token_spans(text))]
    pieces = (text[start:end] for start, end in pairwise(ends))
    ids = checkpoint.encode(text)
    return [Token(id, piece, speaker, turn) for id, piece in zip(ids, pieces, strict=True)]


def common_start(runs: Sequence[Sequence[int]]) -> list[int]:
    alike = takewhile(lambda column: len(set(column)) == 1, zip(*runs, strict=False))
    return [column[0] for column in alike]
