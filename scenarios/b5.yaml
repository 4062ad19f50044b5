# snapkv: SnapKV keeps the rows that a generic request, or the question, attends to.
model: HuggingFaceTB/SmolLM2-360M-Instruct
link: lan
task:
  document: shift-report.txt
  questions: shift-questions.csv
fidelity: true
methods:
  - none
  - text
  - snapkv: {budget: [50%, 25%], aware: [false, true]}
