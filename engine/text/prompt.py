"""The receiver's prompt: an opening, whatever it was sent, then the instruction and question."""

import re
from collections.abc import Sequence

from engine.checkpoint import Checkpoint
from engine.text.chat import Chat
from protocol.control import Style
from protocol.messages import Text

# Left to itself, a small model restates the question. Inside quotes it gives the phrase and stops.
_QUOTED_LEAD, _PLAIN_LEAD = 'Short answer: "', "Answer:"
_CLOSING_QUOTE = re.compile(r'[.,]?".*', re.DOTALL)


class Prompt(Chat):
    def __init__(self, checkpoint: Checkpoint, style: Style) -> None:
        super().__init__(checkpoint, first_speakers=style.first_speakers)
        lead = self.paragraph(f"{style.instruction}\nQuestion:") if style.instruction else ""
        self.lead = checkpoint.encode(lead)
        self._quoted = style.quoted
        if self._quoted or lead:
            self.closing += checkpoint.encode(_QUOTED_LEAD if self._quoted else _PLAIN_LEAD)
        if self._quoted:
            vocabulary = checkpoint.tokenizer.get_vocab()
            self.end_tokens |= {token for text, token in vocabulary.items() if '"' in text}

    def asking(self, question: str) -> list[int]:
        """The question's own tokens, which follow the lead."""
        return self._checkpoint.encode(f" {question}" if self.lead else question)

    def question(self, question: str) -> list[int]:
        """Everything from the end of the text to where the answer starts."""
        return self.lead + self.asking(question) + self.closing

    def read(self, tokens: Sequence[int]) -> str:
        reply = super().read(tokens)
        return _CLOSING_QUOTE.sub("", reply).strip() if self._quoted else reply

    def __str__(self) -> str:
        ids = self.opening + self.script(Text(text="{text}")).ids + self.question("{question}")
        return str(self._checkpoint.tokenizer.decode(ids))
