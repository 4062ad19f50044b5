"""Options that several commands take, from what was typed to their values."""

import math
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from baton.errors import InputError
from baton.study.link import NAMED_LINKS, Link

LINK_HELP = f"One of {', '.join(NAMED_LINKS)}; or a rate and a round trip, as in '10 Mbit/s, 40ms'."
METRIC_HELP = "The score to compare by. With no gold answers, `score` means `agreement`."
SHARE_HELP = "The share of the full text's score that a method must keep."
CASE_HELP = (
    "What the sender has done before the question comes: nothing (cold), the prefill (warm), or "
    "all that it can (prepared)."
)

NoTextOption = Annotated[
    bool, typer.Option("--no-text", help="Leave documents, questions and answers out of the page.")
]


def option(about: str, metavar: str | None = None, **more: Any) -> Any:
    """A command's option, in a form that fits on its parameter's line."""
    return typer.Option(help=about, metavar=metavar, **more)


def link_settings(text: str) -> str | dict[str, str]:
    """`--link` as a scenario would give it."""
    if not text.strip()[:1].isdecimal() or text.strip().lower() in NAMED_LINKS:
        return text
    return dict(zip(("bandwidth", "rtt"), map(str.strip, text.split(",", 1)), strict=False))


def parse_link(text: str) -> Link:
    """The link that `--link` gives."""
    try:
        return Link.model_validate(link_settings(text))
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InputError(f"--link is {text}: {problem}") from error


def parse_share(text: str) -> float:
    """The share that `--min-quality` gives."""
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        share = math.nan
    if not 0 <= share <= 1:
        raise InputError(f"--min-quality is {text}: expected a share, as in 90% or 0.9")
    return share
