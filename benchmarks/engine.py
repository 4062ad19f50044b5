"""Prefill and decoding against plain transformers, on the same weights in the same process.

With `--llama-cpp`, a llama-server then reads as many tokens. LLAMA_SERVER names the program.
"""

import argparse
import inspect
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from baton.adapters.llama_cpp.client import Client
from baton.models.backends.clock import Clock
from baton.models.decoding import Writer, decode_all
from baton.models.model import Model
from baton.models.model_files import locate
from baton.models.server_spec import ServerSpec
from baton.models.spec import ModelSpec
from benchmarks.common import MODEL
from tests.support.llama_gguf import write_gguf
from tests.support.llama_server import find_program, serving

PREFIX_TOKENS, WRITTEN_TOKENS = 30, 32


def in_turns(jobs: Sequence[Callable[[], object]], repeats: int, clock: Clock) -> list[float]:
    """Each job's median seconds. Repeated rounds follow an untimed one, which builds kernels."""
    rounds = []
    for _ in range(repeats + (repeats > 1)):
        rounds.append([])
        for job in jobs:
            began = clock.now()
            job()
            rounds[-1].append(clock.now() - began)
    return [median(times) for times in zip(*rounds[-repeats:], strict=True)]


def random_ids(tokens: int) -> list[int]:
    return torch.randint(4, 300, (tokens,), generator=torch.Generator().manual_seed(0)).tolist()


def compare_at(model: Model, plain, tokens: int, repeats: int) -> None:
    ids = random_ids(tokens)
    prefix, read = model.prefix(tuple(ids[:PREFIX_TOKENS])), {}
    arguments = inspect.signature(type(plain).forward).parameters
    cache_name = "cache" if "cache" in arguments else "past_key_values"

    @torch.inference_mode()  # As the receiver runs.
    def our_prefill() -> None:
        read["past"] = model.extend(prefix, ids[PREFIX_TOKENS:])

    @torch.inference_mode()
    def their_prefill() -> None:
        output = plain(torch.tensor([ids], device=plain.device), logits_to_keep=1)
        read["cache"] = output[cache_name]

    @torch.inference_mode()
    def our_decoding() -> None:
        decode_all(model.open([read["past"]]), [[5]], [Writer(WRITTEN_TOKENS, frozenset())])

    def their_decoding() -> None:
        plain.generate(
            torch.tensor([[*ids, 5]], device=plain.device),
            **{cache_name: read["cache"]},
            do_sample=False,
            min_new_tokens=WRITTEN_TOKENS,
            pad_token_id=0,
            max_new_tokens=WRITTEN_TOKENS,
        )
        read["cache"].crop(-WRITTEN_TOKENS)

    cells = []
    for jobs, count in (
        ((our_prefill, their_prefill), tokens),
        ((our_decoding, their_decoding), WRITTEN_TOKENS),
    ):
        ours, theirs = in_turns(jobs, repeats, model.backend.clock)
        cells.append(f"{count / ours:,.1f} | {count / theirs:,.1f} | {theirs / ours:.2f}×")
    print(f"| {tokens:,} | {' | '.join(cells)} |", flush=True)


def compare(folder: str, device: str, lengths: Sequence[int], repeats: int) -> None:
    model = Model.load(ModelSpec(name=folder, folder=folder, backend="torch", device=device))
    plain = AutoModelForCausalLM.from_pretrained(folder, dtype=model.backend.dtype).to(device)
    plain(torch.tensor([[0]], device=device))  # Pages the weights in, as Baton's load does.
    print(f"Tokens/s in {model.backend.dtype}")
    print("| tokens | prefill | transformers | ratio | decoding | `generate` | ratio |")
    for tokens in lengths:
        compare_at(model, plain, tokens, repeats)


def time_llama_cpp(folder: Path, weights: str, lengths: Sequence[int]) -> None:
    options = "--parallel", 1, "--ctx-size", max(lengths) + 8, "--threads", torch.get_num_threads()
    filler = AutoTokenizer.from_pretrained(folder).convert_tokens_to_ids("a")
    with tempfile.TemporaryDirectory() as scratch:
        gguf = write_gguf(folder, Path(scratch, "model.gguf"), weights)
        with serving(find_program(), gguf, Path(scratch, "slots"), *options) as url:
            client = Client(ServerSpec(url=url))
            for tokens in lengths:
                began = time.perf_counter()
                client.predict(0, random_ids(tokens), filler, reuse=False, top=1)
                speed = tokens / (time.perf_counter() - began)
                print(f"llama.cpp in {weights} on {tokens:,} tokens: {speed:,.1f} tokens/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--tokens", type=int, nargs="+", default=[1000, 8000])
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--llama-cpp", nargs="+", default=[], choices=("F16", "Q8_0", "Q4_0"))
    options = parser.parse_args()
    folder = locate(options.model)
    compare(str(folder), options.device, options.tokens, options.repeats)
    for weights in options.llama_cpp:
        time_llama_cpp(folder, weights, options.tokens)


if __name__ == "__main__":
    main()
