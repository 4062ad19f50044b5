# summary: the sender's model summarises the source, blind or knowing the question.
model: HuggingFaceTB/SmolLM2-360M-Instruct
link: {bandwidth: 10 Mbit/s, rtt: 40 ms}
task:
  document: shift-report.txt
  questions: shift-questions.csv
methods:
  - none
  - text
  - truncate: {budget: 128}
  - summary: {budget: 128}
  - [summary: {budget: 128}, zstd]
  - summary: {budget: 48, aware: true}
