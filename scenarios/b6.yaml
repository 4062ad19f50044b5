# pyramid: SnapKV with more rows for the lower layers.
model: HuggingFaceTB/SmolLM2-360M-Instruct
link: lan
task:
  document: shift-report.txt
  questions: shift-questions.csv
fidelity: true
methods:
  - none
  - text
  - snapkv: {budget: 25%, aware: true}
  - pyramid: {budget: 25%, aware: [false, true]}
