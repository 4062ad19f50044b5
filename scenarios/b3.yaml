# recent: the first rows and the newest, with a gap between them or renumbered.
model: HuggingFaceTB/SmolLM2-360M-Instruct
link: lan
task:
  document: shift-report.txt
  questions: shift-questions.csv
fidelity: true
methods:
  - none
  - text
  - recent: {budget: [50%, 25%], renumber: [false, true]}
