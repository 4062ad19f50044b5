"""A conversation with tools, in a chat template's own form for them if it has one."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from baton.errors import DecodeError, TrialError
from baton.memo import cached_on_first_argument
from baton.models.checkpoint import Checkpoint
from baton.models.template import SLOT, Layout, gap, lay_out_worded, render
from baton.models.tokenized import Token, pieces_of
from baton.text.source import Speaker, Turn
from baton.text.tools import joined, labelled

# A template takes calls and definitions apart, so no slot can stand for them. It is given their
# values with these marks, which are plain letters so that they survive `tojson` and `string`.
_BREAK = "zqxbreakxqj"
"""Inside a control token's spelling, whose halves are then tokenized apart."""
_START = "zqx{}{}xqj"
"""Before the name in a numbered turn."""
_STARTS = re.compile(_START.format("(call|tools)", r"(\d+)"))
_NAME = '"name": "'
_STRUCTURED: dict[str, Speaker] = {"call": "call", "tools": "tools"}
_TAGGED = "<tool_call>\n{}\n</tool_call>"


def lay_out_tools(checkpoint: Checkpoint, turns: Sequence[Turn]) -> Layout:
    """Render turns that end with the user's, in the first form of which the template drops none."""
    slotted = [Turn(turn.speaker, SLOT.format(at)) for at, turn in enumerate(turns)]
    for form, singly in _forms(checkpoint, turns, slotted):
        with suppress(TrialError):
            layout = render(checkpoint, form, singly)
            if _marks(layout.gaps) == _marks([turn.text for turn in form]):
                return layout
    return lay_out_worded(checkpoint, labelled(slotted))


def holds_values(template: str) -> bool:
    """Whether a gap of such a layout holds a call or the tools' definitions."""
    return bool(_STARTS.search(template))


def value_tokens(
    checkpoint: Checkpoint, template: str, turn: int, first: bool = False, words: str = ""
) -> tuple[list[Token], str]:
    """The tokens of such a gap, and its last space. From a name on, they are the source's."""
    tokens: list[Token] = []
    parts, speaker = template.split(_BREAK), None
    for at, part in enumerate(parts):
        text, is_first = _STARTS.sub("", part), first and at == 0
        if at < len(parts) - 1:
            ids, space = checkpoint.encode_template(text, is_first), ""
        else:
            ids, space = gap(checkpoint, text, is_first, words)
        start = 0 if speaker else len(text)
        if not speaker and (mark := _STARTS.search(part)):
            start, speaker = mark.start(), _STRUCTURED[mark[1]]
        spans = checkpoint.template_spans(text, is_first)[: len(ids)]
        for id, (_, end), piece in zip(ids, spans, pieces_of(text, spans), strict=False):
            is_own = end > start and not checkpoint.is_control(id)
            tokens.append(Token(id, piece, speaker, turn) if is_own else Token(id, turn=turn))
        tokens += [Token(id, turn=turn) for id in ids[len(spans) :]]
    return tokens, space


def _forms(
    checkpoint: Checkpoint, turns: Sequence[Turn], slotted: Sequence[Turn]
) -> Iterator[tuple[list[Turn], bool]]:
    """The turns as the template may take them, and whether each call is to be a message."""
    template = str(checkpoint.tokenizer.chat_template)
    if "tool" not in template:
        return
    structured = _STRUCTURED if re.search(r"\btools\b", template) else {"call": "call"}
    valued = [
        _marked(checkpoint, turn, at) if turn.speaker in structured else slotted[at]
        for at, turn in enumerate(turns)
    ]
    worded = _STRUCTURED.values() - structured.keys()
    for singly in (False, True):
        yield labelled(valued, worded), singly
    # SmolLM3's template asks for calls in these tags, but leaves writing them to its caller.
    if "<tool_call>" in template:
        tagged = [
            Turn("assistant", _TAGGED.format(slot.text)) if turn.speaker == "call" else turn
            for turn, slot in zip(valued, slotted, strict=True)
        ]
        yield labelled([*joined(tagged[:-1]), tagged[-1]], worded), False


def _marked(checkpoint: Checkpoint, turn: Turn, number: int) -> Turn:
    if _NAME not in turn.text:
        raise DecodeError("a conversation has a tool or a call without a name")
    text = _controls(checkpoint).sub(rf"\g<0>{_BREAK}", turn.text)
    return Turn(turn.speaker, text.replace(_NAME, _NAME + _START.format(turn.speaker, number), 1))


def _marks(texts: Sequence[str]) -> set[str]:
    return {mark[0] for text in texts for mark in _STARTS.finditer(text)}


@cached_on_first_argument
def _controls(checkpoint: Checkpoint) -> re.Pattern[str]:
    """Finds the first character of whatever would be taken for a control token or a slot."""
    added = checkpoint.tokenizer.added_tokens_decoder.values()
    spellings = [SLOT[0], _BREAK[:3], *(token.content for token in added if token.special)]
    return re.compile(f"(?={'|'.join(map(re.escape, spellings))}).")
