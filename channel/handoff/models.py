"""The model that `--model` names."""

from pathlib import Path
from typing import Any

from baton.models.checkpoint import Checkpoint
from baton.models.model import Model
from baton.models.model_files import locate
from baton.models.spec import BackendName, ModelSpec

MODEL_HELP = "A model's name on the Hugging Face hub, or its folder."


def find_model(name: str, backend: BackendName = "auto") -> tuple[ModelSpec, Checkpoint]:
    """A model whose cache can be handed over, downloaded if need be, with no weights loaded."""
    spec = ModelSpec(name=name, folder=str(locate(name)), backend=backend)
    checkpoint = Checkpoint.load(spec)
    checkpoint.require_cache()
    return spec, checkpoint


def load_model(spec: ModelSpec, checkpoint: Checkpoint) -> Any:
    """The transformers or mlx-lm model, on the back end and in the dtype that a run would use."""
    # With gradients the weights keep their stored layout, in which they are fingerprinted.
    backend: Any = Model.load(spec, gradients=True).backend
    # Errors and artefacts then call it what the user did, and not by its folder in the hub's cache.
    backend.model.name_or_path = checkpoint.tokenizer.name_or_path = spec.name
    return backend.model


def files_of(name: str) -> list[Path]:
    """The files that a model in a folder is loaded from, which no output may replace."""
    return [*Path(name).glob("model*.safetensors"), *Path(name).glob("*.json")]
