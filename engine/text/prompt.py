"""The receiver's prompt: an opening, whatever it was sent, then the instruction and question."""

import re
from collections.abc import Sequence

from engine.checkpoint import Checkpoint
from engine.text.chat import Chat
from protocol.control import Style

# Left to itself, a small model restates the question. Inside quotes it gives the phrase and stops.
_QUOTED_LEAD, _PLAIN_LEAD = 'Short answer: "', "Answer:"
_CLOSING_QUOTE = re.compile(r'[.,]?".*', re.DOTALL)


class Prompt(Chat):
    def __init__(self, checkpoint: Checkpoint, style: Style) -> None:
        super().__init__(checkpoint)
        self.lead = checkpoint.encode(f"\n\n{style.instruction}\nQuestion:")
        self._quoted = style.quoted
        self.closing += checkpoint.encode(_QUOTED_LEAD if self._quoted else _PLAIN_LEAD)
        if self._quoted:
            vocabulary = checkpoint.tokenizer.get_vocab()
            self.end_tokens |= {token for text, token in vocabulary.items() if '"' in text}

    def question(self, question: str) -> list[int]:
        """Everything from the end of the text to where the answer starts."""
        return self.lead + self.request(f" {question}")

    def read(self, tokens: Sequence[int]) -> str:
        reply = super().read(tokens)
        return _CLOSING_QUOTE.sub("", reply).strip() if self._quoted else reply

    def __str__(self) -> str:
        ids = self.opening + self._checkpoint.encode("{text}") + self.question("{question}")
        return str(self._checkpoint.tokenizer.decode(ids))
