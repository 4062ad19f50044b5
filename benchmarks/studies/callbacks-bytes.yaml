# The first of the same dialogues, in no more bytes than 128 rows take. The docs give the command.
model: HuggingFaceTB/SmolLM2-360M-Instruct
task: {generate: callbacks, tokens: 1024, documents: 12, seed: 1}
calibration: squad.calibration.json
answer_tokens: 12
methods:
  - text
  - transform: {fit_tokens: 16384}
  - summary: {budget: 128}
