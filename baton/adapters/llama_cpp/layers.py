"""Which models' caches a llama-server's slot can be given."""

from baton.errors import InputError
from baton.models.model import Model

# The check of a server's model works the first layer's values out from these.
_FIRST_WEIGHTS = ("model.layers.0.input_layernorm.weight", "model.layers.0.self_attn.v_proj.weight")


def require_llama_layers(model: Model) -> None:
    """Refuse a model whose slot files Baton cannot write, or whose GGUF it cannot check."""
    model.require_cache()
    checkpoint = model.checkpoint
    if carried := checkpoint.architecture.carried:
        reason = f"it has {carried[0].kind} layers, whose part of a slot file Baton does not write"
    elif checkpoint.architecture.limit.reason:
        reason = "its cache changes with the text's length, in a way that llama.cpp need not share"
    elif checkpoint.rope.unrotated_channels:
        reason = "its RoPE is partial, and Baton knows llama.cpp's order only for whole heads"
    elif not all(map(checkpoint.has_weight, _FIRST_WEIGHTS)):
        reason = "its first layer is not laid out as Llama's, by which a server's model is checked"
    else:
        return
    raise InputError(f"llama-server's slots cannot hold a cache of {checkpoint.name}: {reason}")
