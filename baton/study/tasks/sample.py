"""Which of a folder's files a task read, and which it left out."""

from collections.abc import Iterable, Iterator

from baton.record import Record
from baton.study.units import format_count

_MOST_NAMED = 5


class LeftOut(Record):
    """A file that is no document of the task, or a folder that was not entered."""

    name: str
    reason: str


class Sample(Record):
    """What a run records of the folder or glob that its documents came from."""

    files: int
    """How many could have been drawn."""
    opened: int
    titles: tuple[str, ...]
    """Of the documents, in their order."""
    left_out: tuple[LeftOut, ...] = ()
    """For what they are, such as hidden files and secrets."""
    unreadable: tuple[LeftOut, ...] = ()

    def remarks(self) -> Iterator[str]:
        """What the user is told before a run."""
        if self.opened < self.files:
            yield (
                f"The task is a sample of {format_count(len(self.titles), 'document')} from "
                f"{format_count(self.files, 'file')}. `documents` and `seed` choose another."
            )
        if self.unreadable:
            named = [f"{each.name} {each.reason}" for each in self.unreadable]
            count = format_count(len(named), "file")
            yield f"{count} could not be read: {_first_few(named, '; ')}."
        if self.left_out:
            groups = [
                f"{reason} ({_first_few(names, ', ')})"
                for reason, names in _by_reason(self.left_out).items()
            ]
            yield f"{len(self.left_out):,} left out: {'; '.join(groups)}."


def _by_reason(files: Iterable[LeftOut]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for each in files:
        names.setdefault(each.reason, []).append(each.name)
    return names


def _first_few(items: list[str], separator: str) -> str:
    shown = items[:_MOST_NAMED]
    if len(items) > _MOST_NAMED:
        shown.append(f"and {len(items) - _MOST_NAMED:,} more")
    return separator.join(shown)
