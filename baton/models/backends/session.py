"""Many sequences decoded together, each after its own or a shared past."""

import copy
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, NamedTuple

from baton.kv.cache import Cache, NativeCache, Past, next_position
from baton.lazy import Tensor, torch
from baton.models.backends.base import EVERYONE, NOBODY, Backend, Group, Pass, Stretch, Trace
from baton.models.tokenized import common_start

# On a library's own attention the limit only bounds memory. It is mlx-lm's own.
NATIVE_PASS_TOKENS = 2048
# Each token is masked against all its group's own rows, so large groups waste attention. But each
# group reads its past by itself, so after a long past it takes a sequence for every so many rows.
GROUP_SEQUENCES, _PAST_ROWS_PER_SEQUENCE = 12, 128


class Session(ABC):
    """Sequences are numbered as their pasts were given. No past is ever changed."""

    def __init__(self, backend: Backend, pasts: Sequence[Past]) -> None:
        self.backend = backend
        self._pasts = pasts
        self._fed: list[list[int]] = [[] for _ in pasts]

    @abstractmethod
    def feed(self, tokens: Mapping[int, Sequence[int]], *, every: bool = False) -> Tensor:
        """Append tokens to sequences. Returns the logits after each one's last or `every` token.

        The rows are in order of sequence number, then of token.
        """

    def prefill(self, ids: Sequence[int]) -> Cache | NativeCache:
        """Read tokens into a session of one sequence, and return them as a part of a past."""
        self.feed({0: ids})
        return self.export()

    @abstractmethod
    def rewind(self, sequence: int, length: int) -> None:
        """Take back all but `length` tokens: at most to before the last of the first feed."""

    @abstractmethod
    def export(self) -> Cache | NativeCache:
        """What a session of one sequence has been fed, as a part to follow its past."""


class _Run(NamedTuple):
    """Consecutive tokens of one owner. The logits of the last `wanted` of them are returned."""

    group: Group
    owner: int
    ids: Sequence[int]
    position: int
    wanted: int

    def split(self, at: int) -> tuple["_Run", "_Run"]:
        """The first `at` tokens, and the others."""
        later = min(self.wanted, len(self.ids) - at)
        return (
            self._replace(ids=self.ids[:at], wanted=self.wanted - later),
            self._replace(ids=self.ids[at:], position=self.position + at, wanted=later),
        )


class SharedSession(Session):
    """One stream of tokens through Baton's own attention."""

    def __init__(self, backend: Backend, pasts: Sequence[Past]) -> None:
        super().__init__(backend, pasts)
        self._carries = any(layer.kind != "full" for layer in backend.layers)
        """Whether the model has windows or recurrences, which only one sequence can go on from."""
        self._groups: list[Group] = []
        for past, sharers in groupby(pasts):
            size = max(GROUP_SEQUENCES, next_position(past) // _PAST_ROWS_PER_SEQUENCE)
            if self._carries:
                size = 1
            for number, _ in enumerate(sharers):
                self._groups.append(self._groups[-1] if number % size else Group(past))
        self._sizes = Counter(self._groups)

    def feed(self, tokens: Mapping[int, Sequence[int]], *, every: bool = False) -> Tensor:
        """Read all the sequences' tokens together, in passes of about equal size."""
        logits = self._read(self._runs(tokens, every))
        return torch.cat(logits) if len(logits) > 1 else logits[0]

    def prefill(self, ids: Sequence[int]) -> Cache:
        """No logits are wanted, so a back end may stop at the last layer's keys and values."""
        self._read_without_logits({0: ids})
        return self.export()

    def trace(
        self, ids: Sequence[int], *, wanted: int = 1, embeddings: Tensor | None = None
    ) -> tuple[Tensor, Trace]:
        """Feed the first sequence in one pass. Returns its last `wanted` logits, and its trace."""
        runs = [run._replace(wanted=wanted) for run in self._runs({0: ids}, every=True)]
        trace, forward = Trace(), _plan(runs)
        return self.backend.run(replace(forward, trace=trace, embeddings=embeddings)), trace

    def rewind(self, sequence: int, length: int) -> None:
        """Hide the rows that are taken back. They stay where they are."""
        if self._carries:  # Such state cannot be cut back, so what stays is read again.
            kept, self._fed[sequence] = self._fed[sequence][:length], []
            self._groups[sequence] = Group(self._pasts[sequence])
            if kept:
                self._read_without_logits({sequence: kept})
            return
        owners = self._groups[sequence].owners
        own_length = length - int((owners == EVERYONE).sum())
        assert own_length >= 0
        owners[(owners == sequence).nonzero()[own_length:]] = NOBODY
        del self._fed[sequence][length:]

    def export(self) -> Cache:
        """The first group's own keys and values."""
        group = self._groups[0]
        return Cache(
            tuple(self.backend.export(group)),
            next_position(self._pasts[0]) + len(self._fed[0]),
            carried=self.backend.export_carried(group),
            softmaxes=tuple(group.softmaxes.values()),
        )

    def _read_without_logits(self, tokens: Mapping[int, Sequence[int]]) -> None:
        self._read([run._replace(wanted=0) for run in self._runs(tokens, every=False)])

    def _read(self, runs: list[_Run]) -> list[Tensor]:
        passes = map(_plan, _in_passes(runs, self.backend.pass_tokens))
        return [logits for logits in map(self.backend.run, passes) if len(logits)]

    def _runs(self, tokens: Mapping[int, Sequence[int]], every: bool) -> list[_Run]:
        runs = []
        for group, grouped in groupby(sorted(tokens), self._groups.__getitem__):
            members, common, own = list(grouped), 0, []
            if not every and not len(group.owners) and len(members) == self._sizes[group] > 1:
                # Prompts often start alike, as with an instruction, and that part is read once.
                shared = common_start([tokens[member][:-1] for member in members])
                common = len(shared)
                own.append(_Run(group, EVERYONE, shared, next_position(group.past), 0))
            for member in members:
                ids = tokens[member]
                start = next_position(group.past) + len(self._fed[member]) + common
                own.append(_Run(group, member, ids[common:], start, len(ids) if every else 1))
                self._fed[member] += ids
            group.expected_rows = len(group.owners) + sum(len(run.ids) for run in own)
            runs += [run for run in own if run.ids]
        return runs


def _in_passes(runs: list[_Run], most: int) -> Iterator[list[_Run]]:
    tokens = sum(len(run.ids) for run in runs)
    room = size = math.ceil(tokens / math.ceil(tokens / most))
    filled: list[_Run] = []
    for run in runs:
        while len(run.ids) >= room:
            first, run = run.split(room)
            yield [*filled, first]
            filled, room = [], size
        if run.ids:
            filled.append(run)
            room -= len(run.ids)
    if filled:
        yield filled


def _plan(runs: list[_Run]) -> Pass:
    """The pass that reads these runs, whose rows are added to their groups' `owners`."""
    forward = Pass(ids=[], positions=[], stretches=[], wanted=[])
    for group, members in groupby(runs, lambda run: run.group):
        start, owners = len(forward.ids), []
        for run in members:
            owners += [run.owner] * len(run.ids)
            forward.ids.extend(run.ids)
            forward.positions.extend(range(run.position, run.position + len(run.ids)))
            forward.wanted.extend(range(len(forward.ids) - run.wanted, len(forward.ids)))
        group.owners = torch.cat([group.owners, torch.tensor(owners)])
        forward.stretches.append(Stretch(group, slice(start, len(forward.ids)), group.owners))
    return forward


@dataclass
class _Sequence:
    """All the tokens of a sequence, its past's included, and the library's state."""

    ids: list[int] = field(default_factory=list)
    read: int = 0
    """How many of the tokens the state holds."""
    state: Any = None


class NativeSession(Session):
    """One sequence after another on the library's own attention, for every other architecture."""

    def __init__(self, backend: Backend, pasts: Sequence[Past]) -> None:
        super().__init__(backend, pasts)
        self._sequences: dict[int, _Sequence] = {}

    def feed(self, tokens: Mapping[int, Sequence[int]], *, every: bool = False) -> Tensor:
        """Read each sequence's tokens in turn."""
        logits, short = [], self.backend.short_rope_tokens
        for number, ids in sorted(tokens.items()):
            sequence = self._append(number, ids)
            end = len(sequence.ids)
            first = end - len(ids) if every else end - 1
            if first < short < end:
                # When generating, these logits would come before the change of frequencies.
                logits += self._read(sequence, short, first)
                first = short
            logits += self._read(sequence, end, first)
        return torch.cat(logits)

    def prefill(self, ids: Sequence[int]) -> Cache | NativeCache:
        """A model that could not go on in chunks puts this off, to read it with what follows."""
        sequence = self._append(0, ids)
        if self.backend.resumes_in_chunks:
            self._read(sequence, len(sequence.ids), first=len(sequence.ids))
        return self.export()

    def rewind(self, sequence: int, length: int) -> None:
        """Recurrent state cannot be cut back, so what stays will be read again."""
        del self._fed[sequence][length:]
        self._sequences.pop(sequence, None)

    def export(self) -> Cache | NativeCache:
        """The library's state, which stands for the past too."""
        return NativeCache(self._sequences[0], len(self._sequences[0].ids))

    def _append(self, number: int, ids: Sequence[int]) -> _Sequence:
        if number not in self._sequences:
            match self._pasts[number]:
                case (*_, NativeCache(state=_Sequence() as shared)):
                    self._sequences[number] = copy.deepcopy(shared)
                case past:
                    self._sequences[number] = _Sequence(self._unread(past))
            self._sequences[number].ids += self._fed[number]
        self._fed[number] += ids
        self._sequences[number].ids += ids
        return self._sequences[number]

    def _unread(self, past: Past) -> list[int]:
        """The tokens of a past that the library has no state for."""
        return []

    def _read(self, sequence: _Sequence, end: int, first: int) -> list[Tensor]:
        """Bring the state up to `end` tokens, and return the logits from token `first` on."""
        if sequence.read <= self.backend.short_rope_tokens < end:
            sequence.read, sequence.state = 0, None
        logits = []
        while (start := sequence.read) < end:
            stop = self._end_of_pass(start, end)
            keep = max(stop - max(start, first), 0)
            some, sequence.state = self.backend.run_native(
                sequence.ids[start:stop], start, sequence.state, keep
            )
            sequence.read = stop
            if keep:
                logits.append(some)
        return logits

    def _end_of_pass(self, start: int, end: int) -> int:
        if not self.backend.resumes_in_chunks:
            return end if start == 0 else start + 1
        stop, short = start + NATIVE_PASS_TOKENS, self.backend.short_rope_tokens
        if short < end:
            stop = max(stop, short + 1)  # A pass takes its frequencies from its last position.
        return min(stop, end)
