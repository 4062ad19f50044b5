# Attention Matching: an eighth of the rows, with biases and values fitted to stand in for the rest.
model: HuggingFaceTB/SmolLM2-360M-Instruct
link: lan
task:
  document: shift-report.txt
  questions: shift-questions.csv
fidelity: true
methods:
  - none
  - text
  - kvzip: {budget: 12.5%}
  - attention_matching: {budget: 12.5%}
  - [attention_matching: {budget: 12.5%}, packed: {bits: 8}]
