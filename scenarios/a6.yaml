# references: the sender sends an index of its facts, and the receiver fetches the spans it wants.
model: HuggingFaceTB/SmolLM2-360M-Instruct
link: {bandwidth: 10 Mbit/s, rtt: 40 ms}
task:
  document: shift-report.txt
  questions: shift-questions.csv
methods:
  - none
  - text
  - references: {budget: 900, max_lookups: 2, max_fetch_bytes: 600}
