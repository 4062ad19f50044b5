"""KVzip's scores and speed against kvpress's, on the same tokens and in float32."""

import json
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import load_file

from baton.models.model import Model
from baton.models.model_files import locate
from baton.models.prompt import Prompt
from baton.models.spec import ModelSpec, Style
from baton.selection.replay import CHUNK_TOKENS, replay_scores
from baton.text.source import Text
from benchmarks.common import arguments, long_documents


@torch.inference_mode()
def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--kvpress", required=True, help="the Python of an environment that has it")
    parser.add_argument("--tokens", type=int, default=CHUNK_TOKENS)
    parser.add_argument("--chunk", type=int, default=CHUNK_TOKENS)
    options = parser.parse_args()
    folder = str(locate(options.model))
    spec = ModelSpec(name=options.model, folder=folder, backend="torch", dtype="float32")
    model = Model.load(spec)
    prompt = Prompt(model.checkpoint, Style())
    document = json.loads(long_documents(options.data, options.model, options.tokens, 1))
    tokenized = prompt.tokenize(Text(text=document["context"]))
    began, cpu_began = time.perf_counter(), time.process_time()
    prefix = model.extend((), prompt.prefix)
    cache = replace(model.extend(prefix, tokenized.ids)[-1], prefix=prefix, tokenized=tokenized)
    ours = replay_scores(model, prompt, cache, options.chunk)
    seconds = time.perf_counter() - began, time.process_time() - cpu_began
    with tempfile.TemporaryDirectory() as scratch:
        out, peer = (
            Path(scratch, "scores.safetensors"),
            Path(__file__).with_name("kvzip_kvpress.py"),
        )
        job = {
            "model": folder,
            "ids": prompt.prefix + tokenized.ids,
            "chunk": options.chunk,
            "out": str(out),
        }
        subprocess.run([options.kvpress, "-P", peer, json.dumps(job)], check=True)
        reported = load_file(out)
    theirs = reported["scores"][..., len(prompt.prefix) :]
    count = ours[..., : len(tokenized) // 4].numel()
    kept, also = (scores.flatten().topk(count).indices for scores in (ours, theirs))
    print(f"{ours.numel():,} scores differ by at most {(ours - theirs).abs().max():.1e}")
    print(f"at 25%, {torch.isin(kept, also).sum() / count:.2%} of the kept rows are the same")
    for clock, own, other in zip(("wall", "CPU"), seconds, reported["seconds"], strict=True):
        print(f"{clock} time: baton {own:.1f} s, kvpress {other:.1f} s, {other / own:.2f}×")


if __name__ == "__main__":
    main()
