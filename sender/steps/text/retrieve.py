from __future__ import annotations

from typing import TYPE_CHECKING

from engine.text.sentences import sentence_spans
from protocol.messages import Text
from sender.step import Budgeted

if TYPE_CHECKING:
    from engine.text.ranking import Ranker
    from sender.desk import Desk


class Retrieve(Budgeted):
    """The question goes up, and the best sentences by BM25 come down, in the source's order."""

    name = "retrieve"

    @property
    def reads_question(self) -> bool:
        return True

    def apply(self, source: Text, desk: Desk) -> Text:
        sentences, lengths, ranker = desk.shared(
            ("sentences", source.text),
            lambda: _index(source.text, desk),
            blind=source == desk.source,
        )
        matches = ranker.matches(desk.question)
        room = limit = desk.allowance(self.budget)
        chosen: list[int] = []
        for at in matches or range(len(sentences)):
            # The best sentence is taken even if it must be cut.
            if lengths[at] <= room or not chosen:
                chosen.append(at)
                room -= lengths[at]
        desk.note(self, sentences=len(chosen), matching_sentences=len(matches))
        text = "".join(sentences[at] for at in sorted(chosen)).strip()
        return Text(text=desk.receiver.cut(text, limit))


def _index(text: str, desk: Desk) -> tuple[list[str], list[int], Ranker]:
    from engine.text.ranking import Ranker

    sentences = [text[start:end] for start, end in sentence_spans(text)]
    return sentences, [len(desk.receiver.encode(each)) for each in sentences], Ranker(sentences)
