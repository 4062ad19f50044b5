"""The receiver's prompt: an opening, whatever it was sent, then the instruction and question."""

import re
from collections.abc import Sequence

from engine.chat import Chat
from engine.checkpoint import Checkpoint

_INSTRUCTION = "Answer with a short phrase from the text above."
# Left to itself, a small model restates the question. Inside quotes it gives the phrase and stops.
_QUOTED_LEAD, _PLAIN_LEAD = 'Short answer: "', "Answer:"
_CLOSING_QUOTE = re.compile(r'[.,]?".*', re.DOTALL)


class Prompt(Chat):
    def __init__(self, checkpoint: Checkpoint, instruction: str | None = None) -> None:
        """A user's own instruction may not want a short phrase, so its answers are not quoted."""
        super().__init__(checkpoint)
        self._instruction, self._quoted = instruction or _INSTRUCTION, instruction is None
        self.closing += checkpoint.encode(_QUOTED_LEAD if self._quoted else _PLAIN_LEAD)
        if self._quoted:
            vocabulary = checkpoint.tokenizer.get_vocab()
            self.end_tokens |= {token for text, token in vocabulary.items() if '"' in text}

    def question(self, question: str) -> list[int]:
        """Everything from the end of the text to where the answer starts."""
        return self.request(f"\n\n{self._instruction}\nQuestion: {question}")

    def read(self, tokens: Sequence[int]) -> str:
        reply = super().read(tokens)
        return _CLOSING_QUOTE.sub("", reply).strip() if self._quoted else reply

    def __str__(self) -> str:
        ids = self.opening + self._checkpoint.encode("{text}") + self.question("{question}")
        return str(self._checkpoint.tokenizer.decode(ids))
