# Fits the weights that ship in engine/eviction/temporal/weights.json, on trees that no study uses.
model: HuggingFaceTB/SmolLM2-360M-Instruct
task: {file: oasst.messages.jsonl, documents: 40}
calibration: {file: oasst.messages.jsonl, skip: 70}
methods:
  - temporal: {budget: 128, unit: [sentence, token]}
