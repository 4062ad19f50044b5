from __future__ import annotations

import time
from typing import TYPE_CHECKING

from protocol.messages import Text
from sender.step import Budgeted

if TYPE_CHECKING:
    from engine.text.lingua import Lingua
    from sender.desk import Desk

_RELEASED = {
    "large": "microsoft/llmlingua-2-xlm-roberta-large-meetingbank",
    "base": "microsoft/llmlingua-2-bert-base-multilingual-cased-meetingbank",
}


class LlmLingua(Budgeted):
    """LLMLingua-2 drops the words that its classifier finds least needed.

    Departures: tokens are counted with the receiver's tokenizer, not tiktoken's; the budget is a
    hard cap; and a space is kept where the package would join two chunks' words together.
    """

    name = "llmlingua"
    wp30 = "A8"
    fidelity = "adapted"

    checkpoint: str = "large"
    """`large`, `base`, a hub name or a folder."""
    device: str = "auto"

    @property
    def downloads(self) -> tuple[str, ...]:
        return (_RELEASED.get(self.checkpoint, self.checkpoint),)

    def prepare(self, desk: Desk) -> None:
        self._load(desk)

    def apply(self, source: Text, desk: Desk) -> Text:
        began = time.perf_counter()
        text, rate = self._load(desk).compress(source.text, desk.allowance(self.budget))
        desk.note(
            self,
            compressor_s=time.perf_counter() - began,
            rate=rate,
            receiver_tokens=len(desk.receiver.encode(text)),
            empty=not text.strip(),
        )
        return Text(text=text)

    def _load(self, desk: Desk) -> Lingua:
        from engine.text.lingua import load_lingua

        return load_lingua(desk.downloads[self.downloads[0]], self.device, desk.receiver)
