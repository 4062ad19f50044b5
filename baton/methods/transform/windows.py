"""The text that the transform is fitted on and checked on: windows of mixed lengths and kinds."""

from itertools import chain, cycle, islice
from typing import NamedTuple

from baton.errors import InputError
from baton.fitting.calibration_prompts import FORMS, LANGUAGES
from baton.fitting.context import FitContext

LEAST_TOKENS = 256

_LONGEST_UNIT, _LEAST_UNITS = 256, 16
# Lengths in units, which are joined end to end. The long window comes early, so that it is reached.
_FITTED_LENGTHS, _HELD_OUT_LENGTHS = (2, 1, 3, 14, 2, 4, 2, 3, 2, 1, 3, 2, 4), (3, 3, 8)
_VARIED_SHARE, _MOST_VARIED_TOKENS = 1 / 5, 6144
# What is left of the model's window for the prompt around a text.
_PROMPT_TOKENS = 160


class Windows(NamedTuple):
    """Token ids. No held-out token is among the fitted ones."""

    fitted: list[list[int]]
    held_out: list[list[int]]


def mixed_windows(context: FitContext, tokens: int) -> Windows:
    """About so many tokens: the user's text, and a fifth in other languages, code and data."""
    unit = max(min(_LONGEST_UNIT, tokens // _LEAST_UNITS), 1)
    varied_tokens = min(int(tokens * _VARIED_SHARE), _MOST_VARIED_TOKENS)
    usual = list(chain.from_iterable(context.windows(tokens - varied_tokens, 4 * unit)))
    if len(usual) < LEAST_TOKENS // 2:
        raise InputError(
            f"transform needs {LEAST_TOKENS // 2} tokens or more to be fitted on, not {len(usual)}"
        )
    openings = list(chain.from_iterable(zip(LANGUAGES, FORMS, strict=True)))
    varied = context.written(openings, varied_tokens)
    longest = context.checkpoints["receiver"].cache_window - _PROMPT_TOKENS

    def cut(ids: list[int], lengths: tuple[int, ...]) -> list[list[int]]:
        rest = iter(ids)
        windows = (list(islice(rest, min(unit * each, longest))) for each in cycle(lengths))
        return list(iter(windows.__next__, []))

    kept = min(unit * sum(_HELD_OUT_LENGTHS), len(usual) // 4)
    kept_varied = min(2 * unit, len(varied) // 4)
    return Windows(
        fitted=cut(usual[kept:], _FITTED_LENGTHS) + cut(varied[kept_varied:], (2,)),
        held_out=cut(usual[:kept], _HELD_OUT_LENGTHS) + cut(varied[:kept_varied], (2,)),
    )
