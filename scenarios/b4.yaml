# random: rows at random and no attention sink, the floor that a selection rule must beat.
model: HuggingFaceTB/SmolLM2-360M-Instruct
link: lan
task:
  document: shift-report.txt
  questions: shift-questions.csv
fidelity: true
methods:
  - none
  - text
  - random: {budget: [50%, 25%]}
