# Every WP30 method side by side. With one model at both ends, C0 and C2 show their best case:
# c0.yaml and c2.yaml try them between two.
model: HuggingFaceTB/SmolLM2-360M-Instruct
link: lan
task:
  document: shift-report.txt
  questions: shift-questions.csv
fidelity: true
methods:
  - none
  - text
  - summary: {budget: 25%}
  - evidence: {budget: 50%}
  - references: {budget: 50%}
  - zstd
  - llmlingua: {budget: 25%}
  - kv
  - packed: {bits: [8, 4, 2]}
  - recent: {budget: 25%}
  - random: {budget: 25%}
  - snapkv: {budget: 25%, aware: [false, true]}
  - pyramid: {budget: 25%, aware: true}
  - [snapkv: {budget: 25%, aware: true}, packed: {bits: 4}]
  - identity
  - linear_map
