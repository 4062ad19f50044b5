"""Models from transformers, on torch."""

import copy
import inspect
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from transformers import AttentionInterface

from baton.errors import InputError
from baton.kv.cache import Cache, Layer
from baton.kv.carried import Carried
from baton.models.architecture import LayerKind, UnsupportedError, describe
from baton.models.backends import torch_models
from baton.models.backends.base import PASS_TOKENS, Backend, Group, Pass
from baton.models.backends.cpu_bfloat16 import prepack
from baton.models.backends.devices import choose_device, compiles_kernels, native_dtype
from baton.models.backends.torch_attention import RunningPass, attend
from baton.models.backends.torch_carried import EachSequence
from baton.models.backends.torch_kernels import pinned_backend
from baton.models.checkpoint import Checkpoint
from baton.models.spec import ModelSpec

# A GPU is only kept busy by long passes. These limits bound the memory of their activations, and on
# Apple's GPUs that of the attention logits, which torch may lay out in full.
_GPU_PASS_TOKENS = {"cuda": 32768, "mps": 2048}
_ATTENTION = "baton"
AttentionInterface.register(_ATTENTION, attend)


class TorchBackend(Backend):
    """Runs a loaded transformers model, in its own dtype and on its own device.

    The model is never altered: every pass runs on a copy that shares its weights. Gradients flow
    from the logits into a cache that asks for them, and never into the weights.
    """

    name = "torch"

    def __init__(self, model: Any) -> None:
        self.model = torch_models.copy_sharing_weights(model)
        self.device, self.dtype = str(model.device), model.dtype
        self.pass_tokens = _GPU_PASS_TOKENS.get(model.device.type, PASS_TOKENS)
        self.resumes_in_chunks = torch_models.resumes_in_chunks(model)
        self.short_rope_tokens = torch_models.short_rope_tokens(model.config)
        self._layer_kinds = torch_models.layer_kinds(model)
        # Architectures and releases of transformers differ in what they call their state.
        self._arguments = inspect.signature(type(model).forward).parameters
        self.state_name = next(
            (name for name in ("cache", "cache_params") if name in self._arguments),
            "past_key_values",
        )
        if getattr(model.config.get_text_config(), "attn_logit_softcapping", None):
            self.model.config._attn_implementation = "eager"  # The others drop the soft cap.
        with suppress(UnsupportedError):
            self._architecture = describe(model.config)
            self.layers = self._architecture.layers

    @classmethod
    def load(cls, checkpoint: Checkpoint, spec: ModelSpec, gradients: bool = False) -> Self:
        """Load a checkpoint. Unless `gradients` are needed, its weights may be laid out anew."""
        device = choose_device(spec.device)
        floats = native_dtype(device) if spec.dtype == "auto" else getattr(torch, spec.dtype)
        model = torch_models.load_model(checkpoint, spec.folder, device, floats)
        in_hardware = device == "cpu" and floats == native_dtype("cpu") == torch.bfloat16
        if in_hardware and not gradients and not checkpoint.cache_obstacle:
            prepack(model)
        return cls(model)

    @property
    def cache_device(self) -> str:
        """Caches live beside the weights."""
        return self.device

    def run(self, forward: Pass) -> Tensor:
        """Run a pass on Baton's attention."""
        lengths = _cached_rows(forward, self.layers)

        def warm_up() -> None:
            kinds = list(zip(self._layer_kinds, lengths, strict=True))
            with torch_models.up_to_last_new_layer(self._attending, kinds):
                self._run(_without_effects(forward))

        own = [(stretch.length, len(stretch.owners)) for stretch in forward.stretches]
        self._before_pass((*own, *lengths), warm_up)
        return self._run(forward)

    def run_native(
        self, ids: Sequence[int], start: int, state: Any, keep: int
    ) -> tuple[Tensor, Any]:
        """Run one sequence on the attention that the model was loaded with."""

        def warm_up() -> None:
            with torch_models.up_to_last_new_layer(self.model, self._layer_kinds):
                self._run_native(ids, start, copy.deepcopy(state), keep)

        self._before_pass((start, len(ids)), warm_up)
        return self._run_native(ids, start, state, keep)

    def embedding_tables(self) -> tuple[Tensor, Tensor]:
        """The input and the output embeddings."""
        table, output_layer = self.model.get_input_embeddings(), self.model.get_output_embeddings()
        inputs = table.weight * table.embed_scale if hasattr(table, "embed_scale") else table.weight
        # The output layer may be prepacked, and then only shows its weights by being run.
        units = torch.eye(inputs.shape[1]).to(inputs)
        return inputs, output_layer(units).sub_(output_layer(0 * units[:1])).T

    def export(self, group: Group) -> list[Layer]:
        """The group's own rows."""
        return [rows.own() for rows in group.rows.values()]

    def export_carried(self, group: Group) -> Carried:
        """The state of the group's other layers, without a copy."""
        return tuple(group.carried.values())

    def peak_memory_bytes(self) -> int:
        """The most that torch has held on a CUDA device, and 0 on any other."""
        return torch.cuda.max_memory_allocated(self.device) if "cuda" in self.device else 0

    def synchronize(self) -> None:
        """Wait for an accelerator to finish."""
        if self.device != "cpu":
            torch.accelerator.synchronize(self.device)

    @cached_property
    def _attending(self) -> Any:
        """The model with Baton's attention in place of its own."""
        model = torch_models.copy_sharing_weights(self.model)
        model.config._attn_implementation = _ATTENTION
        layers = zip(torch_models.decoder_layers(model), self.layers, strict=True)
        for depth, (layer, kind) in enumerate(layers):
            if kind.kind == "recurrent":
                layer.linear_attn = EachSequence(layer.linear_attn, kind, depth)
        return model

    def _before_pass(self, shape: Hashable, warm_up: Callable[[], None]) -> None:
        if compiles_kernels(self.device, self.dtype):
            self.clock.before_pass(shape, warm_up)

    def _run(self, forward: Pass) -> Tensor:
        model, embeddings = self._attending, forward.embeddings
        # One copy to the device, since each makes the host wait.
        integers = self._tensor([*forward.ids, *forward.positions, *forward.wanted])
        ids, positions, wanted = integers.tensor_split([len(forward.ids), 2 * len(forward.ids)])
        if embeddings is None:
            embeddings = model.get_input_embeddings()(ids)
        running = RunningPass(forward, self._architecture, last_layer=len(self._layer_kinds) - 1)
        logits = embeddings.new_empty(0)
        with ExitStack() as stack:
            if (trace := forward.trace) and forward.wanted:

                def keep_hidden(module: Any, inputs: tuple[Tensor]) -> None:
                    trace.hidden = inputs[0][0, -1]

                output_layer = model.get_output_embeddings()
                stack.enter_context(output_layer.register_forward_pre_hook(keep_hidden))
            stack.enter_context(pinned_backend(max(each.length for each in forward.stretches)))
            if not forward.wanted:
                stack.enter_context(suppress(torch_models.FarEnoughError))
            logits = model(
                inputs_embeds=embeddings.to(self.device, self.dtype)[None],
                position_ids=positions[None],
                logits_to_keep=wanted,
                use_cache=False,
                baton_pass=running,
            ).logits[0]
        if not running.attended:
            raise InputError(
                "the model did not call Baton's attention: its `forward` has been replaced, as by "
                "torch.compile, so give the model as it was loaded"
            )
        return logits

    def _run_native(
        self, ids: Sequence[int], start: int, state: Any, keep: int
    ) -> tuple[Tensor, Any]:
        inputs = {"input_ids": self._tensor(ids)[None], self.state_name: state}
        if "position_ids" in self._arguments:  # Left to itself, Bamba counts from 0 in each pass.
            inputs["position_ids"] = self._tensor(range(start, start + len(ids)))[None]
        # To transformers, keeping 0 logits means keeping all.
        with pinned_backend(len(ids)):
            output = self.model(**inputs, use_cache=True, logits_to_keep=max(keep, 1))
        logits = output.logits[0]
        return logits[len(logits) - keep :], getattr(output, self.state_name)

    def _tensor(self, integers: Sequence[int]) -> Tensor:
        return torch.tensor(integers, dtype=torch.long, device=self.device)


def _cached_rows(forward: Pass, layers: Sequence[LayerKind]) -> list[tuple[int, ...]]:
    """For each layer, the rows of each part that the stretches of a pass follow."""
    pasts = (stretch.group.past for stretch in forward.stretches)
    parts = [part for past in pasts for part in past if isinstance(part, Cache)]
    return [
        tuple(part.layers[layer.place].rows for part in parts) if layer.kind == "full" else ()
        for layer in layers
    ]


def _without_effects(forward: Pass) -> Pass:
    """The same pass, on copies of its groups and with no trace."""

    def copied(group: Group) -> Group:
        return replace(group, rows=dict(group.rows), carried=dict(group.carried))

    stretches = [replace(stretch, group=copied(stretch.group)) for stretch in forward.stretches]
    return replace(forward, stretches=stretches, trace=None)
