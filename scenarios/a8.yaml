# llmlingua: LLMLingua-2 drops words. Its checkpoint is a 2.2 GB download; `checkpoint: base` is 0.7 GB.
model: HuggingFaceTB/SmolLM2-360M-Instruct
link: {bandwidth: 10 Mbit/s, rtt: 40 ms}
task:
  document: shift-report.txt
  questions: shift-questions.csv
methods:
  - none
  - text
  - llmlingua: {budget: [50%, 25%]}
  - retrieve: {budget: 64}
