"""A conversation as one strip of kept and evicted tokens for each method, beside its reply."""

from collections import Counter
from collections.abc import Set

from rich import box
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from baton.labels import short_label
from baton.observations import ConversationTokens
from baton.study.record.strips import key_tokens
from channel.tui.board import Board, TrialView
from channel.tui.panels import RECEIVER, SENDER, SHADES, answer_text, stretches
from channel.tui.safe import line

FRAME_ROWS = 3
_COLOURS = {"u": SENDER, "a": RECEIVER}
_KEY = "bold yellow"


def strips_panel(board: Board, width: int, rows: int) -> Panel:
    """The panel that shows which of a conversation's tokens each method kept."""
    document = board.ledger.document
    assert document is not None and document.conversation is not None
    asked = board.spotlight
    question, conversation = document.questions[asked], document.conversation
    keys = set(key_tokens(conversation, question.answers or ()))
    side = (width - 6) // 4
    cells = stretches(len(conversation.pieces), width - 6 - 2 * side)
    table = Table.grid(padding=(0, 1))
    for column_width in (side, len(cells), side):
        table.add_column(width=column_width, no_wrap=True)
    legend = line(("user ", SENDER), ("assistant ", RECEIVER), ("answer", _KEY))
    marks = (
        ("▼", _KEY) if keys & set(range(*cell)) else ("━", _colour(conversation, cell))
        for cell in cells
    )
    table.add_row(legend, line(*marks), Text())
    for trial in list(board.trials.values())[-rows:]:
        label = short_label(board.ledger.start.methods[trial.method].label)
        strip = _strip(trial, asked, conversation, cells, keys)
        table.add_row(line(label), strip, _reply(trial, asked))
    title = line((question.ask, "bold default"))
    return Panel(
        table, box.ROUNDED, title=title, border_style="bright_black", height=rows + FRAME_ROWS
    )


def _strip(
    trial: TrialView,
    question: int,
    conversation: ConversationTokens,
    cells: list[tuple[int, int]],
    keys: Set[int],
) -> Text:
    if (held := trial.held_for.get(question, trial.held)) is None:
        return line(("sent as words" if trial.messages and not trial.kept else "", "dim"))
    drawn = []
    for start, end in cells:
        marked = [at for at in range(start, end) if at in keys]
        shares = [
            int(digit) for at in marked or range(start, end) for digit in held.shares[at : at + 1]
        ]
        if not shares:
            break
        share = round(sum(shares) / len(shares))
        colour = _KEY if marked else _colour(conversation, (start, end))
        drawn.append(
            (SHADES[share], colour) if share else ("×", "red") if marked else ("·", "bright_black")
        )
    return line(*drawn)


def _reply(trial: TrialView, question: int) -> Text:
    if trial.held and not trial.messages and not trial.outcomes:
        return line((f"  reading turn {trial.held.turn + 1}", "dim"))
    return line(answer_text(trial, question))


def _colour(conversation: ConversationTokens, cell: tuple[int, int]) -> str:
    speakers = Counter(conversation.speakers[slice(*cell)].replace(" ", "") or " ")
    return _COLOURS.get(speakers.most_common(1)[0][0], "default")
