"""The three panels of the screen: the sender, the link between, and the receiver."""

from collections.abc import Iterator
from itertools import pairwise

from rich import box
from rich.console import Console, Group
from rich.panel import Panel
from rich.text import Text

from baton.labels import short_label
from baton.observations import Fact, RetentionMap
from baton.study.record.events import Crossed
from baton.study.units import format_bytes, format_count
from baton.text.source import Role
from channel.tui.board import Board, TrialView
from channel.tui.safe import line, literal

SENDER, RECEIVER = "cyan", "magenta"
SHADES = " ░░░▒▒▒▓▓█"
_BORDER_COLUMNS, _BORDER_ROWS = 4, 2
_WRAPPER = Console()


def sender_panel(board: Board, width: int, height: int) -> Panel:
    """The document, and what the sender makes of it."""
    inner, room = width - _BORDER_COLUMNS, height - _BORDER_ROWS
    lines = _about(board, "sender", board.ledger.start.sender_model)
    if document := board.ledger.document:
        size = f"{format_count(document.tokens, 'token')}, {format_bytes(document.bytes)}"
        lines += [Text(), line((document.title, "bold")), line((size, "dim"))]
        trial = board.trial or TrialView(0)
        facts = _fact_lines(trial.facts)[-max((room - len(lines)) // 3, 1) :]
        space = room - len(lines) - len(facts)
        if trial.kept:
            lines += _kept_map(trial.kept, inner, space)
        else:
            lines += _wrapped(literal(document.excerpt, "italic"), inner, space)
        lines += facts
    return _panel(lines, Text("Sender", f"bold {SENDER}"), SENDER, height)


def link_panel(board: Board, width: int, height: int) -> Panel:
    """The latest trial's messages, as they cross the link."""
    inner, room = width - _BORDER_COLUMNS, height - _BORDER_ROWS
    trial, title = board.trial, Text("Link", "bold default")
    lines = [Text()] * (room // 2 - 1) + [literal(board.status, "dim")]
    lines[-1].justify = "center"
    if trial:
        method = board.ledger.start.methods[trial.method]
        title = line((short_label(method.label), "bold default"))
        share = max(room // max(len(trial.messages), 1) - 1, 1)
        shown = list(trial.messages)[-room:]
        blocks = [_message(message, inner, share) for message in shown]
        while sum(map(len, blocks)) > room:
            del blocks[0]
        quiet = "nothing was sent" if trial.outcomes or trial.drafts else "the sender is working…"
        lines = [each for block in blocks for each in block] or [Text(quiet, "dim")]
    return _panel(lines, title, "bright_black", height)


def receiver_panel(board: Board, width: int, height: int) -> Panel:
    """The questions, and the receiver's answers so far."""
    inner, room = width - _BORDER_COLUMNS, height - _BORDER_ROWS
    lines = _about(board, "receiver", board.ledger.start.receiver.model.name)
    if (document := board.ledger.document) and (trial := board.trial):
        lines += _fact_lines(trial.receiver_facts)
        room, asked = room - len(lines) - 1, len(document.questions)
        shown = min(asked, max(room // 2, 1))
        first = max(0, trial.question + 1 - shown)
        lines.append(
            Text(f"{first + 1}–{first + shown} of {asked}" if shown < asked else "", "dim")
        )
        for number in range(first, first + shown):
            share = room // shown
            answer = _wrapped(answer_text(trial, number), inner, max(share // 2, 1))
            ask = literal(document.questions[number].ask, "dim")
            lines += [*_wrapped(ask, inner, max(share - len(answer), 1)), *answer]
    return _panel(lines, Text("Receiver", f"bold {RECEIVER}"), RECEIVER, height)


def bar(share: float, width: int, style: str) -> Text:
    """A bar of this width, filled to the given share."""
    filled = min(round(share * width), width)
    return Text.assemble(("━" * filled, style), ("─" * (width - filled), "bright_black"))


def _panel(lines: list[Text], title: Text, colour: str, height: int) -> Panel:
    return Panel(Group(*lines), box.ROUNDED, title=title, border_style=colour, height=height)


def _about(board: Board, role: Role, model: str) -> list[Text]:
    ready = board.ledger.agents and board.ledger.agents.agents.get(role)
    how = f"{ready.backend} {ready.device} {ready.dtype}" if ready else "starting…"
    return [line(model.rpartition("/")[2]), line((how, "dim"))]


def _wrapped(text: Text, width: int, most: int) -> list[Text]:
    lines = list(text[: width * (most + 1)].wrap(_WRAPPER, width))
    if len(lines) > most > 0:
        last = lines[most - 1]
        last.rstrip()
        lines[most - 1] = last[: width - 1] + "…"
    return [line(each) for each in lines[: max(most, 0)]]


def _message(message: Crossed, width: int, preview_rows: int) -> list[Text]:
    colour, label = SENDER if message.down else RECEIVER, f" {message.kind} "
    size = f"{format_bytes(message.bytes)} "
    shaft = max(width - len(label) - len(size) - 3, 0)
    if message.down:
        flown = 1 if message.progress is None else message.progress
        ends = ("━━", colour), bar(flown, shaft, colour), ("▶", colour if flown == 1 else "dim")
        arrow = line(ends[0], (label, f"bold {colour}"), size, *ends[1:])
    else:
        arrow = line(("◀" + "━" * shaft, colour), (label, f"bold {colour}"), size, ("━━", colour))
    start = message.preview.strip()[: 2 * width * preview_rows]  # Wrapping it all would be slow.
    preview = _wrapped(literal(start, "dim"), width, preview_rows)
    for each in preview:
        each.justify = "left" if message.down else "right"
    return [arrow, *preview]


def answer_text(trial: TrialView, question: int) -> Text:
    """One question's answer as it stands, styled for the screen."""
    if not trial.outcomes:
        draft = trial.drafts.get(question)
        return Text("  …", "dim") if draft is None else literal(f"  {draft}▌")
    outcome = trial.outcomes[question]
    if outcome.error is not None:
        return literal(f"! {outcome.error}", "red")
    mark = ("• ", "dim")
    if outcome.scores and outcome.scores.is_right is not None:
        mark = ("✓ ", "green") if outcome.scores.is_right else ("✗ ", "red")
    return Text.assemble(mark, literal(outcome.answer or "", "bold"))


def _kept_map(kept: RetentionMap, width: int, height: int) -> Iterator[Text]:
    """The source runs from left to right, and the layers from top to bottom."""
    yield line(("rows kept, by layer", "dim"))
    for first, last in stretches(len(kept.layers), min(height - 1, len(kept.layers))):
        layers = kept.layers[first:last]
        cells = []
        for start, end in stretches(len(layers[0]), width - 3):
            digits = [int(digit) for layer in layers for digit in layer[start:end]]
            cells.append(SHADES[round(sum(digits) / max(len(digits), 1))])
        yield line((f"{first:>2} ", "dim"), ("".join(cells), SENDER))


def stretches(length: int, parts: int) -> list[tuple[int, int]]:
    """The starts and ends of even parts of a length."""
    edges = [length * part // parts for part in range(parts + 1)] if parts > 0 else []
    return [(start, max(end, start + 1)) for start, end in pairwise(edges)]


def _fact_lines(facts: dict[str, Fact]) -> list[Text]:
    return [line((f"{name.replace('_', ' ')} ", "dim"), _fact(facts[name])) for name in facts]


def _fact(value: Fact) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,.2f}".removesuffix(".00") if isinstance(value, float) else str(value)
