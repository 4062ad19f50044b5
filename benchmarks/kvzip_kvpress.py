"""kvpress's side of benchmarks/kvzip.py. It runs in an environment of its own."""

import json
import sys
import time

import torch
from kvpress import KVzipPress
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, DynamicCache

job, found = json.loads(sys.argv[1]), {}


class ShowingScores(KVzipPress):
    def compress_post(self, model: torch.nn.Module) -> None:
        found["scores"] = self.score_val[:, 0].clone()


model = AutoModelForCausalLM.from_pretrained(job["model"], dtype=torch.float32)
with torch.inference_mode():  # As Baton's own first pass, this is not timed.
    model(torch.tensor([job["ids"][:8]]))
began, cpu_began = time.perf_counter(), time.process_time()
with torch.inference_mode(), ShowingScores(compression_ratio=0.75, chunk_size=job["chunk"])(model):
    model.model(input_ids=torch.tensor([job["ids"]]), past_key_values=DynamicCache())
seconds = time.perf_counter() - began, time.process_time() - cpu_began
save_file(found | {"seconds": torch.tensor(seconds)}, job["out"])
