"""The bare script of benchmarks/startup.py: it imports transformers, loads a model and answers."""

import json
import sys

from transformers import AutoModelForCausalLM, AutoTokenizer

job = json.loads(sys.argv[1])
tokenizer = AutoTokenizer.from_pretrained(job["model"])
model = AutoModelForCausalLM.from_pretrained(job["model"], dtype=job["dtype"]).to(job["device"])
prompt = tokenizer(job["prompt"], add_special_tokens=False, return_tensors="pt").to(job["device"])
print(tokenizer.decode(model.generate(**prompt, max_new_tokens=job["tokens"], do_sample=False)[0]))
