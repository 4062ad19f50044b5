# A small study: which methods keep four facts that are hidden in noise? Follow it with `report`.
model: HuggingFaceTB/SmolLM2-360M-Instruct
link: wifi
task: {generate: needles, tokens: 600, documents: 8, seed: 1}
answer_tokens: 24
methods:
  - none
  - text
  - wrong_document
  - retrieve: {budget: 48}
  - recent: {budget: 50%}
  - snapkv: {budget: 25%, aware: true}
  - packed: {bits: [4, 2]}
