"""How many facts a budget can pay for, and which chunks of a text they are to come from."""

import json

from baton.extraction.facts import FIELDS
from baton.models.checkpoint import Checkpoint
from baton.text.ranking import Ranker
from baton.text.sentences import Span, even_spans

_USUAL_FIELD_BYTES = 16


def usual_fact_tokens(checkpoint: Checkpoint, text: str) -> int:
    """Some scripts take three times the tokens, and must be given room to finish a fact."""
    skeleton = json.dumps(dict.fromkeys(FIELDS, " "), separators=(",", ":"))
    tokens_per_byte = len(checkpoint.encode(text)) / max(len(text.encode()), 1)
    written = len(FIELDS) * _USUAL_FIELD_BYTES * tokens_per_byte
    return len(checkpoint.encode(skeleton)) + round(written)


def affordable_chunks(
    text: str, count: int, most: int, question: str | None
) -> tuple[list[Span], dict[str, int]]:
    """Of about `count` chunks, the `most` that the budget has a fact for, and counts of them.

    Those are the best matches of any question, and otherwise spread evenly.
    """
    chunks = even_spans(text, count)
    if (made := len(chunks)) <= most:
        return chunks, {"chunks": made}
    matches = Ranker([text[start:end] for start, end in chunks]).matches(question or "")
    spread = [(2 * at + 1) * made // (2 * most) for at in range(most)]
    chosen = sorted(list(dict.fromkeys(matches + spread))[:most])
    return [chunks[at] for at in chosen], {"chunks": most, "unread_chunks": made - most}
