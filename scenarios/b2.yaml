# packed: the whole cache, quantized.
model: HuggingFaceTB/SmolLM2-360M-Instruct
link: lan
task:
  document: shift-report.txt
  questions: shift-questions.csv
fidelity: true
methods:
  - none
  - text
  - kv
  - packed: {bits: [8, 4, 2]}
  - packed: {key_bits: 8, value_bits: 4}
