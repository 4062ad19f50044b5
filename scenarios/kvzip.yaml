# KVzip: rows chosen blind, by what a repeat of the text draws on, in one ranking across all heads.
model: HuggingFaceTB/SmolLM2-360M-Instruct
link: lan
task:
  document: shift-report.txt
  questions: shift-questions.csv
fidelity: true
methods:
  - none
  - text
  - snapkv: {budget: 25%}
  - kvzip: {budget: [25%, 12.5%]}
  - [kvzip: {budget: 25%}, packed: {bits: 8}]
