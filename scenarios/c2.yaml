# linear_map: a small model's cache, mapped to a larger one's. It is fitted on first use.
model: HuggingFaceTB/SmolLM2-360M-Instruct
sender: {model: HuggingFaceTB/SmolLM2-135M-Instruct}
link: lan
task:
  document: shift-report.txt
  questions: shift-questions.csv
fidelity: true
methods:
  - none
  - text
  - sender_alone
  - linear_map
