"""Roughly what a model's cache takes, from its config.json alone and so without transformers."""

from pathlib import Path

from baton.models.model_files import setting, text_config

_USUAL_PERIODS = {"gemma2": 2, "gemma3_text": 6}


def layer_count(folder: Path) -> int:
    """How many of the language model's layers a method works on."""
    kinds = _layer_types(folder)
    return kinds.count("full_attention") or len(kinds)


def cache_row_bytes(folder: Path) -> int:
    """What one token takes in those layers in 16-bit floats, or 0 if the model has no attention."""
    return layer_count(folder) * _layer_row_bytes(folder)


def carried_bytes(folder: Path, tokens: int) -> int:
    """What the windowed and recurrent layers add to a cache of so many tokens."""
    config, kinds = text_config(folder), _layer_types(folder)
    if "full_attention" not in kinds:
        return 0
    rows = min(tokens, setting(config, "sliding_window"))
    state = 4 * setting(config, "linear_num_value_heads")
    state *= setting(config, "linear_key_head_dim") * setting(config, "linear_value_head_dim")
    windows = kinds.count("sliding_attention") * rows * _layer_row_bytes(folder)
    return windows + kinds.count("linear_attention") * state


def _layer_row_bytes(folder: Path) -> int:
    config = text_config(folder)
    if not (heads := setting(config, "num_attention_heads")):
        return 0
    head_dim = setting(config, "head_dim") or setting(config, "hidden_size") // heads
    return 4 * (setting(config, "num_key_value_heads") or heads) * head_dim


def _layer_types(folder: Path) -> list[str]:
    """Older files give only how many layers there are to each full one, or not even that."""
    config = text_config(folder)
    if listed := config.get("layer_types"):
        return list(listed)
    usual = _USUAL_PERIODS.get(config.get("model_type", ""), 1)
    interval = setting(config, "full_attention_interval")
    other = "linear_attention" if interval else "sliding_attention"
    period = interval or usual
    numbers = range(1, setting(config, "num_hidden_layers") + 1)
    return [other if number % period else "full_attention" for number in numbers]
