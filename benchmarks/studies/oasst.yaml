# The policies on held-out OASST threads, at K = 128. docs/figures.md gives the command.
model: HuggingFaceTB/SmolLM2-360M-Instruct
task: {file: oasst.messages.jsonl, documents: 16}
fidelity: true
answer_tokens: 8
methods:
  - recent: {budget: 128}
  - snapkv: {budget: 128}
  - h2o: {budget: 128}
  - temporal: {budget: 128}
  - temporal: {budget: 128, unit: token, floor: 0}
