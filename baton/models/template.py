"""What a model's chat template puts before, between and after the turns of a conversation."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from jinja2 import TemplateError

from baton.errors import TrialError
from baton.models.checkpoint import Checkpoint
from baton.text.source import BETWEEN_TURNS, Speaker, Turn, label
from baton.text.tools import as_messages, joined, offered_tools

# Stands for a numbered turn while the template is rendered, with Unicode's private characters.
SLOT = "\ue000{}\ue000"
_SLOTS = re.compile(SLOT.format(r"(\d+)"))
# Some templates state the date, which would give the same run another prompt tomorrow.
_TODAY = re.compile(r"""strftime_now\((["'])(.*?)\1\)""")


class Layout(NamedTuple):
    """A rendered conversation without the turns' words."""

    gaps: list[str]
    """The template's text before each turn, and from the last turn to the reply."""
    order: list[int]
    """The turns' numbers, as they are read. Mistral's template moves the system's to the end."""


class Gap(NamedTuple):
    """The tokens of the template's text before some words."""

    ids: list[int]
    space: str
    """A last space, which is not in `ids`, because it is tokenized with the word that follows."""


def lay_out(checkpoint: Checkpoint, speakers: Sequence[Speaker]) -> Layout:
    """Render turns that end with the user's. Those that the template refuses are regrouped."""
    slotted = [Turn(speaker, SLOT.format(at)) for at, speaker in enumerate(speakers)]
    return lay_out_worded(checkpoint, slotted)


def lay_out_worded(checkpoint: Checkpoint, turns: Sequence[Turn]) -> Layout:
    """The same, for turns whose texts are slots and any words of Baton's own."""
    for form in (turns, _alternating(turns)):
        with suppress(TrialError):
            return render(checkpoint, form)
    without_system = [Turn("user" if who == "system" else who, text) for who, text in turns]
    return render(checkpoint, _alternating(without_system))


def gap(checkpoint: Checkpoint, template: str, first: bool = False, words: str = "") -> Gap:
    """Tokenize the template's text, and any words that follow it, as the whole prompt would be."""
    probed = checkpoint.encode_template(f"{template}a", first)
    for space in (" ", ""):
        word = checkpoint.encode(f"{space}a")
        if probed[-len(word) :] == word:
            ids = probed[: -len(word)]
            break
    else:
        ids = checkpoint.encode_template(template, first)
    if not words:
        return Gap(ids, space)
    before = words_before(checkpoint, space + words)
    return Gap(ids + before.ids, before.space)


def words_before(checkpoint: Checkpoint, words: str) -> Gap:
    """Tokenize a user's words that more words will follow."""
    if words.endswith(" "):
        return Gap(checkpoint.encode(words[:-1]), " ")
    return Gap(checkpoint.encode(words), "")


def _alternating(turns: Sequence[Turn]) -> list[Turn]:
    """One speaker's turns in a row become one, and the assistant does not speak first."""
    alternating = joined(turns)
    first = 1 if alternating[0].speaker == "system" else 0
    if alternating[first].speaker == "assistant":
        alternating.insert(first, Turn("user", ""))
    return alternating


def render(checkpoint: Checkpoint, turns: Sequence[Turn], singly: bool = False) -> Layout:
    """The template around these turns' slots. With `singly`, each call is a message."""
    tools = offered_tools(turns) or None
    template = checkpoint.tokenizer.get_chat_template(tools=tools)
    try:
        rendered = checkpoint.tokenizer.apply_chat_template(
            as_messages(turns, singly),
            tools=tools,
            chat_template=_TODAY.sub(_fixed_day, template),
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
        )
    except (TemplateError, TypeError) as error:  # A call's arguments may not be what it expects.
        raise TrialError(
            f"the chat template of {checkpoint.name} refuses the turns: {error}"
        ) from error
    parts = _SLOTS.split(rendered)
    order = list(map(int, parts[1::2]))
    given = sorted(int(number) for turn in turns for number in _SLOTS.findall(turn.text))
    if sorted(order) != given or order[-1] != given[-1]:
        raise TrialError(
            f"the chat template of {checkpoint.name} drops or repeats a turn, or moves one after "
            "the question"
        )
    return Layout(parts[::2], order)


def plain_layout(checkpoint: Checkpoint, speakers: Sequence[Speaker], labelled: bool) -> Layout:
    """For a model without a chat template: paragraphs, which may name their speakers."""
    first, *later = (label(speaker) if labelled else "" for speaker in speakers)
    gaps = [f"{checkpoint.tokenizer.bos_token or ''}{first}"]
    gaps += [BETWEEN_TURNS + each for each in (*later, "")]
    return Layout(gaps, list(range(len(speakers))))


def _fixed_day(call: re.Match[str]) -> str:
    return repr(date(2025, 1, 1).strftime(call[2]))
