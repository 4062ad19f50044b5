# zstd and gzip: lossless compression saves bytes, and none of the receiver's prefill.
model: HuggingFaceTB/SmolLM2-360M-Instruct
link: {bandwidth: 10 Mbit/s, rtt: 40 ms}
task:
  document: shift-report.txt
  questions: shift-questions.csv
methods:
  - none
  - text
  - zstd
  - gzip
