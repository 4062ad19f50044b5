"""`baton.CacheCodec`: a KV cache as bytes, and back, on the caller's own model."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from baton.adapters import adapter_for, plain_tokenizer
from baton.adapters.base import Provenance
from baton.errors import InputError, MismatchError
from baton.handoff.artefacts import Artefacts, Calibration, PathName
from baton.handoff.blob import Blob, Buffer, ModelIdentity, Part, digest_of, read_in_order
from baton.handoff.decoding import decode_blobs
from baton.handoff.encoding import PartEncoder
from baton.handoff.ids import check_readable, listed
from baton.lazy import torch


class CacheCodec:
    """Packs a model's KV cache into a blob, and unpacks one, so that a receiver need not prefill.

        codec = baton.CacheCodec(model, tokenizer)
        blob = codec.pack(ids)
        ids, cache = codec.unpack(blob)  # Here, or wherever the same model is loaded.
        model.generate(torch.tensor([ids + question_ids]), cache=cache)

    The model is never altered. A blob made in one library, dtype or device unpacks in another.

    Args:
        model: From transformers' `AutoModelForCausalLM.from_pretrained`, or from `mlx_lm.load`.
        tokenizer: The model's own.
        method: What `pack` uses, written as the report labels it: `packed(bits=4)`, say, or
            `snapkv(budget=25%)+packed`. `unpack` reads a blob of any method.
        calibration: A file or a list of texts for the method's artefact to be fitted on. Without
            it the model writes its own. The fit happens at the first `pack`, and is cached.
        artefact: The file or digest of one that is already fitted, in place of `calibration`.

    Raises:
        InputError: The model has no cache that Baton can hand over, or the method gives none that
            the library's own attention can read.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        method: str = "transform",
        calibration: Calibration | None = None,
        artefact: PathName | None = None,
    ) -> None:
        self._loaded = model, plain_tokenizer(tokenizer)
        self._adapter = adapter = adapter_for(model, tokenizer)
        self._checkpoint = adapter.model.checkpoint
        with adapter.running():
            adapter.require_cache()
            self._encoder = PartEncoder(method, adapter.model)
            self._artefacts = Artefacts(self._encoder.chain, adapter, calibration, artefact)
        exact, float16 = map(bytes.fromhex, self._checkpoint.fingerprints)
        self._identity = ModelIdentity(exact, float16, adapter.model.backend.dtype == torch.float16)

    def __repr__(self) -> str:
        return f"<CacheCodec: {self.method} on {self._checkpoint.name}>"

    @property
    def method(self) -> str:
        """The label of the method that `pack` uses."""
        return self._encoder.method

    def pack(
        self,
        ids: Iterable[int],
        cache: Any = None,
        *,
        after: Buffer | None = None,
        question: str | None = None,
    ) -> bytes:
        """The blob of these tokens and their cache.

        Rows that `unpack` gave are never coded again, which would add to their error. They are
        passed on as they came if they are this method's, and otherwise prefilled afresh.

        Args:
            ids: All the tokens of one sequence, from the first of the prompt, with no padding.
            cache: The library's cache of those tokens or of the first of them, which is left as
                it is. Whatever it lacks is prefilled.
            after: The latest blob that the receiver has. Only the tokens after it are packed.
            question: For a method with `aware=true`. Any other never sees it.

        Raises:
            InputError: The cache or `after` is not of these ids, or the model cannot read them.
        """
        ids = listed(ids)
        if self._encoder.chain.aware and question is None:
            raise InputError(f"{self.method} is query-aware: give `question=`")
        with self._running(ids):
            check_readable(ids, self._checkpoint, "`ids`")
            start = 0 if after is None else self._end_of(after, ids)
            held, provenance = self._adapter.read(cache, ids, start)
            blob = Blob(self._identity, start, digest_of(ids), self._reused(provenance, ids, start))
            if blob.end == len(ids):
                return blob.to_bytes()
            if blob.end < provenance.shared_with(ids):
                held = None  # Some of the rows to be coded have been decoded.
            part = self._encoder.next_part(blob, ids, held, self._artefacts.by_recipe, question)
            return replace(blob, parts=[*blob.parts, part]).to_bytes()

    def unpack(self, blob: Buffer, *increments: Buffer) -> tuple[list[int], Any]:
        """The ids and the library's own cache of all of them, from a blob and its increments.

        Generating extends the cache, so give each question a `copy.deepcopy` of it.

        Raises:
            MismatchError: A blob is for another model or artefact. Its `ids` can be prefilled.
            InputError: A blob is damaged, missing or out of order.
        """
        given = (blob, *increments)
        names = [f"blob {at}" for at in range(1, len(given) + 1)] if increments else ["the blob"]
        blobs, ids = read_in_order(given, names)
        with self._running(ids):
            for each, name in zip(blobs, names, strict=True):
                self._check_model(each, name)
            check_readable(ids, self._checkpoint, "the blob")
            cache = decode_blobs(blobs, names, self._adapter.model, self._artefacts)
            return ids, self._adapter.write(cache, ids, tuple(map(bytes, given)))

    @contextmanager
    def _running(self, ids: list[int]) -> Iterator[None]:
        if not self._adapter.serves(*self._loaded):
            raise InputError(
                "the model has been trained, cast or moved, or its chat template changed, since "
                "this CacheCodec was made: make a new one"
            )
        try:
            with self._adapter.running():
                yield
        except MismatchError as error:
            error.ids = ids
            raise

    def _check_model(self, blob: Blob, name: str) -> None:
        if not blob.model.matches(self._identity):
            raise MismatchError(
                f"{name} is for another model: its fingerprint is {blob.model.exact.hex()}, and "
                f"that of {self._checkpoint.name} is {self._identity.exact.hex()}"
            )

    def _end_of(self, after: Buffer, ids: list[int]) -> int:
        earlier = Blob.read(after, "`after`")
        self._check_model(earlier, "`after`")
        if earlier.end > len(ids) or digest_of(ids[: earlier.end]) != earlier.history:
            raise InputError(
                f"`ids` does not start with the {earlier.end:,} tokens that `after` ends with: "
                "give all the ids so far, unchanged, or pack without `after`"
            )
        return earlier.end

    def _reused(self, provenance: Provenance, ids: list[int], start: int) -> list[Part]:
        """The parts from `start` on that the cache came from, as far as they still serve."""
        shared = provenance.shared_with(ids)
        if shared <= start or self._encoder.chain.aware:
            return []
        reused, end = [], 0
        for part in (part for data in provenance.blobs for part in Blob.read(data).parts):
            begins, end = end, end + len(part.ids)
            is_ours = part.method == self.method and self._artefacts.admits(part.artefact)
            if begins == start and end <= shared and is_ours:
                reused.append(part)
                start = end
        return reused
