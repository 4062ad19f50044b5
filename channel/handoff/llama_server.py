"""Blobs into and out of a running llama-server."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import typer
from pydantic import ValidationError

from baton.adapters import adapter_for
from baton.errors import InputError, first_fault
from baton.handoff.blob import read_in_order
from baton.handoff.cache_codec import CacheCodec
from baton.kv.cache import Layer
from baton.lazy import transformers
from baton.models.server_spec import ServerSpec
from channel.handoff.blobs import BlobFiles
from channel.handoff.models import find_model, load_model
from channel.tui.safe import say

if TYPE_CHECKING:
    from baton.adapters.llama_cpp.slot import Slot

SlotsOption = Annotated[
    Path | None, typer.Option("--slots", metavar="DIR", help="The server's --slot-save-path.")
]
KeyOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The variable that holds the server's key.")
]


@dataclass(frozen=True)
class LlamaServer:
    """The server and slot that a command's options name."""

    spec: ServerSpec
    folder: Path
    slot: int | None

    @classmethod
    def from_options(
        cls, url: str | None, slots: Path | None, slot: int | None, api_key_env: str | None
    ) -> Self | None:
        """None if they name no server. An option that lacks the others is refused."""
        if url is None:
            others = {"--slots": slots, "--slot": slot, "--api-key-env": api_key_env}
            if given := [name for name, value in others.items() if value is not None]:
                raise InputError(f"{given[0]} would have no effect without --llama-server")
            return None
        if slots is None:
            raise InputError("--llama-server needs --slots, the server's --slot-save-path")
        try:
            return cls(ServerSpec(url=url, api_key_env=api_key_env), slots, slot)
        except ValidationError as error:
            raise InputError(f"--llama-server: {first_fault(error)}") from error

    def restore(self, files: BlobFiles, model: str) -> int:
        """Put blobs into the slot, or the one unused for longest, and return its number."""
        read_in_order(
            files.contents, list(map(str, files.paths))
        )  # An increment alone is no cache.
        spec, checkpoint = find_model(model, "torch")
        if error := files.mismatch(checkpoint):
            raise error
        loaded, tokenizer = load_model(spec, checkpoint), checkpoint.tokenizer
        slot = self._probed(loaded, tokenizer, prefers_latest=False)
        ids, cache = CacheCodec(loaded, tokenizer).unpack(*files.contents)
        rows, _ = adapter_for(loaded, tokenizer).read(cache, ids, start=0)
        assert rows is not None
        slot.restore(ids, rows)
        # Any one token will do, and the next prompt drops it.
        slot.predict_after(ids, ids[-1:])
        return slot.number

    def save(self, loaded: Any, tokenizer: Any) -> tuple[int, list[int], Any]:
        """The number, tokens and transformers cache of the slot, or of the one used last."""
        slot = self._probed(loaded, tokenizer, prefers_latest=True)
        ids, rows = slot.save()
        cache = transformers.DynamicCache(config=loaded.config)
        # `pack` holds the first layer's values against the ids, and 4-bit weights can move some
        # too far. They depend on nothing but the token, so the exact ones take their place.
        exact = adapter_for(loaded, tokenizer).first_values(ids)
        first, *others = rows.layers
        values = exact.unflatten(1, (len(first.keys), -1)).transpose(0, 1)
        for index, layer in enumerate([Layer(first.keys, values.to(first.keys)), *others]):
            cache.update(layer.keys[None], layer.values[None], index)
        return slot.number, ids, cache

    def _probed(self, loaded: Any, tokenizer: Any, prefers_latest: bool) -> "Slot":
        # Help should not wait for an HTTP library.
        from baton.adapters.llama_cpp.client import Client
        from baton.adapters.llama_cpp.slot import Slot

        client, number = Client(self.spec), self.slot
        if number is None:
            number = client.slots_by_last_use()[-1 if prefers_latest else 0]
        adapter = adapter_for(loaded, tokenizer)
        with adapter.running():
            slot = Slot(client, self.folder, number, adapter.model)
        slot.check_model()
        if not slot.swapped:
            say(
                f"The server's {client.properties.model_path} cannot be read from here, so its "
                "model was checked by its cache alone, which a light fine-tune passes.",
                stderr=True,
            )
        return slot
