# Specific facts in generated dialogues, at K = 128. docs/figures.md gives the commands.
model: HuggingFaceTB/SmolLM2-360M-Instruct
task: {generate: callbacks, tokens: 1024, documents: 200, seed: 1}
answer_tokens: 12
methods:
  - text
  - recent: {budget: 128}
  - snapkv: {budget: 128}
  - h2o: {budget: 128}
  - temporal: {budget: 128}
