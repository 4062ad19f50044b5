# identity: a base model's cache, passed off as its fine-tune's, beside a fitted map.
model: HuggingFaceTB/SmolLM2-360M-Instruct
sender: {model: HuggingFaceTB/SmolLM2-360M}
link: lan
task:
  document: shift-report.txt
  questions: shift-questions.csv
fidelity: true
methods:
  - none
  - text
  - identity
  - linear_map
