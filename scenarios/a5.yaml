# evidence: the sender's model lists facts as JSON, each with its span in the source.
model: HuggingFaceTB/SmolLM2-360M-Instruct
link: {bandwidth: 10 Mbit/s, rtt: 40 ms}
task:
  document: shift-report.txt
  questions: shift-questions.csv
methods:
  - none
  - text
  - evidence: {budget: [256, 512]}
