"""kvpress's half of the sweep, for its own environment.

It prints how many tokens it generated, and its seconds with a press and with none.
"""

import json
import sys
import time

import kvpress
import torch
from transformers import pipeline
from transformers.utils import logging

PRESSES = {
    "recent": kvpress.StreamingLLMPress,
    "random": kvpress.RandomPress,
    "snapkv": kvpress.SnapKVPress,
    "pyramid": kvpress.PyramidKVPress,
}


def fitted_mask(module, args, kwargs):
    """PyramidKV's layers differ in length, and without FlashAttention they are given one mask."""
    mask, cache = kwargs["attention_mask"], kwargs["past_key_values"]
    if mask is not None:
        rows = cache.get_seq_length(module.layer_idx) + mask.shape[-2]
        kwargs["attention_mask"] = mask[..., -rows:]
    return args, kwargs


def main() -> None:
    logging.disable_progress_bar()
    job = json.load(sys.stdin)
    pipe = pipeline("kv-press-text-generation", job["model"], dtype=getattr(torch, job["dtype"]))
    before_question, _, after_question = job["prompt"].split("{text}")[1].partition("{question}")
    quotes = [token for text, token in pipe.tokenizer.get_vocab().items() if '"' in text]
    pipe.model.generation_config.eos_token_id = [pipe.tokenizer.eos_token_id, *quotes]
    for layer in pipe.model.model.layers:
        layer.self_attn.register_forward_pre_hook(fitted_mask, with_kwargs=True)
    generated = []
    pipe.model.lm_head.register_forward_hook(lambda *_: generated.append(1))

    def sweep(presses) -> float:
        began = time.perf_counter()
        for text, questions in job["documents"]:
            for press in presses:
                pipe(
                    text,
                    questions=[before_question + question for question in questions],
                    answer_prefix=after_question.rpartition("\n")[2],
                    press=press,
                    max_new_tokens=job["answer_tokens"],
                )
        return time.perf_counter() - began

    presses = [
        PRESSES[step](compression_ratio=1 - kept) for step in job["steps"] for kept in job["kept"]
    ]
    seconds = sweep(presses), sweep([None])
    print(json.dumps([len(generated), *seconds]))


if __name__ == "__main__":
    main()
