"""`llmlingua`: LLMLingua-2 (Pan et al., 2024, https://arxiv.org/abs/2403.12968)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from baton.steps.context import StepContext
from baton.steps.step import Budgeted
from baton.text.source import Text

if TYPE_CHECKING:
    from baton.methods.llmlingua.compressor import Compressor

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
    """The classifier: `large`, `base`, a Hugging Face name or a folder."""
    device: str = "auto"
    """The torch device that the classifier runs on."""

    @property
    def downloads(self) -> tuple[str, ...]:
        """The classifier."""
        return (_RELEASED.get(self.checkpoint, self.checkpoint),)

    def prepare(self, context: StepContext) -> None:
        """Load the classifier."""
        self._compressor(context)

    def apply(self, source: Text, context: StepContext) -> Text:
        """The words that are kept."""
        began = context.timer.now()
        text, rate = self._compressor(context).compress(source.text, context.allowance(self.budget))
        context.note(
            self,
            compressor_s=context.timer.now() - began,
            rate=rate,
            receiver_tokens=len(context.receiver.encode(text)),
            empty=not text.strip(),
        )
        return Text(text=text)

    def _compressor(self, context: StepContext) -> Compressor:
        from baton.methods.llmlingua.compressor import load_compressor  # It imports torch.

        return load_compressor(context.receiver, self.downloads[0], self.device)
