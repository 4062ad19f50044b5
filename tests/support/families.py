"""Tiny models whose templates, tokenizers and files have the quirks of well-known families."""

import json

from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

from tests.support.models import SOURCE, VOCABULARY, build, tokenizer

_ALTERNATE = (
    "{% if (m.role == 'user') != (loop.index0 is even) %}"
    "{{ raise_exception('Roles must alternate') }}{% endif %}"
)
_WITHOUT_SYSTEM = "{% set turns = messages[1:] if messages[0].role == 'system' else messages %}"

TEMPLATES = {
    # Adds a system turn of its own, and an empty thought to the reply and to a last assistant turn.
    "qwen": (
        "{% if messages[0].role != 'system' %}<|im_start|>system\nHelp.<|im_end|>\n{% endif %}"
        "{% for m in messages %}<|im_start|>{{ m.role + '\n' }}"
        "{% if loop.last and m.role == 'assistant' %}<think>\n\n</think>\n\n{% endif %}"
        "{{ m.content }}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n"
        "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}{% endif %}"
    ),
    # Always has a system turn, which states a date, and trims what is said.
    "llama": (
        _WITHOUT_SYSTEM + "{{ bos_token }}<|head|>system<|/head|>\n\nDate: 26 Jul 2024\n\n"
        "{{ messages[0].content if messages[0].role == 'system' }}<|eot|>{% for m in turns %}"
        "<|head|>{{ m.role }}<|/head|>\n\n{{ m.content | trim }}<|eot|>{% endfor %}"
        "{% if add_generation_prompt %}<|head|>assistant<|/head|>\n\n{% endif %}"
    ),
    # Has no system role, wants the speakers to alternate, and does not end a turn with its EOS.
    "gemma": (
        "{{ raise_exception('No system role') if messages[0].role == 'system' }}{{ bos_token }}"
        "{% for m in messages %}" + _ALTERNATE + "<start_of_turn>"
        "{{ 'model' if m.role == 'assistant' else m.role }}\n{{ m.content | trim }}<end_of_turn>\n"
        "{% endfor %}{% if add_generation_prompt %}<start_of_turn>model\n{% endif %}"
    ),
    # Puts a space before what is said, and moves the system's words into the last user turn.
    "mistral": (
        _WITHOUT_SYSTEM
        + "{{ bos_token }}{% for m in turns %}"
        + _ALTERNATE
        + "{% if m.role == 'user' %}[INST] "
        "{{ messages[0].content + '\n\n' if loop.last and messages[0].role == 'system' }}"
        "{{ m.content }}[/INST]{% else %} {{ m.content }}{{ eos_token }}{% endif %}{% endfor %}"
    ),
    # Its generation prompt leaves the model to choose between thinking and replying.
    "gpt-oss": (
        "{% for m in messages %}<|start|>{{ m.role }}"
        "{{ '<|channel|>final' if m.role == 'assistant' }}<|message|>{{ m.content }}"
        "{{ eos_token if loop.last and m.role == 'assistant' else '<|stop|>' }}{% endfor %}"
        "{% if add_generation_prompt %}<|start|>assistant{% endif %}"
    ),
}
_CONTROLS = {
    "qwen": ["<|im_start|>", "<|im_end|>"],
    "llama": ["<|head|>", "<|/head|>", "<|eot|>"],
    "gemma": ["<start_of_turn>", "<end_of_turn>"],
    "mistral": ["[INST]", "[/INST]"],
    "gpt-oss": ["<|start|>", "<|channel|>", "<|message|>", "<|stop|>"],
}
_LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}
_SETTINGS = {
    "qwen": {"architecture": "qwen2", "tie_word_embeddings": True},
    "llama": {"architecture": "llama", "rope_parameters": _LLAMA3_ROPE},
    "gemma": {"architecture": "gemma3_text", "sliding_window": 32, "num_hidden_layers": 6},
    "mistral": {"architecture": "mistral", "sliding_window": None},
    "gpt-oss": {"architecture": "gpt_oss", "num_local_experts": 2, "num_experts_per_tok": 1},
}


def build_family(folder, family, **settings):
    """A checkpoint with the family's architecture, template and tokenizer, and spare embeddings."""
    build(folder, **{"vocab_size": VOCABULARY + 16} | _SETTINGS[family] | settings)
    family_tokenizer(family, "first" if family == "mistral" else None).save_pretrained(folder)
    if family == "mistral":  # It ships its weights a second time, under its own names.
        weights = load_file(folder / "model.safetensors")
        renamed = {name.removeprefix("model."): each for name, each in weights.items()}
        save_file(renamed, folder / "consolidated.safetensors")
    return folder


def family_tokenizer(family, prefix=None):
    """A `prefix` makes it SentencePiece, whose `▁` comes "first", "always" or as "legacy"."""
    backend = tokenizer().backend_tokenizer if prefix is None else _sentencepiece(prefix)
    made = PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(backend.to_str()),
        bos_token="<s>",
        eos_token="<|end|>",
        chat_template=TEMPLATES[family],
    )
    made.add_tokens(_CONTROLS[family], special_tokens=True)
    return made


def _sentencepiece(prefix):
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.Metaspace()
    learner.train_from_iterator([SOURCE], trainers.BpeTrainer(vocab_size=VOCABULARY - 258))
    learnt = json.loads(learner.to_str())["model"]
    pieces = ["<s>", "<|end|>", *(f"<0x{byte:02X}>" for byte in range(256)), *learnt["vocab"]]
    vocabulary = {piece: at for at, piece in enumerate(pieces)}
    made = Tokenizer(models.BPE(vocabulary, list(map(tuple, learnt["merges"])), byte_fallback=True))
    if prefix == "legacy":
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        made.normalizer = normalizers.Sequence(steps)
    else:
        made.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=prefix, split=False)
    undo = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    made.decoder = decoders.Sequence([*undo, decoders.Strip(" ", 1, 0)])
    return made
