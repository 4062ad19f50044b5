"""A run that is resumed with more methods or documents.

A transcript refers to both by number, so those that it has keep theirs, wherever the scenario
lists them now.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from baton.models.spec import Style
from baton.study.record.events import RunStarted
from baton.study.scenario.methods import Method
from baton.study.tasks.document import Document
from channel.runs.digests import document_digest

Item = TypeVar("Item")

_QUESTIONS_PART = "the questions on document"
_NUMBERED_DOCUMENT = re.compile(r"\bdocument \d")
_FITTING_PARTS = ("the calibration text", "fit_with`")
# These two count by the style that comes of them, which new documents can change as well.
_STYLE_SETTINGS = ("the setting `prompt`", "the setting `answer_tokens`")


def methods_in_order(methods: Sequence[Method], earlier: RunStarted) -> list[Method]:
    """The methods that the run has had, in its order, and then the new ones."""
    known = [info.label for info in earlier.methods]
    return _in_order(methods, [method.label for method in methods], known)


def documents_in_order(documents: Sequence[Document], earlier: RunStarted | None) -> list[Document]:
    """The documents that the run has had, in its order, and then the new ones."""
    if not (known := recorded_digests(earlier)):
        return list(documents)
    return _in_order(documents, list(map(document_digest, documents)), known)


def recorded_digests(earlier: RunStarted | None) -> list[str]:
    """The digests of the documents that the run has had, in its order."""
    if earlier is None or isinstance(earlier.identity, str):
        return []
    return [earlier.identity.get(f"document {at + 1}", "") for at in range(earlier.documents)]


def questions_part(number: int) -> str:
    """The name in a run's identity of the questions on a document, counted from 1."""
    return f"{_QUESTIONS_PART} {number}"


def edited_drafts(earlier: RunStarted, now: RunStarted) -> tuple[int, ...]:
    """The documents whose drafted questions were edited, so that their trials are due again."""
    then, identity = earlier.identity, now.identity
    if not earlier.questions_by or isinstance(then, str) or isinstance(identity, str):
        return ()
    parts = enumerate(questions_part(at + 1) for at in range(earlier.documents))
    return tuple(document for document, part in parts if then.get(part) != identity.get(part))


def binding_parts(
    parts: Mapping[str, str], then: Mapping[str, str], earlier: RunStarted, now: RunStarted
) -> dict[str, str]:
    """Those of an identity's parts on which the trials so far depend. `then` is their identity."""
    old_methods = [*earlier.methods, *now.methods[: len(earlier.methods)]]
    is_fitted = any(info.recipes for info in old_methods)

    def is_binding(name: str) -> bool:
        if name in _STYLE_SETTINGS or (earlier.questions_by and name.startswith(_QUESTIONS_PART)):
            return False
        if name.endswith(_FITTING_PARTS):
            return is_fitted
        return name in then or name.startswith("the setting")

    return {name: value for name, value in parts.items() if is_binding(name)}


def with_lost_files(changes: list[str], earlier: RunStarted, now: RunStarted) -> list[str]:
    """The changes by file, if a folder has lost some, since others then take their numbers."""
    if not (earlier.sample and now.sample):
        return changes
    lost = [title for title in earlier.sample.titles if title not in now.sample.titles]
    others = [change for change in changes if not _NUMBERED_DOCUMENT.search(change)]
    if not lost or others == changes:
        return changes
    return [*(f"{title} is no longer among the documents" for title in lost), *others]


def style_changes(then: Style, now: Style) -> Iterator[str]:
    """A phrase for each way in which the receiver would now be asked otherwise."""
    if then.answer_tokens != now.answer_tokens:
        yield f"`answer_tokens` changed from {then.answer_tokens} to {now.answer_tokens}"
    if then.instruction != now.instruction:
        yield f"the `prompt` changed from {then.instruction!r:.200} to {now.instruction!r:.200}"
    elif then.quoted != now.quoted:
        yield "the `prompt` changed in whether replies open with a quotation mark"


def _in_order(items: Sequence[Item], keys: Sequence[str], known: Sequence[str]) -> list[Item]:
    """An item that has gone leaves its place to a new one, so that an edit is seen as an edit."""
    places: dict[str, deque[int]] = defaultdict(deque)
    for place, key in enumerate(known):
        places[key].append(place)
    placed, others = {}, deque[Item]()
    for item, key in zip(items, keys, strict=True):
        if places[key]:
            placed[places[key].popleft()] = item
        else:
            others.append(item)
    for place in range(len(known)):
        if place not in placed and others:
            placed[place] = others.popleft()
    return [*(placed[place] for place in sorted(placed)), *others]
