"""`last_turns`: the end of a conversation."""

import re
from dataclasses import replace

from pydantic import PositiveInt

from baton.steps.context import StepContext
from baton.steps.step import Size, Step
from baton.text.source import Text, Turn, turns_of, written_out

_NEVER_PARTED = {("call", "call"), ("call", "result"), ("result", "result")}
# Many chat templates and APIs want the user to speak first.
_LEFT_OUT = Turn("user", "[…]")
_BETWEEN_PARAGRAPHS = re.compile(r"\n\s*\n")
_TYPICAL_TURN_TOKENS = 80


class LastTurns(Step):
    """Keep a conversation's last turns, as turns, or a document's last paragraphs."""

    name = "last_turns"
    keeps_turns = True

    turns: PositiveInt = 4
    """How many turns, or paragraphs, to keep."""

    def apply(self, source: Text, context: StepContext) -> Text:
        """The last turns. A tool's result is never parted from its call."""
        if not source.turns:
            starts = [0, *(gap.end() for gap in _BETWEEN_PARAGRAPHS.finditer(source.text.rstrip()))]
            return Text(text=source.text[starts[max(len(starts) - self.turns, 0)] :])
        turns = turns_of(source.text, source.turns)
        first = max(len(turns) - self.turns, 0)
        while first and (turns[first - 1].speaker, turns[first].speaker) in _NEVER_PARTED:
            first -= 1
        if all(turn.speaker == "tools" for turn in turns[:first]):  # Nothing said would be lost.
            return source
        kept = turns[first:]
        if kept[0].speaker != "user":
            kept.insert(0, _LEFT_OUT)
        text, outline = written_out(kept)
        return Text(text=text, turns=outline)

    def estimate(self, size: Size) -> Size:
        """So many turns of a usual length."""
        return replace(size, tokens=min(size.tokens, self.turns * _TYPICAL_TURN_TOKENS))
