"""The engine, the codecs and every kind of method on a GPU, with a model of Llama 3.2 3B's shape.

Its weights are random, so its answers mean nothing. What it shows is that each path runs there, and
its bytes and times.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from baton import CacheCodec
from baton.models.backends.torch_backend import TorchBackend
from baton.study.units import format_bytes
from benchmarks.common import scenario_file
from benchmarks.engine import compare, in_turns
from channel import api
from tests.support import models

SHAPE = {
    "vocab_size": 128256,
    "hidden_size": 3072,
    "intermediate_size": 8192,
    "num_hidden_layers": 28,
    "num_attention_heads": 24,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "max_position_embeddings": 32768,
    "initializer_range": 0.02,
    "tie_word_embeddings": True,
}
QUARTER = {"budget": "25%"}
UNFITTED = [
    *("text", "kv", "packed", "kivi", "cachegen", "latent"),
    *({name: QUARTER} for name in ("recent", "random", "snapkv", "pyramid", "h2o", "kvzip")),
    {"attention_matching": QUARTER},
    [{"kvzip": QUARTER}, "packed"],
    {"summary": {"budget": 32}},
    {"evidence": {"budget": 32}},
    {"references": {"budget": 200}},
]
FITTED = [
    {"transform": {"fit_tokens": 4096, "bytes_per_token": 1000}},
    {"linear_map": {"fit_tokens": 2048}},
    {"distilled_map": {"fit_tokens": 4096, "fit_steps": 8}},
    {"c2c": {"fit_steps": 8}},
]
POLICIES = [{name: {"budget": 128}} for name in ("recent", "snapkv", "h2o", "temporal")]
CODECS = ["kv", "packed", "kivi", "transform(fit_tokens=4096, bytes_per_token=1000)"]
REPEATS = 3


def time_engine(folder: Path, options: argparse.Namespace) -> None:
    compare(str(folder), options.device, (1000, 8000, 30000), REPEATS)


def time_codecs(folder: Path, options: argparse.Namespace) -> None:
    """`CacheCodec` between a cache on the device and a blob in the host's memory."""
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).to(options.device)
    tokenizer, clock = AutoTokenizer.from_pretrained(folder), TorchBackend(model).clock
    generator = torch.Generator().manual_seed(0)
    ids = torch.randint(4, SHAPE["vocab_size"], (options.tokens,), generator=generator).tolist()
    with torch.no_grad():
        _, cache = model(torch.tensor([ids], device=options.device), logits_to_keep=1).values()
    print("| codec | bytes for each token | `pack`, tokens/s | `unpack` |")
    for method in CODECS:
        codec = CacheCodec(model, tokenizer, method)
        blob = codec.pack(ids, cache)
        jobs = partial(codec.pack, ids, cache), partial(codec.unpack, blob)
        speeds = " | ".join(f"{len(ids) / each:,.0f}" for each in in_turns(jobs, REPEATS, clock))
        print(f"| `{method}` | {len(blob) / len(ids):,.0f} | {speeds} |", flush=True)


def run_methods(methods: list, task: str, folder: Path, options: argparse.Namespace) -> None:
    end = {"device": options.device, "backend": "torch"}
    length = {"tokens": options.tokens} if task == "needles" else {}
    with scenario_file(
        model=folder,
        sender=end,
        receiver=end,
        task={"generate": task, "documents": options.documents, **length},
        calibration={"generate": "needles", "haystack": "needles", "tokens": 9000},
        methods=methods,
        fidelity=True,
        answer_tokens=8,
    ) as scenario:
        _print(api.run(scenario, out=scenario.parent / "run", progress=True))


PARTS = {
    "engine": time_engine,
    "codecs": time_codecs,
    "unfitted": partial(run_methods, UNFITTED, "needles"),
    "fitted": partial(run_methods, FITTED, "needles"),
    "conversations": partial(run_methods, ["text", *POLICIES], "callbacks"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tokens", type=int, default=8000)
    parser.add_argument("--documents", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="where the model is kept between runs")
    options = parser.parse_args()
    if options.device.startswith("cuda"):
        print(torch.cuda.get_device_name(options.device))
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        if not (folder / "config.json").exists():
            with torch.device(options.device):
                models.build(folder, dtype=torch.bfloat16, **SHAPE)
        for part in options.parts:
            torch.cuda.empty_cache()
            PARTS[part](folder, options)


def _print(run: api.Run) -> None:
    cold = run.results(case="cold")
    print("| method | `kl` | bytes for each token | warm `ttft_s` | cold | failed |")
    for label, result in run.results().items():
        figures = (
            result.kl,
            result.bytes_down / result.source_tokens,
            result.ttft_s,
            cold[label].ttft_s,
        )
        cells = " | ".join("" if each is None else f"{each:,.3f}" for each in figures)
        print(f"| `{label}` | {cells} | {result.failed} |")
    print({role: format_bytes(peak) for role, peak in run.ledger.peak_memory_bytes.items()})
    errors = {f"{row['method']}: {row['error']}" for row in run.rows() if row["error"]}
    print("\n".join(sorted(errors)) or "No trial failed.", flush=True)


if __name__ == "__main__":
    main()
