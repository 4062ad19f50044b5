"""The lines of Python that apply a method of a run, with that run's models."""

import hashlib
import json

from baton.labels import format_label, parse_label
from baton.observations import Usage
from baton.study.record.events import MethodInfo
from baton.study.record.ledger import Ledger

_NO_TEMPLATE = hashlib.sha256(b"").hexdigest()[:16]
_COMPRESSORS = {"gzip": "gzip", "zstd": "zstandard"}
_TEXT = 'text = "Put the document that the sender holds here."'
_MESSAGES = (
    'messages = [{"role": "user", "content": "Put the conversation that the sender holds"}, '
    '{"role": "assistant", "content": "here."}]'
)
_QUESTION = 'question = "And what the receiver is asked here?"'


def obstacle_to_use(ledger: Ledger, method: MethodInfo) -> str | None:
    """Why no lines can be given for this method, if that is so."""
    if (usage := method.usage) is None:
        return "This run did not record how it is used. See docs/library.md."
    if usage.refusal:
        return f"The library cannot run it: {usage.refusal}."
    if usage.loads == "model" and _backend(ledger) == "openai":
        return "The library runs it on a model that you load yourself, and this sender is a server."
    if usage.loads == "tokenizer" and not _tokenizer(ledger):
        return "The library counts its budget with a tokenizer, and this run names none."
    return None


def snippet(ledger: Ledger, method: MethodInfo) -> str:
    """A program that runs as it stands, or nothing if there is an obstacle."""
    if (usage := method.usage) is None or obstacle_to_use(ledger, method):
        return ""
    imports, loading = _loading(ledger, usage)
    # Given as one string, a conversation would have no turns for a method to go by.
    has_turns = bool(ledger.start.receiver.style.first_speakers and usage.runs_in)
    if usage.runs_in == "CacheCodec":
        applying = _hand_over_cache(ledger, method, has_turns)
    else:
        applying = _hand_over_text(method, usage, has_turns)
    blocks = [imports, [_MESSAGES if has_turns else _TEXT, _QUESTION, *loading], applying]
    return "\n\n".join("\n".join(block) for block in blocks)


def _loading(ledger: Ledger, usage: Usage) -> tuple[list[str], list[str]]:
    """The imports, and the lines that load what the method needs."""
    imports, lines = ["import baton"] if usage.runs_in else [], []
    name = _quoted(ledger.start.sender_model)
    if usage.compression:
        imports.append(f"import {_COMPRESSORS[usage.compression[0]]}")
    if usage.loads == "tokenizer":
        imports.append("from transformers import AutoTokenizer")
        lines.append(f"tokenizer = AutoTokenizer.from_pretrained({_quoted(_tokenizer(ledger))})")
    elif usage.loads and _backend(ledger) == "mlx":
        imports.append("import mlx_lm")
        lines.append(f"model, tokenizer = mlx_lm.load({name})")
    elif usage.loads:
        imports += ["import torch"] if usage.runs_in == "CacheCodec" else []
        imports.append("from transformers import AutoModelForCausalLM, AutoTokenizer")
        lines.append(f"tokenizer = AutoTokenizer.from_pretrained({name})")
        lines.append(f"model = AutoModelForCausalLM.from_pretrained({name})")
    if usage.is_plugin:
        imports.append("from baton.plugins import load_plugins")
        lines.append(f"load_plugins({_quoted(ledger.start.receiver.plugins)})")
    return imports, lines


def _hand_over_text(method: MethodInfo, usage: Usage, has_turns: bool) -> list[str]:
    lines, sent = [], "text"
    if usage.runs_in:
        steps = parse_label(method.label)
        arguments = ["messages" if has_turns else "text"]
        arguments += [_quoted(format_label(steps[:-1] if usage.compression else steps))]
        arguments += ["question=question"] if method.aware else []
        arguments += ["tokenizer=tokenizer"] if usage.loads else []
        arguments += ["model=model"] if usage.loads == "model" else []
        lines.append(f"short = baton.compress_text({', '.join(arguments)})")
        sent = "short"
    if usage.compression:
        module, level = _COMPRESSORS[usage.compression[0]], usage.compression[1]
        lines.append(f"data = {module}.compress({sent}.encode(), {level})  # Send these bytes.")
        sent = f"{module}.decompress(data).decode()"
    return [*lines, f"print({sent})  # The receiver reads this in place of the text."]


def _hand_over_cache(ledger: Ledger, method: MethodInfo, has_turns: bool) -> list[str]:
    settings = ["model", "tokenizer", _quoted(method.label)]
    digests = [ledger.artefacts[each].digest for each in method.recipes if each in ledger.artefacts]
    if len(digests) == 1 and digests[0]:
        settings.append(f"artefact={_quoted(digests[0])}")
    prompt = ['prompt = text + "\\n\\n" + question']
    chat = 'chat = [{"role": "user", "content": text + "\\n\\n" + question}]'
    if has_turns:
        prompt.insert(0, 'text = "\\n\\n".join(each["content"] for each in messages)')
        chat = 'chat = [*messages, {"role": "user", "content": question}]'
    if not ledger.agents or ledger.agents.agents["sender"].template != _NO_TEMPLATE:
        prompt = [
            chat,
            "prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, "
            "tokenize=False)",
        ]
    answering = [
        "reply = model.generate(torch.tensor([ids + asked]), cache=cache, max_new_tokens=32)",
        "print(tokenizer.decode(reply[0, len(ids + asked) :], skip_special_tokens=True))",
    ]
    if _backend(ledger) == "mlx":
        answering = [
            "print(mlx_lm.generate(model, tokenizer, asked, prompt_cache=cache, max_tokens=32))"
        ]
    return [
        *prompt,
        "cut = prompt.rindex(question)",
        "ids = tokenizer.encode(prompt[:cut], add_special_tokens=False)",
        "asked = tokenizer.encode(prompt[cut:], add_special_tokens=False)",
        "",
        f"codec = baton.CacheCodec({', '.join(settings)})",
        f"blob = codec.pack(ids{', question=question' * method.aware})  # Send these bytes.",
        "ids, cache = codec.unpack(blob)  # At the receiver, which has the same model.",
        *answering,
    ]


def _backend(ledger: Ledger) -> str:
    return ledger.agents.agents["sender"].backend if ledger.agents else "torch"


def _tokenizer(ledger: Ledger) -> str | None:
    """The name of the one that budgets are counted in."""
    model = ledger.start.receiver.model
    return model.server.tokenizer if model.server and model.is_text_only else model.name


def _quoted(value: object) -> str:
    """As Python would read it back, in double quotes."""
    return json.dumps(value, ensure_ascii=False)
