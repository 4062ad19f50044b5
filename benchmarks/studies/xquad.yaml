# Text methods, selections and codecs on XQuAD. docs/figures.md gives the command.
model: HuggingFaceTB/SmolLM2-360M-Instruct
link: {bandwidth: 100 Mbit/s, rtt: 10 ms}
task: {file: xquad.en.json, documents: 6}
calibration: squad.calibration.json
fidelity: true
answer_tokens: 16
methods:
  - none
  - text
  - wrong_document
  - zstd
  - truncate: {budget: 25%}
  - summary: {budget: 128}
  - evidence: {budget: 400}
  - references: {budget: 400}
  - retrieve: {budget: 64}
  - llmlingua: {budget: 25%}
  - kv
  - recent: {budget: 25%}
  - random: {budget: 25%}
  - snapkv: {budget: 25%}
  - pyramid: {budget: 25%}
  - [snapkv: {budget: 25%, aware: true}, packed]
  - packed
  - transform
