# Cache-to-Cache: the text and a smaller model's cache, fused by the receiver. It is fitted on first use.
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
  - c2c
