"""One slot of a running llama-server, as a place to put a model's cache and to take it from."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from uuid import uuid4

from baton.adapters.llama_cpp.client import Client, Prediction
from baton.adapters.llama_cpp.layers import require_llama_layers
from baton.adapters.llama_cpp.probe import compare, in_halves, probe_ids
from baton.adapters.llama_cpp.slot_file import SlotFile, read_slot_file
from baton.adapters.llama_cpp.weights import swapped_blocks
from baton.errors import InputError, MismatchError
from baton.kv.cache import Cache
from baton.models.model import Model

_MOST_SWAPPED = 0.01


class Slot:
    """A slot whose server has been probed. Caches go in and come out as transformers holds them.

    Args:
        client: The server's.
        folder: Its `--slot-save-path`, as this process sees it.
        number: Which of its slots. What that holds outlasts the probe.
        model: The one that the server's GGUF should have been made from.
    """

    def __init__(self, client: Client, folder: Path, number: int, model: Model) -> None:
        require_llama_layers(model)
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InputError(f"{folder} is no folder that can be written, as a slots' folder is")
        if not 0 <= number < (count := client.properties.total_slots):
            raise InputError(f"there is no slot {number}: llama-server's are 0 to {count - 1}")
        self.client, self.number = client, number
        self._folder, self._checkpoint = folder, model.checkpoint
        self._filler = self._checkpoint.encode(".")[-1]
        ids = probe_ids(self._checkpoint)
        with self._contents_kept():
            self.predict(ids, reuse=False)
            probed = self._read()
        if list(probed.ids) != ids or probed.cache.layers[0].rows != len(ids):
            raise InputError(f"llama-server's slot {number} did not keep the tokens that it read")
        self.layout = probed.layout
        self.comparison = compare(probed.cache, ids, model, client.weights.bits)

    @cached_property
    def swapped(self) -> dict[str, float]:
        """The `swapped_blocks` of the server's GGUF, which are none if that cannot be read."""
        path = Path(self.client.properties.model_path)
        return swapped_blocks(path, self.client.weights.size, self._checkpoint)

    def check_model(self) -> None:
        """Refuse a server whose model is not this one, in any precision from 4 bits up."""
        if objection := self._objection():
            raise MismatchError(
                f"llama-server at {self.client.url} does not run {self._checkpoint.name} with "
                f"weights of 4 bits or more: {objection}"
            )

    def check_fits(self, what: str, tokens: int) -> None:
        """Refuse so many tokens unless the slot has room for them, and for one more."""
        if tokens >= (window := self.client.properties.window):
            raise InputError(
                f"{what} needs {tokens + 1:,} tokens, but a slot of llama-server holds "
                f"{window:,}: start it with a larger --ctx-size"
            )

    def restore(self, ids: Sequence[int], cache: Cache) -> None:
        """Replace what the slot holds. Follow this with `predict_after`, which confirms it."""
        self.check_fits("the cache", len(ids))
        with self._scratch() as path:
            SlotFile(self.layout, ids, cache).write(path, interleave=self.comparison.interleaved)
            self.client.restore(self.number, path.name)

    def save(self) -> tuple[list[int], Cache]:
        """The tokens that the slot holds, and their cache."""
        held = self._read()
        if held.cache.layers[0].rows != len(held.ids):
            raise InputError(
                f"llama-server's slot {self.number} holds the rows of only some of its tokens, "
                "as it does after a selection was restored"
            )
        return list(held.ids), in_halves(held.cache) if self.comparison.interleaved else held.cache

    def predict(self, ids: Sequence[int], reuse: bool = True, top: int = 1) -> Prediction:
        """Read a prompt. With `reuse`, the server skips the first tokens if it holds them."""
        return self.client.predict(self.number, ids, self._filler, reuse, top)

    def predict_after(self, held: Sequence[int], ids: Sequence[int], top: int = 1) -> Prediction:
        """Read tokens after restored ones. It is an error if the server did not reuse those."""
        prediction = self.predict([*held, *ids], top=top)
        if prediction.reused < len(held):
            raise InputError(
                f"llama-server reused {prediction.reused:,} of the {len(held):,} tokens that were "
                f"restored: is another client using its slot {self.number}?"
            )
        return prediction

    def _objection(self) -> str | None:
        if adapters := self.client.active_adapters():
            return f"it applies the LoRA adapter {adapters[0]}"
        if self.comparison.objection:
            return self.comparison.objection
        if changed := [name for name, share in self.swapped.items() if share > _MOST_SWAPPED]:
            return f"the weights of its {changed[0]} are not that model's, however rounded"
        return None

    def _read(self) -> SlotFile:
        with self._scratch() as path:
            if not self._save_as(path):
                raise InputError(f"llama-server's slot {self.number} is empty")
            return read_slot_file(path, self._checkpoint)

    def _save_as(self, path: Path) -> int:
        tokens = self.client.save(self.number, path.name)
        if not path.is_file():
            raise InputError(
                f"{self._folder} is not the --slot-save-path of llama-server at {self.client.url}"
                f", which has just written {path.name} somewhere else"
            )
        return tokens

    @contextmanager
    def _contents_kept(self) -> Iterator[None]:
        with self._scratch() as path:
            tokens = self._save_as(path)
            try:
                yield
            finally:
                if tokens:
                    self.client.restore(self.number, path.name)
                else:
                    self.client.erase(self.number)

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        """A new name in the server's folder, whose file is gone after the block."""
        path = self._folder / f"baton-{uuid4().hex}.slot"
        try:
            yield path
        except OSError as error:
            raise InputError(f"{path} cannot be used: {error.strerror}") from error
        finally:
            path.unlink(missing_ok=True)
