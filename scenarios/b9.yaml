# A selection, then packed: evict tokens, and quantize those that are left.
model: HuggingFaceTB/SmolLM2-360M-Instruct
link: lan
task:
  document: shift-report.txt
  questions: shift-questions.csv
fidelity: true
methods:
  - none
  - text
  - [snapkv: {budget: 25%, aware: true}, packed: {bits: [8, 4]}]
  - [recent: {budget: 50%}, packed: {bits: 4}]
